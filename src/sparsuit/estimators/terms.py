"""A table as it is, with text and gaps, and the matrix of numbers that a model makes of it."""

from collections import Counter
from collections.abc import Hashable, Sequence
from typing import Any, NamedTuple

import numpy as np
from scipy import sparse
from sklearn.base import BaseEstimator
from sklearn.utils import check_array
from sklearn.utils.validation import validate_data

from sparsuit._runtime.types import Array, Matrix
from sparsuit.estimators.inputs import column_names, for_validation
from sparsuit.selection.design import moments

#: The level of a factor's empty cells.
MISSING = "(missing)"
# A factor keeps this many of its commonest levels, of those that occur at least twice.
_MOST_LEVELS = 100
# Text with more distinct numbers than this, and few words, is a column of amounts with a mistake in it.
_MANY_NUMBERS = 20
# The types that are used as they are. Any other becomes the first.
_TYPES = np.float64, np.float32, np.int8, np.uint8, np.int16


class Cells(NamedTuple):
    numbers: Matrix  # NaN where a cell is empty, and 0 in a column of text
    texts: dict[int, Array]  # by column

    def take(self, rows: Array) -> Cells:
        if len(rows) == self.numbers.shape[0] and (np.diff(rows) == 1).all():
            return self
        return Cells(self.numbers[rows], {at: cells[rows] for at, cells in self.texts.items()})


def cells_of(estimator: BaseEstimator, X: Any, factors: Sequence[int] | None = None) -> Cells:
    """For a fitted estimator, `factors` are the columns that it took as text. With None, they are found."""
    names, is_fitting = column_names(X), factors is None
    X, texts = for_validation(estimator, X, reset=is_fitting), dict[int, Array]()
    X = np.asarray(X, object) if isinstance(X, list | tuple) and np.asarray(X).dtype.kind in "OUS" else X
    options = {"accept_sparse": "csc" if is_fitting else ("csr", "csc"), "dtype": _TYPES, "ensure_all_finite": False}
    if getattr(X, "ndim", 2) != 2 or not (factors or _may_have_text(X)):
        X = X.view(np.uint8) if isinstance(X, np.ndarray) and X.dtype == bool else X
        numbers = validate_data(estimator, X, reset=is_fitting, **options)
        return Cells(sparse.csc_array(numbers) if sparse.issparse(numbers) and is_fitting else numbers, texts)
    validate_data(estimator, X, reset=is_fitting, skip_check_array=True)
    numbers = np.zeros(X.shape, order="F")
    for at in range(X.shape[1]):
        column, name = _column(X, at), at if names is None else names[at]
        is_factor = _is_categorical(column.dtype) if factors is None else at in factors
        found = None if is_factor else _as_numbers(column, name, may_be_text=is_fitting)
        if found is None:
            texts[at] = _as_text(column)
        else:
            numbers[:, at] = found
    return Cells(check_array(numbers, estimator=estimator, **options), texts)


def _may_have_text(X: Any) -> bool:
    if not hasattr(X, "columns"):
        return isinstance(X, np.ndarray) and X.dtype.kind in "OUS"
    return not all(kind.kind in "biufc" if hasattr(kind, "kind") else kind.is_numeric() for kind in set(X.dtypes))


def _column(X: Any, at: int) -> Any:
    return X.iloc[:, at] if hasattr(X, "iloc") else X[:, at]


def _is_categorical(dtype: Any) -> bool:
    """Of pandas or polars."""
    return type(dtype).__name__ in ("CategoricalDtype", "Categorical", "Enum")


def _as_numbers(column: Any, name: Hashable, *, may_be_text: bool) -> Array | None:
    """None for text."""
    import pandas as pd

    cells = np.asarray(column)
    if cells.dtype.kind in "mM" or getattr(column.dtype, "kind", "") == "M":
        raise ValueError(f"column {name!r} holds dates or durations; give it as a number, such as days")
    if cells.dtype.kind not in "OUS":
        return cells
    is_blank = [isinstance(cell, str) and not cell.strip() for cell in cells.tolist()]
    cells = np.where(pd.isna(cells) | is_blank, np.nan, cells.astype(object))
    try:
        return cells.astype(np.float64)
    except ValueError:
        is_word = pd.isna(pd.to_numeric(cells, errors="coerce")) & pd.notna(cells)
    n_numbers, n_words = len(set(cells[~is_word & pd.notna(cells)])), len(set(cells[is_word]))
    if may_be_text and n_numbers <= max(_MANY_NUMBERS, n_words):
        return None
    raise ValueError(f"column {name!r} holds numbers, but also {cells[is_word][0]!r}; make a missing value NaN")


