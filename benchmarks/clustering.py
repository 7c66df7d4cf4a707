"""The accuracy of subspace clustering, beside scikit-learn and plain SSC-OMP."""

import itertools
import warnings

import numpy as np
import pywt.data
from common import face_pairs, header, load, row, run_sections
from scattering import scattering_features
from sklearn import datasets as bundled
from sklearn.cluster import KMeans, SpectralClustering
from sklearn.metrics import roc_auc_score

from sparsuit import SubspaceClustering
from sparsuit.datasets import union_of_subspaces
from sparsuit.metrics import clustering_accuracy

SEEDS = range(3)
#: The baselines take too long beyond this, so they get a random sample.
BASELINE_POINTS = 10_000
METHODS = {
    "sparsuit": lambda k, seed: SubspaceClustering(k, random_state=seed),
    "Spectral": lambda k, seed: SpectralClustering(k, affinity="nearest_neighbors", random_state=seed),
    "k-means": lambda k, seed: KMeans(k, n_init=3, random_state=seed),
    "SSC-OMP": lambda k, seed: SubspaceClustering(k, affinity="omp", n_nonzero=10, refine=False, random_state=seed),
}


def motions(folder):
    data = np.load(folder / "hopkins155.npz")
    names = [key[:-2] for key in data if key.endswith("/X") and not key.startswith("dancing")]
    return [(data[f"{name}/X"], data[f"{name}/y"]) for name in names]


def scattered_digits(given):
    X, y = load(given.data, "mnist")
    cached = given.cache / "mnist_scattering.npy"
    if not cached.exists():
        given.cache.mkdir(parents=True, exist_ok=True)
        np.save(cached, scattering_features(X.astype(np.uint8).reshape(-1, 28, 28)))
    return np.load(cached), y


def compare(name, problems):
    scores = {method: [] for method in METHODS}
    for (X, y), seed, (method, make) in itertools.product(problems, SEEDS, METHODS.items()):
        if method != "sparsuit" and len(y) > BASELINE_POINTS:
            rows = np.random.default_rng(seed).permutation(len(y))[:BASELINE_POINTS]
            X, y = X[rows], y[rows]
        with warnings.catch_warnings(action="ignore", category=UserWarning):
            scores[method].append(clustering_accuracy(y, make(len(np.unique(y)), seed).fit_predict(X)))
    row(name, *(f"{100 * np.mean(each):.1f}" for each in scores.values()))


def accuracy(given):
    header("Data", *METHODS)
    for name, file in [("Yale B", "yaleb"), ("COIL-20", "coil20"), ("ORL", "orl")]:
        compare(name, [load(given.data, file)])
    X, y = load(given.data, "salinas_a")
    compare("Salinas-A", [(X[y > 0], y[y > 0])])
    compare("Hopkins 155", motions(given.data))
    for n_points in (300, 3000, 30_000, 1_000_000):
        compare(f"5 x 6 in R^9, {n_points:,} points", [union_of_subspaces(5, 6, 9, n_points // 5)])


def pairs(given):
    header("Data", *METHODS)
    for n_images in (64, 32, 16):
        compare(f"Yale B pairs, {n_images} images", face_pairs(given.data, n_images))


def digits(given):
    header("Data", *METHODS)
    compare("MNIST pixels", [load(given.data, "mnist")])
    compare("MNIST scattering", [scattered_digits(given)])


def held_out(given):
    """Sets and families that played no part in choosing the method or its constants."""
    header("Data", *METHODS)
    compare("UCI digits", [bundled.load_digits(return_X_y=True)])
    compare("UCI wine", [bundled.load_wine(return_X_y=True)])
    compare("Wisconsin breast cancer", [bundled.load_breast_cancer(return_X_y=True)])
    data = np.load(given.data / "hopkins155.npz")
    compare("Hopkins, five dancers", [(data["dancing/X"], data["dancing/y"])])
    compare("p53 expression", [load(given.data, "p53")])
    photographs = [pywt.data.camera(), pywt.data.ascent(), pywt.data.aero()]
    compare("Rows of three photographs", [(np.vstack(photographs)[::2] + 0.0, np.repeat(range(3), 256))])
    families = {
        "Unbalanced, 20 to 640 points": (6, 5, 40, [20, 40, 80, 160, 320, 640], {"noise": 0.2}),
        "Dimensions 1 to 16": (5, [1, 2, 4, 8, 16], 40, 150, {"noise": 0.1}),
        "Noise 0.5": (6, 4, 25, 120, {"noise": 0.5}),
        "Affine, dimensions 1 to 3": (5, [1, 2, 2, 3, 3], 8, 120, {"noise": 0.05, "offset": 2}),
        "30 subspaces, 15 points each": (30, 3, 60, 15, {"noise": 0.2}),
    }
    for name, (*shape, options) in families.items():
        compare(name, [union_of_subspaces(*shape, **options, random_state=100 + seed) for seed in range(3)])


def paper(given):
    header("Images a person", "Mean error, %")
    model = SubspaceClustering(2, affinity="omp", n_nonzero=5, refine=False, laplacian="unnormalized")
    for n_images in (64, 32, 16):
        scores = [clustering_accuracy(y, model.fit_predict(X)) for X, y in face_pairs(given.data, n_images)]
        row(n_images, 100 * (1 - float(np.mean(scores))))


def counting(given):
    def found(X):
        return SubspaceClustering().fit(X).n_clusters_

    rng, right = np.random.default_rng(1000), []
    for count in np.tile(range(2, 21), 3):
        dimension, n_features = rng.integers(2, 9), rng.choice([20, 30, 50, 100])
        X, _ = union_of_subspaces(count, dimension, n_features, 10 + 10 * dimension, noise=0.1, random_state=rng)
        right.append(found(X) == count)
    header("Data", "Result")
    row("57 generated, 2 to 20 subspaces, noise 0.1", f"{np.mean(right):.0%} right")
    row("Hopkins 155", f"{np.mean([found(X) == len(set(y)) for X, y in motions(given.data)]):.0%} right")
    for name, file in [("Yale B", "yaleb"), ("COIL-20", "coil20"), ("ORL", "orl")]:
        X, y = load(given.data, file)
        row(name, f"{found(X)} for {len(set(y))}")


def damage(given):
    header("5 x 5 in R^50, 500 points", "Clean, %", "Inliers among 20% outliers, %", "Outlier AUC", "30% missing, %")
    for noise in (0.0, 0.1, 0.3):
        results = []
        for seed in range(10):
            X, y = union_of_subspaces(noise=noise, outliers=0.2, random_state=seed)
            model, inlier = SubspaceClustering(5).fit(X), y >= 0
            holed, labels = union_of_subspaces(noise=noise, missing=0.3, random_state=seed)
            results.append(
                [
                    100 * clustering_accuracy(y[inlier], SubspaceClustering(5).fit_predict(X[inlier])),
                    100 * clustering_accuracy(y[inlier], model.labels_[inlier]),
                    roc_auc_score(~inlier, model.outlier_score_),
                    100 * clustering_accuracy(labels, SubspaceClustering(5).fit_predict(holed)),
                ]
            )
        row(f"Noise {noise}", *np.mean(results, axis=0))


if __name__ == "__main__":
    sections = (accuracy, pairs, digits, held_out, paper, counting, damage)
    run_sections(__doc__, {section.__name__: section for section in sections})
