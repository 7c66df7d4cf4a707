"""The accuracy of clustering, beside k-means, scikit-learn's spectral clustering, and UMAP with k-means."""

import functools
import importlib
import itertools
import time
import warnings
from unittest import mock

import numpy as np
from cluster_problems import SEEN, UNSEEN, class_subsets, clips, from_file, generated, labelled, other_sets, tables
from common import face_pairs, header, load, row, run_sections
from scattering import scattering_features
from scipy.optimize import linear_sum_assignment
from sklearn.cluster import KMeans, SpectralClustering
from sklearn.datasets import make_blobs
from sklearn.metrics import adjusted_rand_score, roc_auc_score, silhouette_samples
from sklearn.metrics.cluster import contingency_matrix
from sklearn.pipeline import make_pipeline
from threadpoolctl import threadpool_limits

from sparsuit import Grid, SubspaceClustering
from sparsuit.datasets import union_of_subspaces
from sparsuit.metrics import clustering_accuracy

SEEDS = range(3)
#: The peers take too long beyond this, so they get a random sample.
PEER_POINTS = 10_000


def ours(k, seed, **options):
    return SubspaceClustering(k, random_state=seed, n_jobs=1, progress=False, **options)


def k_means(k, seed):
    return KMeans(k, n_init=3, random_state=seed)


def spectral(k, seed):
    return SpectralClustering(k, affinity="nearest_neighbors", random_state=seed)


def umap_then_k_means(k, seed):
    from umap import UMAP

    return make_pipeline(UMAP(n_components=10, min_dist=0, n_jobs=1, random_state=seed), k_means(k, seed))


METHODS = {"sparsuit": ours, "k-means": k_means, "Spectral": spectral, "UMAP, k-means": umap_then_k_means}


def run(make, problems, seeds=SEEDS):
    """The mean accuracy in %, and the median time. Each seed has its own order of the rows."""
    scores, seconds = [], []
    for problem, seed in itertools.product(problems, seeds):
        data, start = problem.shuffled(seed, None if make is ours else PEER_POINTS), time.perf_counter()
        with warnings.catch_warnings(action="ignore"), threadpool_limits(1):
            labels = make(data.n_clusters, seed).fit_predict(data.X)
        seconds.append(time.perf_counter() - start)
        scores.append(100 * clustering_accuracy(data.y, labels))
    return np.mean(scores), np.median(seconds)


def compare(sets):
    header("Data", *METHODS, "UMAP's time over ours", "Class subsets: sparsuit", "Class subsets: k-means")
    means = []
    for name, data in sets.items():
        scores, seconds = np.transpose([run(make, [data]) for make in METHODS.values()])
        subsets = [each for seed in SEEDS for each in class_subsets(data, 1000 + seed)]
        means.append([*scores, seconds[-1] / seconds[0], *(run(make, subsets, [0])[0] for make in (ours, k_means))])
        row(name, *(f"{each:.1f}" for each in means[-1]))
    row("Mean", *(f"{each:.1f}" for each in np.mean(means, axis=0)))


def unseen(given):
    compare(tables(given.data, UNSEEN))


def seen(given):
    compare(tables(given.data, SEEN))


def others(given):
    compare(other_sets(given.data))


def motions(folder):
    return {"Hopkins 155": clips(folder / "hopkins155.npz"), "KT3DMoSeg": clips(folder / "clusters" / "kt3dmoseg.npz")}


def special(given):
    header("Data", "Accuracy, %")
    for name, problems in motions(given.data).items():
        row(name, f"{run(ours, problems)[0]:.1f}")
    cube = from_file(given.data / "salinas_a.npz")
    is_known, on_grid = cube.y > 0, functools.partial(ours, 6, structure=Grid((83, 86)))
    found = [on_grid(seed).fit_predict(np.where(is_known[:, None], cube.X, np.nan)) for seed in SEEDS]
    row(
        "Salinas-A with its grid",
        f"{100 * np.mean([clustering_accuracy(cube.y[is_known], each[is_known]) for each in found]):.1f}",
    )
    for name in generated(0):
        row(name, f"{run(ours, [generated(100 + seed)[name] for seed in SEEDS], [0])[0]:.1f}")


def scattered_digits(given):
    X, y = load(given.data, "mnist")
    cached = given.cache / "mnist_scattering.npy"
    if not cached.exists():
        given.cache.mkdir(parents=True, exist_ok=True)
        np.save(cached, scattering_features(X.astype(np.uint8).reshape(-1, 28, 28)))
    return np.load(cached), y


def digits(given):
    header("Data", "Accuracy, %", "Seconds")
    row("MNIST pixels", *run(ours, [from_file(given.data / "mnist.npz")]))
    row("MNIST scattering", *run(ours, [labelled(*scattered_digits(given))], [0]))


def pairs(given):
    header("Images a person", "Mean error, %")
    for n_images in (64, 32, 16):
        row(n_images, 100 - run(ours, [labelled(*each) for each in face_pairs(given.data, n_images)], [0])[0])


