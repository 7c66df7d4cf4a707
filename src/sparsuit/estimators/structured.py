"""Structured feature selection as a regressor and a classifier."""

from typing import Any

import numpy as np
from scipy.special import softmax
from sklearn.base import ClassifierMixin, MultiOutputMixin, RegressorMixin
from sklearn.utils import check_array
from sklearn.utils.class_weight import compute_class_weight
from sklearn.utils.multiclass import check_classification_targets

from sparsuit._runtime.checks import plain_array
from sparsuit._runtime.memory import check_fits
from sparsuit._runtime.types import Array, Matrix
from sparsuit.estimators.selection import StructuredModel
from sparsuit.selection.losses import LogisticLoss, Loss, SquaredLoss
from sparsuit.selection.select import Linear

# A Newton step couples every pair of classes, so its time grows with the cube of their number.
_MAX_CLASSES = 100


class StructuredRegressor(MultiOutputMixin, RegressorMixin, StructuredModel):
    """A linear model on a few groups, pathways or connected features. Several outputs share them.

    Parameters
    ----------
    structure : Structure or dict, optional
        By index or by column name. A dict of lists, such as `io.read_gmt` gives, is taken as `Groups`.
    keep : list of names or indices, optional
        Covariates that always stay in.
    n_blocks : int, optional
        How many groups or other blocks to choose. By default, the model with the shortest code.
    cv : int or splitter, optional
        Choose `n_blocks` by cross-validation instead, over one path a fold.
    scoring : str or scorer, optional
        For `cv`; by default squared error or log loss.
    n_jobs, progress
        As for `omp`. Folds and resamples run in parallel.

    Attributes
    ----------
    coef_, intercept_
        In the units of `X`, shaped as in scikit-learn's linear models.
    selected_features_ : list
        Names, or indices if `X` had no names; the kept covariates included.
    selected_groups_ : list
        The names of the chosen groups, in the order chosen.
    selected_components_ : list of lists
        On a graph, the connected sets of chosen features, largest first.
    unmatched_names_ : list
        Names in the structure that `X` lacks.
    n_blocks_ : int
    ridge_ : float
        The penalty on the squared standardised coefficients, as chosen by the evidence.
    path_ : dict of lists
        For each forward step: the features "added", their "group", the "bits" saved, and the "coef".
    cv_scores_ : array (n_folds, n_steps)
    """

    def predict(self, X: Any) -> Array:
        return self._scores(X)

    def score(self, X: Any, y: Any, sample_weight: Any = None) -> float:
        """The share of variance explained, R^2."""
        return float(super().score(X, plain_array(y), plain_array(sample_weight)))

    def _encode(self, y: Array, weights: Array) -> tuple[Array, Array, Loss]:
        self._is_single = y.ndim == 1
        return check_array(y.reshape(len(y), -1), dtype=np.float64), weights, SquaredLoss()

    def _set_coef(self, coef: Array, intercept: Array) -> None:
        self.coef_, self.intercept_ = (coef[0], intercept[0]) if self._is_single else (coef, intercept)

    def _error(self, model: Linear, columns: Matrix, y: Array, weights: Array | None) -> float:
        errors = columns @ model.weights + model.intercept - y.reshape(len(y), -1)
        return float(np.average(np.mean(errors**2, axis=1), weights=weights))


class StructuredClassifier(ClassifierMixin, StructuredModel):
    """A logistic model, binary or multinomial, on a few groups, pathways or connected features.

    It has the parameters and attributes of `StructuredRegressor`, and also `classes_` and:

    Parameters
    ----------
    class_weight : dict or "balanced", optional
    """

    def __init__(
        self,
        structure: Any = None,
        *,
        keep: Any = None,
        n_blocks: int | None = None,
        cv: Any = None,
        scoring: Any = None,
        class_weight: Any = None,
        n_jobs: int | None = None,
        progress: bool = True,
    ) -> None:
        super().__init__(
            structure, keep=keep, n_blocks=n_blocks, cv=cv, scoring=scoring, n_jobs=n_jobs, progress=progress
        )
        self.class_weight = class_weight

    def decision_function(self, X: Any) -> Array:
        scores = self._scores(X)
        return scores[:, 0] if len(self.classes_) == 2 else scores

    def predict_proba(self, X: Any) -> Array:
        scores = self._scores(X)
        return softmax(np.hstack([0 * scores, scores]) if len(self.classes_) == 2 else scores, axis=1)

    def predict(self, X: Any) -> Array:
        likeliest = self.predict_proba(X).argmax(axis=1)
        return self.classes_[likeliest]

    def score(self, X: Any, y: Any, sample_weight: Any = None) -> float:
        """The share of rows predicted rightly."""
        return float(super().score(X, plain_array(y), plain_array(sample_weight)))

    def _encode(self, y: Array, weights: Array) -> tuple[Array, Array, Loss]:
        self.classes_, codes = np.unique(y, return_inverse=True)
        if len(self.classes_) > _MAX_CLASSES:
            raise ValueError(
                f"y has {len(self.classes_):,} classes, and the limit is {_MAX_CLASSES}; if it is a continuous "
                "amount, use regression"
            )
        check_classification_targets(y)
        check_fits("the curvature of the loss", (len(y), len(self.classes_), len(self.classes_)))
        totals = np.bincount(codes, weights)
        if np.count_nonzero(totals) < 2:
            raise ValueError(f"y must have at least two classes, but has one class: {self.classes_[totals.argmax()]}")
        if self.class_weight is not None:  # they shift the balance, and add no evidence
            is_balanced = isinstance(self.class_weight, str) and self.class_weight == "balanced"
            factors = (
                1 / np.maximum(totals, 1e-300)
                if is_balanced
                else compute_class_weight(self.class_weight, classes=self.classes_, y=y)
            )
            weights = weights * factors[codes] * totals.sum() / (totals @ factors)
        self._loss = LogisticLoss(len(self.classes_))
        return np.eye(len(self.classes_))[codes], weights, self._loss

    def _set_coef(self, coef: Array, intercept: Array) -> None:
        to_classes = np.eye(1) if len(self.classes_) == 2 else self._loss.contrasts.T
        self.coef_, self.intercept_ = to_classes @ coef, to_classes @ intercept

    def _error(self, model: Linear, columns: Matrix, y: Array, weights: Array | None) -> float:
        shares = np.ones(len(y)) if weights is None else weights
        scores = columns @ model.weights + model.intercept
        return float(self._loss.value(scores, y[:, None] == self.classes_, shares / shares.sum())[0])
