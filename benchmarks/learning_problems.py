"""Samples to learn a dictionary from, and planted dictionaries."""

from typing import NamedTuple

import numpy as np
from sklearn.datasets import load_sample_images
from sklearn.feature_extraction.image import extract_patches_2d

from sparsuit import omp


class Problem(NamedTuple):
    train: np.ndarray
    test: np.ndarray
    n_atoms: int
    n_nonzero: int

    @classmethod
    def of(cls, X, n_atoms, n_nonzero):
        """In float32, with rows of unit norm on average."""
        X = np.random.default_rng(0).permutation(X).astype(np.float32)
        X /= np.sqrt(np.mean(np.sum(X**2, axis=1)))
        n_test = min(len(X) // 5, 10_000)
        return cls(X[n_test:], X[:n_test], n_atoms, n_nonzero)

    def error(self, atoms):
        """The share of the test samples' norm that `omp` leaves."""
        residuals = omp(atoms.T, self.test.T, self.n_nonzero, n_jobs=1, progress=False).residual_norm
        return float(np.linalg.norm(residuals) / np.linalg.norm(self.test))


def patches(images, side, count):
    parts = [
        extract_patches_2d(each, (side, side), max_patches=count // len(images), random_state=0) for each in images
    ]
    rows = np.concatenate(parts).reshape(-1, parts[0][0].size).astype(np.float32)
    return rows - rows.mean(axis=1, keepdims=True)


def problems(folder):
    """Each is made when it is called."""
    grey = list(np.load(folder / "imaging" / "set12.npz").values())

    def table(name):
        return np.load(folder / f"{name}.npz")["X"]

    def faces():
        return table("yaleb").reshape(-1, 24, 2, 21, 2).mean(axis=(2, 4)).reshape(-1, 504)

    return {
        "8 x 8 patches": lambda: Problem.of(patches(grey, 8, 200_000), 256, 8),
        "12 x 12 x 3 patches": lambda: Problem.of(patches(load_sample_images().images, 12, 100_000), 1024, 12),
        "Faces": lambda: Problem.of(faces(), 256, 10),
        "Spectra": lambda: Problem.of(table("salinas_a"), 128, 4),
        "Embeddings": lambda: Problem.of(table("clusters/stackoverflow_minilm"), 256, 8),
        "Digits": lambda: Problem.of(table("mnist"), 512, 10),
    }


def planted(n_features, n_atoms, n_nonzero, seed, *, noise=0.1, missing=0.0):
    """Samples with Gaussian codes, 100 an atom, and the atoms. The noise's norm is a share of the samples'."""
    rng = np.random.default_rng(seed)
    atoms = rng.standard_normal((n_atoms, n_features)).astype(np.float32)
    atoms /= np.linalg.norm(atoms, axis=1, keepdims=True)
    X = noise * np.sqrt(n_nonzero / n_features) * rng.standard_normal((100 * n_atoms, n_features), np.float32)
    for _ in range(n_nonzero):
        X += rng.standard_normal((len(X), 1), np.float32) * atoms[rng.integers(n_atoms, size=len(X))]
    X[rng.random(X.shape) < missing] = np.nan
    return X.astype(np.float32), atoms


def share_found(atoms, truth):
    return float(np.mean(np.abs(truth @ atoms.T).max(axis=1) > 0.99))
