"""What scikit-learn's validation would lose: masks, and column names that are not strings."""

from collections.abc import Hashable
from typing import Any

from sklearn.base import BaseEstimator

from sparsuit._runtime.checks import plain_array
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
