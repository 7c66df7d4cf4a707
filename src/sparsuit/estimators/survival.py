"""Structured feature selection for times to an event."""

from typing import Any, NamedTuple, Self

import numpy as np
from numpy.lib.recfunctions import unstructured_to_structured
from sklearn.utils import check_array, column_or_1d

from sparsuit._runtime.checks import plain_array
from sparsuit._runtime.types import Array
from sparsuit.estimators.selection import Rows, StructuredModel, check_length
from sparsuit.metrics import concordance
from sparsuit.selection.cox import CoxLoss
from sparsuit.selection.losses import Loss
from sparsuit.selection.select import Linear, Selection


class Curve(NamedTuple):
    """A step function of time, like scikit-survival's. It is `y[i]` from the time `x[i]` on, and `start` before."""

    x: Array
    y: Array
    start: float

    def __call__(self, times: Any) -> Any:
        return np.append(self.start, self.y)[np.searchsorted(self.x, times, side="right")]


class StructuredSurvival(StructuredModel):
    """Cox's proportional hazards, which selects groups, pathways or connected features.

    Ties follow Efron's rule. It has the attributes of `StructuredRegressor` but for the loss, and the one below.

    Parameters
    ----------
    structure, keep, background, fdr, n_blocks, cv, scoring, weights_are_counts, n_jobs, progress
        As for `StructuredRegressor`.

    Attributes
    ----------
    unique_times_ : array
        Those of the rows that were fitted.

    See Also
    --------
    StructuredRegressor, StructuredClassifier

    References
    ----------
    Huang, Zhang and Metaxas, *Learning with Structured Sparsity*, JMLR 12 (2011), 3371-3412.

    Examples
    --------
    >>> rng = np.random.default_rng(0)
    >>> X = rng.standard_normal((100, 30))
    >>> times = rng.exponential(np.exp(-X[:, 4]))
    >>> StructuredSurvival().fit(X, np.rec.fromarrays([times < 2, np.minimum(times, 2)])).selected_features_
    [4]
    """

    def fit(self, X: Any, y: Any, sample_weight: Any = None, groups: Any = None, *, strata: Any = None) -> Self:
        """Fit the model, and select its features.

        Parameters
        ----------
        X : array, sparse array or DataFrame, (n_samples, n_features)
            One sample in each row.
        y : structured array (n_samples,)
            Each row's (event, time), as in scikit-survival; or a table of those two columns.
        sample_weight : array (n_samples,), optional
            Each row's weight.
        groups : array (n_samples,), optional
            Labels for the `cv` splitter, such as each row's patient.
        strata : array (n_samples,), optional
            A label for each row. Each stratum has its own baseline hazard.

        Returns
        -------
        self
            The fitted model.
        """
        return self._fit(X, y, sample_weight, groups, None if strata is None else _checked_strata(strata, len(y)))

    def predict(self, X: Any) -> Array:
        """Give each row's risk.

        Parameters
        ----------
        X : array, sparse array or DataFrame, (n_samples, n_features)
            One sample in each row.

        Returns
        -------
        array (n_samples,)
            The logarithm of its hazard, over that of an average row.
        """
        return self._scores(X)

    def score(self, X: Any, y: Any, sample_weight: Any = None) -> float:
        """Harrell's concordance: of two rows, the chance that the one with the higher risk has its event first.

        Parameters
        ----------
        X : array, sparse array or DataFrame, (n_samples, n_features)
            One sample in each row.
        y : structured array (n_samples,)
            The true events and times.
        sample_weight : array (n_samples,), optional
            Each row's weight.

        Returns
        -------
        float
            It is 0.5 for chance, and 1 for a perfect order.
        """
        events, times = self._checked_y(y).T
        return concordance(events, times, self.predict(X), sample_weight)

    def predict_cumulative_hazard_function(self, X: Any, return_array: bool = False, *, strata: Any = None) -> Array:
        """Give each row's cumulative hazard, by Breslow's estimate.

        Parameters
        ----------
        X : array, sparse array or DataFrame, (n_samples, n_features)
            One sample in each row.
        return_array : bool
            Give the values at `unique_times_`, as scikit-survival does.
        strata : array (n_samples,), optional
            Each row's stratum, if the model has them.

        Returns
        -------
        array (n_samples,) of Curve, or (n_samples, n_times)
            A curve is called with a time, in the unit of `y`.
        """
        return self._curves(self._hazards(X, strata), 0.0, return_array)

    def predict_survival_function(self, X: Any, return_array: bool = False, *, strata: Any = None) -> Array:
        """Give each row's chance that the event has not yet happened.

        Parameters
        ----------
        X : array, sparse array or DataFrame, (n_samples, n_features)
            One sample in each row.
        return_array, strata
            As for `predict_cumulative_hazard_function`.

        Returns
        -------
        array (n_samples,) of Curve, or (n_samples, n_times)
            A curve is called with a time, in the unit of `y`.
        """
        return self._curves(np.exp(-self._hazards(X, strata)), 1.0, return_array)

    def _hazards(self, X: Any, strata: Any) -> Array:
        risks = self.predict(X)
        if (strata is None) != (None in self._baselines):
            raise ValueError("give strata if, and only if, the model was fitted with them")
        labels = [None] * len(risks) if strata is None else _checked_strata(strata, len(risks)).tolist()
        if unknown := set(labels) - set(self._baselines):
            raise ValueError(f"the model was fitted to no row of the stratum {unknown.pop()!r}")
        steps = {label: self._baselines[label](self.unique_times_) for label in set(labels)}
        return np.exp(risks)[:, None] * [steps[label] for label in labels]

    def _curves(self, values: Array, start: float, return_array: bool) -> Array:
        return (
            values if return_array else np.fromiter((Curve(self.unique_times_, row, start) for row in values), object)
        )

    def _checked_y(self, y: Any) -> Array:
        fields = getattr(getattr(y, "dtype", None), "names", None)
        y = np.column_stack([y[field] for field in fields]) if fields else y
        if np.shape(y)[1:] != (2,):
            raise ValueError("y must have two fields or columns: whether the event happened, and the time")
        y = check_array(y, dtype=np.float64, input_name="y")
        if not np.isin(y[:, 0], (0, 1)).all():
            y = y[:, ::-1]  # R has the time first
        if not np.isin(y[:, 0], (0, 1)).all():
            raise ValueError(
                "one of y's fields must be 1 for an event and 0 for a censored time, and the other the time"
            )
        if y[:, 1].min() < 0:
            raise ValueError(f"y has the negative time {y[:, 1].min():g}")
        return y

    def _loss_of(self, rows: Rows) -> Loss:
        if not rows.y[:, 0].any():
            raise ValueError("y has no event: every time is censored")
        return _cox_loss(rows)

    def _set_coef(self, model: Linear) -> Array:
        self.coef_ = model.coef[:, 0]
        self.intercept_ = -np.dot(np.asarray(self._terms.means), self.coef_)
        return np.eye(1)

    def _finish(self, found: Selection, rows: Rows) -> None:
        labels = [None] if rows.extra is None else np.unique(rows.extra).tolist()
        baselines = _cox_loss(rows).baselines(self._scores_of(rows.cells)[:, None])
        self._baselines = {label: Curve(*baseline, 0.0) for label, baseline in zip(labels, baselines, strict=True)}
        self.unique_times_ = np.unique(rows.y[:, 1])

    def _error(self, scores: Array, rows: Rows) -> float:
        return _cox_loss(rows).value(scores[:, None]) / float(rows.weights.sum())

    def _fold_labels(self, y: Array) -> Array:
        return y[:, 0]

    def _as_given(self, y: Array) -> Array:
        return unstructured_to_structured(y, np.dtype([("event", bool), ("time", float)]))


def _cox_loss(rows: Rows) -> CoxLoss:
    strata = np.zeros(len(rows.y), int) if rows.extra is None else np.unique(rows.extra, return_inverse=True)[1]
    return CoxLoss(rows.y, rows.weights, strata)


def _checked_strata(strata: Any, n_rows: int) -> Array:
    import pandas as pd

    labels = column_or_1d(plain_array(strata))
    check_length("strata", labels, n_rows)
    if pd.isna(labels).any():
        raise ValueError(f"strata has no label for row {int(pd.isna(labels).argmax())}")
    return labels
