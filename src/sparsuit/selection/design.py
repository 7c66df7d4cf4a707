"""The user's `X`, standardised on some of its rows without being copied."""

import numpy as np
from scipy import sparse

from sparsuit._runtime.checks import dense
from sparsuit._runtime.types import Array, Matrix

# Moments are taken a few columns at a time, which stay in cache.
_BLOCK_ENTRIES = 1 << 18
_REMEMBERED_ENTRIES = 1 << 23


class Design:
    """Rows of weight 0 are left out. Constant columns and `kept` ones cannot be chosen."""

    def __init__(self, X: Matrix, weights: Array, kept: Array) -> None:
        self._X, self.rows, self.kept = X, np.flatnonzero(weights), kept
        self.weights = weights[self.rows]
        self.means, self.scales = _moments(X, self.rows, self.weights / self.weights.sum())
        self.scales[self.scales <= 1e-13 * np.abs(self.means)] = np.inf
        self.is_free = np.isfinite(self.scales)
        self.fixed = np.column_stack([np.ones(len(self.rows)), self._standardised(kept)])
        self.is_free[kept] = False
        self._remembered: dict[int, Array] = {}
        self.freedom = max(float(self.weights.sum()) - self.fixed.shape[1], 1.0)

    def columns(self, features: Array) -> Array:
        """Each is remembered, since gathering it from the rows of X is slow."""
        wanted = features.tolist()
        if len(self._remembered) * len(self.rows) > _REMEMBERED_ENTRIES:
            self._remembered.clear()
        if new := [feature for feature in wanted if feature not in self._remembered]:
            found = np.ascontiguousarray((self._standardised(np.array(new)) * self.is_free[new]).T)
            self._remembered.update(zip(new, found, strict=True))
        return np.array([self._remembered[feature] for feature in wanted]).reshape(-1, len(self.rows)).T

    def correlate(self, residual: Array) -> Array:
        """Each standardised column's weighted product with the residual, (n_outputs, n_features)."""
        weighted = np.zeros((residual.shape[1], self._X.shape[0]), self._X.dtype)
        weighted[:, self.rows] = residual.T * self.weights
        return (weighted @ self._X - weighted.sum(axis=1, keepdims=True) * self.means) / self.scales * self.is_free

    def _standardised(self, features: Array) -> Array:
        return (dense(self._X[:, features])[self.rows] - self.means[features]) / self.scales[features]


def _moments(X: Matrix, rows: Array, shares: Array) -> tuple[Array, Array]:
    """Weighted means and standard deviations."""
    if sparse.issparse(X):
        X = X[rows].astype(np.float64)
        means = shares @ X
        owners = np.repeat(np.arange(X.shape[1]), np.diff(X.indptr))
        stored = np.bincount(owners, shares[X.indices] * (X.data - means[owners]) ** 2, X.shape[1])
        absent = np.where(np.diff(X.indptr) == len(rows), 0, 1 - np.bincount(owners, shares[X.indices], X.shape[1]))
        return means, np.sqrt(stored + np.maximum(absent, 0) * means**2)
    means, variances = np.empty((2, X.shape[1]))
    width = max(_BLOCK_ENTRIES // len(rows), 1)
    for block in (slice(at, at + width) for at in range(0, X.shape[1], width)):
        values = X[rows, block].astype(np.float64, copy=False)
        means[block] = shares @ values
        values -= means[block]
        variances[block] = shares @ np.square(values, out=values)
    return means, np.sqrt(variances)