def _as_text(column: Any) -> Array:
    """A whole number is spelled alike in any type, since a gap makes integers into floats."""
    import pandas as pd

    codes, values = pd.factorize(np.asarray(column, object))
    words = [str(int(value) if isinstance(value, float) and value.is_integer() else value).strip() for value in values]
    return np.array([*(word or MISSING for word in words), MISSING], object)[codes]


class Terms(NamedTuple):
    """A model's columns: a number as it is, and for a factor an indicator of each level but its commonest.

    An empty cell, or a level that is rare or new, counts as the column's mean among the rows that were fitted.
    """

    owners: Array  # each term's feature
    levels: dict[int, list[str]]  # by feature, the commonest first
    means: Array | None  # None if the model was stored by a release that refused empty cells
    scales: Array | None = None  # standard deviations

    @classmethod
    def fit(cls, cells: Cells, weights: Array) -> tuple[Terms, Matrix]:
        """Also the matrix of these cells. Its `means` and `scales` are still to be set."""
        levels = {at: _levels_of(texts) for at, texts in cells.texts.items()}
        counts = np.ones(cells.numbers.shape[1], int)
        counts[list(levels)] = [max(len(each) - 1, 1) for each in levels.values()]
        terms = cls(np.repeat(np.arange(len(counts)), counts), levels, None)
        matrix = terms._expanded(cells)
        if _has_gaps(matrix):
            is_known, known = _is_known(matrix)
            shares = moments(is_known, weights)[0] + sparse.issparse(matrix)
            matrix = _filled(matrix, moments(known, weights)[0] / np.maximum(shares, 1e-300))
        return terms, matrix

    def matrix(self, cells: Cells) -> Matrix:
        matrix = self._expanded(cells)
        if not _has_gaps(matrix):
            return matrix
        if self.means is None:
            raise ValueError("X contains NaN, and this model was stored without the means that fill it; fit it again")
        return _filled(matrix, self.means)

    def names(self, feature_names: Sequence[Hashable]) -> list[Hashable]:
        pairs = zip(self.owners.tolist(), self.level_names(), strict=True)
        return [feature_names[at] if level is None else f"{feature_names[at]}={level}" for at, level in pairs]

    def level_names(self) -> list[str | None]:
        """For each term; None for a number."""
        names: list[str | None] = [None] * len(self.owners)
        for feature, levels in self.levels.items():
            first = np.searchsorted(self.owners, feature)
            names[first : first + len(levels[1:])] = levels[1:]
        return names

    def _expanded(self, cells: Cells) -> Matrix:
        if not self.levels:
            return cells.numbers
        import pandas as pd

        matrix = cells.numbers[:, self.owners]
        for feature, levels in self.levels.items():
            codes = pd.Index(levels, dtype=object).get_indexer(cells.texts[feature])[:, None]
            first = np.searchsorted(self.owners, feature)
            indicators = np.where(codes < 0, np.nan, codes == np.arange(1, len(levels)))
            matrix[:, first : first + indicators.shape[1]] = indicators
        return matrix


def _levels_of(texts: Array) -> list[str]:
    counts = Counter(texts.tolist())
    common = sorted((level for level in counts if counts[level] > 1), key=lambda level: (-counts[level], level))
    common = sorted(common[:_MOST_LEVELS], key=lambda level: level == MISSING)
    return common[:1] + sorted(common[1:])


def _has_gaps(matrix: Matrix) -> bool:
    values = matrix.data if sparse.issparse(matrix) else matrix
    with np.errstate(all="ignore"):
        if values.dtype.kind != "f" or np.isfinite(values.sum()):
            return False
    if np.isinf(values).any():
        raise ValueError("X contains infinity; make it NaN if the value is missing")
    return True


def _is_known(matrix: Matrix) -> tuple[Matrix, Matrix]:
    """A mask of the cells that are not empty, less 1 if the matrix is sparse; and the matrix with 0 for the others."""
    if not sparse.issparse(matrix):
        return (~np.isnan(matrix)).view(np.uint8), np.nan_to_num(matrix)
    pattern = matrix.indices, matrix.indptr
    parts = -1.0 * np.isnan(matrix.data), np.nan_to_num(matrix.data)
    return sparse.csc_array((parts[0], *pattern), matrix.shape), sparse.csc_array((parts[1], *pattern), matrix.shape)


def _filled(matrix: Matrix, means: Array) -> Matrix:
    if not sparse.issparse(matrix):
        return np.where(np.isnan(matrix), means.astype(matrix.dtype), matrix)
    matrix = sparse.csc_array(matrix, copy=True)
    matrix.data = np.where(np.isnan(matrix.data), np.repeat(means, np.diff(matrix.indptr)), matrix.data)
    return matrix
