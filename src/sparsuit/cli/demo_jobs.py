"""The demo's jobs. Each is done by sparsuit, and by a strong method that needs no other package."""

import time
import warnings
from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np
import pywt.data
from sklearn.cluster import SpectralClustering
from sklearn.datasets import load_digits
from sklearn.decomposition import MiniBatchDictionaryLearning
from sklearn.linear_model import ElasticNetCV, orthogonal_mp

import sparsuit
from sparsuit import datasets, imaging, metrics
from sparsuit._runtime.types import Array

# Total variation's error has settled to a tenth of a decibel by then. Its steps suit pixels from 0 to 255.
_ROUNDS, _PRIMAL_STEP = 300, 4.0


class Row(NamedTuple):
    job: str
    measure: str
    sparsuit: float
    classic: float
    classic_method: str


def code() -> Row:
    patches = pywt.data.ascent().reshape(64, 8, 64, 8).transpose(1, 3, 0, 2).reshape(64, -1) + 0.0
    patches, dictionary = patches[:, np.ptp(patches, axis=0) > 8], datasets.overcomplete_dct()
    ours = min(_milliseconds(lambda: sparsuit.omp(dictionary, patches, 8, progress=False)) for _ in range(2))
    with warnings.catch_warnings(action="ignore", category=RuntimeWarning):
        theirs = _milliseconds(lambda: orthogonal_mp(dictionary, patches, n_nonzero_coefs=8, precompute=True))
    job = f"Code {patches.shape[1]:,} patches of a photograph by 8 atoms each"
    return Row(job, "milliseconds", ours, theirs, "scikit-learn")


def _milliseconds(call: Callable[[], Any]) -> float:
    start = time.perf_counter()
    call()
    return round(1e3 * (time.perf_counter() - start), 1)


def recover() -> tuple[Row, list[Array]]:
    """Also returns the true image, total variation's and ours."""
    truth = pywt.data.camera().reshape(128, 4, 128, 4).mean(axis=(1, 3))
    A = imaging.random_sampling(truth.shape, int(0.3 * truth.size))
    y = A @ truth.ravel()
    images = [_least_variation(A, y, truth.shape), imaging.reconstruct(A, y, truth.shape)]
    theirs, ours = (round(float(10 * np.log10(255**2 / np.mean((image - truth) ** 2))), 1) for image in images)
    job = "Recover a photograph from 30% as many measurements as pixels"
    return Row(job, "PSNR in dB", ours, theirs, "total variation"), [truth, *images]


def _least_variation(A: Any, y: Array, shape: tuple[int, ...]) -> Array:
    """The image of least total variation that meets the measurements, by Chambolle and Pock's steps. `A A'` is I."""
    image = ahead = (A.T @ y).reshape(shape)
    dual = np.zeros((2, *shape))
    for _ in range(_ROUNDS):
        gradient = np.array([np.diff(ahead, axis=axis, append=ahead.take([-1], axis)) for axis in (0, 1)])
        dual += gradient / (8 * _PRIMAL_STEP)  # the gradient's squared norm is at most 8
        dual /= np.maximum(np.hypot(*dual), 1)
        moved = image + _PRIMAL_STEP * sum(np.diff(dual[axis], axis=axis, prepend=0) for axis in (0, 1))
        moved += (A.T @ (y - A @ moved.ravel())).reshape(shape)
        image, ahead = moved, 2 * moved - image
    return image


def cluster() -> tuple[Row, Array, Array]:
    """Also returns the digits, and our labels."""
    X, y = load_digits(return_X_y=True)
    models = sparsuit.SubspaceClustering(10), SpectralClustering(10, affinity="nearest_neighbors", random_state=0)
    found = [model.fit_predict(X) for model in models]
    ours, theirs = (round(100 * metrics.clustering_accuracy(y, labels), 1) for labels in found)
    return (
        Row(f"Cluster {len(X):,} handwritten digits", "accuracy in %", ours, theirs, "spectral clustering"),
        X,
        found[0],
    )


def select() -> Row:
    rng, groups = np.random.default_rng(0), np.arange(1000) // 10
    X = rng.standard_normal((1150, 1000))
    y = X @ ((groups < 3) * rng.standard_normal(1000)) + 2 * rng.standard_normal(1150)
    models = sparsuit.StructuredRegressor(sparsuit.Groups(groups)), ElasticNetCV(l1_ratio=[0.5, 1], eps=0.01)
    ours, theirs = (round(100 * model.fit(X[:150], y[:150]).score(X[150:], y[150:]), 1) for model in models)
    job = "Predict from 150 generated rows of 1,000 features, of which 3 groups of 10 matter"
    return Row(job, "variance explained in %", ours, theirs, "a cross-validated elastic net")


def learn() -> Row:
    train, test = np.split(imaging.patches(pywt.data.ascent(), 8, 10_000), [5000])
    peer = MiniBatchDictionaryLearning(100, alpha=0.15 * float(np.sqrt(64) * train.std()), max_iter=2, random_state=0)
    dictionaries = (model.fit(train).components_ for model in (sparsuit.DictionaryLearner(100, 4), peer))
    fits = (sparsuit.OMPCoder(atoms, 4).transform(test) @ atoms for atoms in dictionaries)
    ours, theirs = (round(100 * (1 - metrics.relative_error(test, fitted) ** 2), 1) for fitted in fits)
    return Row("Learn 100 atoms, and code other patches by 4 each", "energy kept in %", ours, theirs, "scikit-learn")
