"""The user's matrix, standardised without being copied."""

import itertools
from functools import cached_property

import numpy as np
from scipy import sparse

from sparsuit._runtime.checks import dense
from sparsuit._runtime.compiler.jit import kernel, read_only
from sparsuit._runtime.sets import Sets
from sparsuit._runtime.types import Array, Matrix

# A matrix that is not float64 is converted in tiles of these rows and columns, which stay in cache.
_TILE = 256, 1024
# Beyond these entries, narrow types are searched in float32.
_LARGE = 3e7
# A column whose deviation is below this share of its mean is constant but for rounding.
_CONSTANT = 1e-13


class Design:
    """A feature has one column, or one for each level of a factor. A constant column counts as zero."""

    def __init__(self, X: Matrix, weights: Array, owners: Array, kept: Array) -> None:
        """`owners` has each column's feature, in order. The `kept` features are in every model."""
        self.X, self.owners, self.kept = X, owners, kept
        self._is_large = X.size > _LARGE
        self.means, variances = moments(X, weights)
        self._weights, scales = weights / weights.sum(), np.sqrt(variances)
        varies = scales > _CONSTANT * np.abs(self.means)
        self.scales = np.where(varies, scales, np.inf)
        is_kept = np.zeros(owners[-1] + 1, bool)
        is_kept[kept] = True
        self.kept_columns: Array = np.flatnonzero(varies & is_kept[owners])
        self.is_free = varies & ~is_kept[owners]
        #: Those that each feature brings when it is chosen.
        self.columns_of = Sets.with_sizes(
            np.bincount(owners[self.is_free], minlength=len(is_kept)), np.flatnonzero(self.is_free)
        )

    @property
    def shape(self) -> tuple[int, int]:
        return self.X.shape

    def columns_in(self, features: Array) -> Array:
        """Of a model with this support: the kept ones first."""
        return np.append(self.kept_columns, self.columns_of.take(features).members)

    def columns(self, columns: Array, roots: Array | None = None) -> Array:
        """Dense, and with each row times its root."""
        X, means, factors = self.X, self.means[columns], 1 / self.scales[columns]
        roots = np.ones(X.shape[0]) if roots is None else roots
        if sparse.issparse(X) or X.flags.f_contiguous:
            X, columns = np.ascontiguousarray(dense(X[:, columns])), np.arange(len(columns))
        chosen = np.empty((len(roots), len(columns)))
        _gather(read_only(X), columns.astype(np.uint32), means, factors, roots, chosen)
        return chosen

    def correlate(self, vectors: Array) -> Array:
        """`X' vectors`, for vectors whose sums are zero."""
        products = product(self.X.T, vectors, is_rough=self._is_large)
        products /= self.scales[:, None]
        return products

    def predict(self, coef: Array, *, is_rough: bool = False) -> Array:
        coef = coef / self.scales[:, None]
        if len(used := np.flatnonzero(coef.any(axis=1))) < len(coef) / 8:
            return product(self.X[:, used], coef[used]) - self.means @ coef
        return product(self.X, coef, is_rough=is_rough and self._is_large) - self.means @ coef

    def energies(self, weights: Array) -> Array:
        """Each column's weighted sum of squares about its mean."""
        if np.abs(weights / weights.sum() - self._weights).sum() < 1e-9:
            return np.isfinite(self.scales) * weights.sum()
        return moments(self.X, weights)[1] / self.scales**2 * weights.sum()

    def gram(self, columns: Array, roots: Array, others: Array) -> tuple[Array, Array]:
        """Of these columns, with each row times its root: their products with each other, and with `others`."""
        if not sparse.issparse(self.X):
            scaled = self.columns(columns, roots)
            return scaled.T @ scaled, scaled.T @ others
        scaled = sparse.diags_array(roots) @ self.X[:, columns] @ sparse.diags_array(1 / self.scales[columns])
        shifts, sums = self.means[columns] / self.scales[columns], roots @ scaled
        cross = np.outer(sums - shifts * (roots @ roots) / 2, shifts)
        return dense(scaled.T @ scaled) - cross - cross.T, scaled.T @ others - np.outer(shifts, roots @ others)

    @cached_property
    def kernel(self) -> Array:
        """The products of the rows with each other, over the free columns."""
        n_rows, free = self.shape[0], np.flatnonzero(self.is_free)
        total, width = np.zeros((n_rows, n_rows)), 2 * _TILE[1]
        for start in range(0, len(free), width):
            part = self.columns(free[start : start + width])
            total += part @ part.T
        return total


def product(matrix: Matrix, vectors: Array, *, is_rough: bool = False) -> Array:
    """`matrix @ vectors`, with no float64 copy of the matrix. If it `is_rough`, float32 may do the work."""
    if sparse.issparse(matrix):
        return matrix @ vectors
    if matrix.dtype == np.float64:
        return (vectors.T @ matrix.T).T  # BLAS is faster with the long side last
    vectors = vectors.astype(np.float32 if is_rough and matrix.itemsize <= 4 else np.float64)
    if matrix.dtype == vectors.dtype:
        return (matrix @ vectors).astype(np.float64)
    result = np.zeros((len(matrix), *vectors.shape[1:]))
    height, width = _TILE if matrix.flags.c_contiguous else _TILE[::-1]
    for top, left in itertools.product(range(0, len(matrix), height), range(0, len(vectors), width)):
        rows, columns = slice(top, top + height), slice(left, left + width)
        result[rows] += matrix[rows, columns].astype(vectors.dtype) @ vectors[columns]
    return result


def moments(X: Matrix, weights: Array) -> tuple[Array, Array]:
    """The columns' weighted means and variances. A sparse matrix must be CSC."""
    shares = weights / weights.sum()
    if sparse.issparse(X):
        means, counts = shares @ X, np.diff(X.indptr)
        owners, own_shares = np.repeat(np.arange(X.shape[1]), counts), shares[X.indices]
        stored = np.bincount(owners, own_shares * (X.data - means[owners]) ** 2, X.shape[1])
        absent = np.where(counts == len(shares), 0, 1 - np.bincount(owners, own_shares, X.shape[1]))
        return means, stored + np.maximum(absent, 0) * means**2
    origins, (sums, squares) = X[shares.argmax()].astype(np.float64), np.zeros((2, X.shape[1]))
    if X.flags.f_contiguous:
        _sum_by_columns(read_only(X.T), shares, origins, sums, squares)
    else:
        _sum_by_rows(read_only(X), shares, origins, sums, squares)
    return origins + sums, np.maximum(squares - sums**2, 0)


@kernel
def _sum_by_rows(rows: Array, shares: Array, origins: Array, sums: Array, squares: Array) -> None:
    for i in range(len(rows)):
        row, share = rows[i], shares[i]
        for j in range(len(row)):
            offset = row[j] - origins[j]
            sums[j] += share * offset
            squares[j] += share * offset * offset


@kernel
def _sum_by_columns(columns: Array, shares: Array, origins: Array, sums: Array, squares: Array) -> None:
    for j in range(len(columns)):
        column, origin, total, square = columns[j], origins[j], 0.0, 0.0
        for i in range(len(column)):
            offset = column[i] - origin
            total += shares[i] * offset
            square += shares[i] * offset * offset
        sums[j], squares[j] = total, square


@kernel
def _gather(rows: Array, columns: Array, means: Array, factors: Array, roots: Array, out: Array) -> None:
    for i in range(len(rows)):
        row, own, root = rows[i], out[i], roots[i]
        for j in range(len(columns)):
            own[j] = (row[columns[j]] - means[j]) * factors[j] * root
