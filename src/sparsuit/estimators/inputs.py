"""What scikit-learn's validation would lose: masks, and column names that are not strings."""

import contextlib
from collections.abc import Hashable, Iterator
from typing import Any

from scipy import sparse
from sklearn.base import BaseEstimator
from sklearn.utils.validation import validate_data

from sparsuit._runtime.checks import as_numbers, is_elsewhere, plain_array
from sparsuit._runtime.devices import Foreign
from sparsuit._runtime.types import Matrix
from sparsuit.structures.names import is_default


def column_names(X: Any) -> list[Hashable] | None:
    return list(X.columns) if hasattr(X, "columns") else None


def for_validation(estimator: BaseEstimator, X: Any, *, reset: bool) -> Any:
    """`X` with NaN where it was masked, and with any column names as strings, which scikit-learn then checks."""
    names = column_names(X)
    if reset:
        estimator._has_numbered_columns = names is not None and is_default(names)
    if names is None or all(isinstance(name, str) for name in names):
        return plain_array(X)
    numbers = list(map(str, range(len(names))))
    fitted = (
        numbers if getattr(estimator, "_has_numbered_columns", False) else getattr(estimator, "feature_names_in_", [])
    )
    given = list(map(str, names))
    if not reset and set(given) == set(fitted) and given != list(fitted):
        raise ValueError("The feature names should match those that were passed during fit, in the same order.")
    if is_default(names):
        return X
    has_strings = reset or hasattr(estimator, "feature_names_in_")
    return X.set_axis(given, axis=1) if has_strings else X


def as_samples(estimator: BaseEstimator, X: Any, *, reset: bool) -> Matrix:
    """Rows of real or complex numbers, left where they are. Their values are checked when they are read."""
    X = for_validation(estimator, X, reset=reset)
    is_complex = getattr(getattr(X, "dtype", None), "kind", "") == "c"  # which scikit-learn refuses
    skips = is_complex or is_elsewhere(Foreign.wrap(X))
    options = {} if skips else {"accept_sparse": "csr", "ensure_all_finite": False}
    X = as_numbers("X", validate_data(estimator, X, reset=reset, skip_check_array=skips, **options), in_place=True)
    return sparse.csr_array(X) if sparse.issparse(X) else X


@contextlib.contextmanager
def unchanged_on_error(estimator: BaseEstimator) -> Iterator[None]:
    """A fit that fails, or is interrupted, leaves the last one's attributes."""
    before = dict(vars(estimator))
    try:
        yield
    except BaseException:
        estimator.__dict__ = before
        raise