def paper(given):
    header("Images a person", "Mean error, %")
    model = SubspaceClustering(2, affinity="omp", n_nonzero=5, refine=False, laplacian="unnormalized")
    for n_images in (64, 32, 16):
        scores = [clustering_accuracy(y, model.fit_predict(X)) for X, y in face_pairs(given.data, n_images)]
        row(n_images, 100 * (1 - float(np.mean(scores))))


def real_sets(folder):
    return tables(folder, UNSEEN + SEEN) | other_sets(folder)


def counting(given):
    header("Data", "Classes", "Found", "Rand index, count found", "Rand index, count given", "Time over that")
    means = []
    for name, problems in (
        {name: [data] for name, data in real_sets(given.data).items()} | motions(given.data)
    ).items():
        results = []
        for data in problems:
            times, models = [time.perf_counter()], []
            for count in None, data.n_clusters:
                models.append(ours(count, 0).fit(data.X))
                times.append(time.perf_counter())
            indices = [adjusted_rand_score(data.y, model.labels_) for model in models]
            results.append([data.n_clusters, models[0].n_clusters_, *indices, np.divide(*np.diff(times))])
        means.append(np.mean(results, axis=0))
        row(name, *means[-1])
    row("Mean", "", "", *np.mean(means, axis=0)[2:])


def generated_counts(_):
    rng, right = np.random.default_rng(2000), {"2 to 20 subspaces, noise 0.1": [], "One subspace": [], "One cloud": []}
    for count in np.tile(range(2, 21), 3):
        dimension, n_features, n_points = rng.integers(2, 9), rng.choice([20, 30, 50, 100]), rng.integers(50, 600)
        many = union_of_subspaces(count, dimension, n_features, 10 + 10 * dimension, noise=0.1, random_state=rng)[0]
        one = union_of_subspaces(1, dimension, n_features, n_points, noise=rng.choice([0, 0.1]), random_state=rng)[0]
        cloud = rng.standard_normal((n_points, dimension)) @ rng.standard_normal((dimension, dimension)) + count
        for results, X, truth in zip(right.values(), (many, one, cloud), (count, 1, 1), strict=True):
            results.append(ours(None, 0).fit(X).n_clusters_ == truth)
    header("Data", "Count right, % of 57")
    for name, results in right.items():
        row(name, 100 * np.mean(results))


def confidence(given):
    noisy = {
        f"Subspaces, noise {noise}": union_of_subspaces(5, 4, 30, 100, noise=noise, random_state=7)
        for noise in (0.8, 1.0, 1.2)
    }
    noisy |= {
        f"Blobs in R^{size}": make_blobs(600, size, centers=4, cluster_std=2 * size**0.5, random_state=7)
        for size in (3, 10, 40)
    }
    header("Data", "Accuracy", "Mean confidence", "AUC for errors", "The silhouette's", "Stability")
    for name, data in ({name: labelled(*each) for name, each in noisy.items()} | real_sets(given.data)).items():
        model = ours(data.n_clusters, 0).fit(data.X)
        is_right = linear_sum_assignment(-contingency_matrix(model.labels_, data.y))[1][model.labels_] == data.y
        if not is_right.all():
            areas = [
                roc_auc_score(is_right, each) for each in (model.confidence_, silhouette_samples(data.X, model.labels_))
            ]
            row(name, is_right.mean(), model.confidence_.mean(), *areas, model.stability_)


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


#: The constants that shape the choice among candidates, by module.
CONSTANTS = {
    "choose": ["_SAY"],
    "graphs": ["FEW_LINKS", "_MANY_LINKS", "_SHARPNESS"],
    "judge": ["_SIZE_WEIGHT", "_SURE", "_LEAST_CUT", "_WHITENING_PER_CLUSTER"],
    "refine": ["_LEAKAGE_WEIGHT", "_SIZE_SHARE"],
    "view": ["_HEIGHT"],
}


def fragility(given):
    """On the real sets of up to 1,600 points."""
    sets = {name: data for name, data in real_sets(given.data).items() if len(data.y) <= 1600 and name != "isolet"}

    def scores():
        return np.array([run(ours, [data], [0])[0] for data in sets.values()])

    usual = scores()
    header("Constant", "Factor", f"Change in the mean of {len(sets)} sets", "The largest change")
    for module, names in CONSTANTS.items():
        module = importlib.import_module(f"sparsuit.clustering.{module}")
        for name, factor in itertools.product(names, (0.5, 2)):
            value = getattr(module, name)
            with mock.patch.object(module, name, type(value)(value * factor)):
                changes = scores() - usual
            worst = np.abs(changes).argmax()
            row(name, factor, f"{changes.mean():+.1f}", f"{changes[worst]:+.0f}, {list(sets)[worst]}")


if __name__ == "__main__":
    sections = (
        unseen,
        seen,
        others,
        special,
        digits,
        pairs,
        paper,
        counting,
        generated_counts,
        confidence,
        damage,
        fragility,
    )
    run_sections(__doc__, {section.__name__: section for section in sections})
