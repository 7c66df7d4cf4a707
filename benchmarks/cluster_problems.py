"""Labelled sets of many kinds, subsets of their classes, and generated families."""

import itertools
from typing import Any, NamedTuple

import numpy as np
from scipy import io, sparse
from sklearn import datasets as bundled
from sklearn.feature_extraction.text import TfidfTransformer

from sparsuit.datasets import union_of_subspaces

#: The tables that were in view while the method was made, and those that were kept out until it was settled.
SEEN = "pie10", "umist", "pendigits", "iris", "stackoverflow_minilm", "samson", "ecoli", "basehock"
UNSEEN = "yale", "isolet", "phoneme", "segment", "cifar10_resnet18", "lymphoma"


class Labelled(NamedTuple):
    X: Any
    y: np.ndarray  # -1 for a point that is not scored

    @property
    def n_clusters(self):
        return len(np.unique(self.y[self.y >= 0]))

    def take(self, rows):
        return Labelled(self.X[rows], self.y[rows])

    def shuffled(self, seed, most=None):
        return self.take(np.random.default_rng(seed).permutation(len(self.y))[:most])


def labelled(X, y):
    return Labelled(X if sparse.issparse(X) else X.astype(float), np.unique(np.ravel(y), return_inverse=True)[1])


def from_file(path):
    data = np.load(path)
    is_text = path.stem == "basehock"
    return labelled(sparse.csr_array(TfidfTransformer().fit_transform(data["X"])) if is_text else data["X"], data["y"])


def tables(folder, names):
    return {name: from_file(folder / "clusters" / f"{name}.npz") for name in names}


def other_sets(folder):
    """Images, spectra and expression, and scikit-learn's small tables. All were in view."""
    sets = {name: from_file(folder / f"{name}.npz") for name in ("yaleb", "coil20", "orl")}
    cube, colon = from_file(folder / "salinas_a.npz"), io.loadmat(folder / "raw" / "colon.mat")
    pixels = cube.take(cube.y > 0)
    return sets | {
        "5,000 of mnist": from_file(folder / "mnist.npz").shuffled(0, 5000),
        "salinas_a": labelled(*pixels),
        "srbct": from_file(folder / "tables" / "srbct.npz"),
        "colon": labelled(colon["X"], colon["Y"]),
        "digits": labelled(*bundled.load_digits(return_X_y=True)),
        "wine": labelled(*bundled.load_wine(return_X_y=True)),
        "breast cancer": labelled(*bundled.load_breast_cancer(return_X_y=True)),
    }


def clips(path):
    """A motion collection. Hopkins' five dancers are not among its 155."""
    data = np.load(path)
    names = [key[:-2] for key in data if key.endswith("/X") and not key.startswith("dancing")]
    return [labelled(data[f"{name}/X"], data[f"{name}/y"]) for name in names]


def class_subsets(data, seed):
    """A pair, a triple, uneven sizes and few points: for each, the most points that its classes may keep."""
    rng = np.random.default_rng(seed)
    classes = np.flatnonzero(np.bincount(data.y) >= 10)
    for sizes in (200, 200), (150, 150, 150), (200, 60, 20), (15, 15, 15, 15):
        chosen = rng.permutation(classes)[: len(sizes)]
        parts = [rng.permutation(np.flatnonzero(data.y == each)) for each in chosen]
        share = min(len(parts[0]) / sizes[0], 1)  # so that small classes are uneven too
        rows = np.concatenate([part[: max(round(share * size), 6)] for part, size in zip(parts, sizes, strict=False)])
        yield labelled(*data.take(rng.permutation(rows)))


def generated(seed):
    subspaces = {
        "Unbalanced, 20 to 640 points": (6, 5, 40, [20, 40, 80, 160, 320, 640], {"noise": 0.2}),
        "Dimensions 1 to 16": (5, [1, 2, 4, 8, 16], 40, 150, {"noise": 0.1}),
        "Noise 0.5": (6, 4, 25, 120, {"noise": 0.5}),
        "Affine, dimensions 1 to 3": (5, [1, 2, 2, 3, 3], 8, 120, {"noise": 0.05, "offset": 2}),
        "30 subspaces, 15 points each": (30, 3, 60, 15, {"noise": 0.2}),
        "5 x 6 in R^9": (5, 6, 9, 60, {}),
    }
    sets = {name: union_of_subspaces(*shape, **rest, random_state=seed) for name, (*shape, rest) in subspaces.items()}
    blobs = bundled.make_blobs(600, 2, centers=[[0, 0], [4, 4], [8, 0]], random_state=seed)
    corners = 2.5 * np.array(list(itertools.product((0, 1), repeat=2)))
    sets |= {
        "Blobs in 50 dimensions": bundled.make_blobs(500, 50, centers=5, cluster_std=15, random_state=seed),
        "Blobs that overlap": bundled.make_blobs(600, 2, centers=corners, cluster_std=0.7, random_state=seed),
        "Blobs of 15 to 500 points": bundled.make_blobs([500, 100, 15], 5, cluster_std=1.5, random_state=seed),
        "Stretched blobs": (blobs[0] @ [[3, 1], [1, 0.6]], blobs[1]),
        "Crescents": bundled.make_moons(500, noise=0.07, random_state=seed),
        "Rings": bundled.make_circles(500, noise=0.05, factor=0.5, random_state=seed),
    }
    return {name: labelled(*each) for name, each in sets.items()}
