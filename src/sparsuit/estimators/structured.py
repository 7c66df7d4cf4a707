"""Structured feature selection as a regressor and a classifier."""

from typing import Any, Self

import numpy as np
from scipy.special import log_softmax, softmax, xlogy
from sklearn.base import ClassifierMixin, MultiOutputMixin, RegressorMixin
from sklearn.metrics import r2_score
from sklearn.utils import assert_all_finite, check_array, column_or_1d
from sklearn.utils.class_weight import compute_class_weight
from sklearn.utils.multiclass import check_classification_targets

from sparsuit._runtime.checks import plain_array
from sparsuit._runtime.types import Array
from sparsuit.estimators.selection import Rows, StructuredModel, check_length
from sparsuit.selection.losses import CountLoss, LogisticLoss, Loss, SquaredLoss
from sparsuit.selection.robust import RobustLoss
from sparsuit.selection.select import Linear, Selection

# A target with more distinct values than this is far likelier to be an amount or an ID.
_MAX_CLASSES = 100
_LOSSES = "auto", "squared", "robust", "poisson"


class StructuredRegressor(MultiOutputMixin, RegressorMixin, StructuredModel):
    """A linear model of an amount or a count, which selects groups, pathways or connected features.

    `y = X b + X u + noise`, where b is zero outside a support that the structure makes cheap, and the *background* u is
    small everywhere. The model is the posterior mean over supports. Several outputs share one support.

    Parameters
    ----------
    structure : Structure or dict, optional
        By index or by column name. A dict of lists, such as `io.read_gmt` gives, is taken as `Groups`.
    loss : "auto", "squared", "robust", "poisson" or a subclass of `selection.losses.Loss`
        "auto" is "robust" where the noise clearly has heavy tails, and else squared error. "poisson" is for counts,
        with a log link, and learns any overdispersion. An `exposure` implies it.
    keep : list of names or indices, optional
        Covariates that always stay in.
    background : "auto" or bool
        False gives a model of the selected features alone. "auto" is True unless `n_blocks` is given.
    fdr : float, optional
        Select as many features as this expected share of false ones allows. By default, the likeliest support.
    n_blocks : int, optional
        Select this many whole groups or other blocks instead.
    cv : int or splitter, optional
        Choose `n_blocks` by cross-validation, over one path a fold.
    scoring : str or scorer, optional
        For `cv`; by default squared error, deviance or log loss.
    weights_are_counts : bool
        Whether a `sample_weight` is a number of identical rows. Otherwise only the weights' ratios matter.
    n_jobs, progress
        As for `omp`. Folds and resamples run in parallel.

    Attributes
    ----------
    coef_, intercept_
        In the units of `X`, shaped as in scikit-learn's linear models. `terms_` names the entries.
    selected_features_ : list
        Names, or indices if `X` had no names; the kept covariates included.
    selected_groups_ : list
        Their names, the surest first.
    selected_components_ : list of lists
        On a graph, the connected sets of selected features, largest first.
    inclusion_probability_ : array (n_features,)
        That a feature has an effect beyond the background.
    group_inclusion_probability_ : dict
        The same for each group, by name.
    credible_sets_ : list of lists
        Small sets of features, each of which holds an effect with probability 0.95.
    unmatched_names_ : list
        Names in the structure that `X` lacks.
    loss_ : str
        The one that was used.
    overdispersion_ : float
        For counts, the a in their variance `mean + a mean^2`.
    background_ : float
        The variance of a standardised background coefficient, over the noise's. It is often 0.
    ridge_ : float
        The penalty on the selected features' squared standardised coefficients.
    n_blocks_ : int
        How many groups or other blocks were selected.
    path_ : dict of lists
        For each step, with no background: the features "added", their "group", the "bits" saved, and the "coef".
    cv_scores_ : array (n_folds, n_steps)
        With `cv`, each fold's score at each step of its path.

    See Also
    --------
    StructuredClassifier, StructuredSurvival

    References
    ----------
    Huang, Zhang and Metaxas, *Learning with Structured Sparsity*, JMLR 12 (2011), 3371-3412.

    Examples
    --------
    >>> X = np.random.default_rng(0).standard_normal((100, 30))
    >>> StructuredRegressor().fit(X[:, 1:], X[:, 0] + 2 * X[:, 5]).credible_sets_
    [[4]]
    """

    def __init__(
        self,
        structure: Any = None,
        *,
        loss: Any = "auto",
        keep: Any = None,
        background: bool | str = "auto",
        fdr: float | None = None,
        n_blocks: int | None = None,
        cv: Any = None,
        scoring: Any = None,
        weights_are_counts: bool = False,
        n_jobs: int | None = None,
        progress: bool = True,
    ) -> None:
        super().__init__(
            structure,
            keep=keep,
            background=background,
            fdr=fdr,
            n_blocks=n_blocks,
            cv=cv,
            scoring=scoring,
            weights_are_counts=weights_are_counts,
            n_jobs=n_jobs,
            progress=progress,
        )
        self.loss = loss

    def fit(self, X: Any, y: Any, sample_weight: Any = None, groups: Any = None, *, exposure: Any = None) -> Self:
        """Fit the model, and select its features.

        Parameters
        ----------
        X : array, sparse array or DataFrame, (n_samples, n_features)
            One sample in each row.
        y : array (n_samples,) or (n_samples, n_outputs)
            The amounts or counts.
        sample_weight : array (n_samples,), optional
            Each row's weight.
        groups : array (n_samples,), optional
            Labels for the `cv` splitter, such as each row's patient.
        exposure : array (n_samples,), optional
            For counts, what each one's mean is in proportion to, such as the time of observation.

        Returns
        -------
        self
            The fitted model.
        """
        is_own = isinstance(self.loss, type) and issubclass(self.loss, Loss)
        if not is_own and self.loss not in _LOSSES:
            raise ValueError(f"loss must be one of {', '.join(_LOSSES)}, or a subclass of Loss, not {self.loss!r}")
        if exposure is not None and self.loss not in ("auto", "poisson"):
            raise ValueError("an exposure is for counts, so it needs loss='poisson'")
        self.loss_ = self.loss.__name__ if is_own else self.loss if exposure is None else "poisson"
        return self._fit(X, y, sample_weight, groups, None if exposure is None else _checked_exposure(exposure, len(y)))

    def predict(self, X: Any, *, exposure: Any = None) -> Array:
        """Predict each row's mean outcome.

        Parameters
        ----------
        X : array, sparse array or DataFrame, (n_samples, n_features)
            One sample in each row.
        exposure : array (n_samples,), optional
            For counts; 1 by default.

        Returns
        -------
        array (n_samples,) or (n_samples, n_outputs)
            In the units of `y`.
        """
        scores = self._scores(X)
        if self.loss_ == "poisson":
            rates = np.exp(scores)
            return rates if exposure is None else (rates.T * _checked_exposure(exposure, len(rates))).T
        if exposure is not None:
            raise ValueError("an exposure is for counts, but this model was not fitted with loss='poisson'")
        return scores

    def score(self, X: Any, y: Any, sample_weight: Any = None, *, exposure: Any = None) -> float:
        """The share of variance explained, R^2.

        Parameters
        ----------
        X : array, sparse array or DataFrame, (n_samples, n_features)
            One sample in each row.
        y : array
            The true outcomes.
        sample_weight : array (n_samples,), optional
            Each row's weight.
        exposure : array (n_samples,), optional
            As for `predict`.

        Returns
        -------
        float
            It is 1 for perfect predictions, and 0 for the mean.
        """
        predicted = self.predict(X, exposure=exposure)
        return float(r2_score(plain_array(y), predicted, sample_weight=plain_array(sample_weight)))

    def _checked_y(self, y: Any) -> Array:
        if not (isinstance(y, np.ndarray) and y.dtype == np.float64 and y.ndim == 1 and np.isfinite(y).all()):
            y = check_array(y, ensure_2d=False, dtype=np.float64, input_name="y")
        self._is_single, self._variances = y.ndim == 1, 1.0 if y.ndim == 1 else y.var(axis=0) + 1e-300
        return y

    def _loss_of(self, rows: Rows) -> Loss:
        targets = rows.y.reshape(len(rows.y), -1)
        if isinstance(self.loss, type):
            return self.loss(targets, rows.weights)
        if self.loss_ == "squared":
            return SquaredLoss(targets, rows.weights)
        if self.loss_ != "poisson":
            return RobustLoss(
                targets, rows.weights, is_forced=self.loss == "robust", are_counts=self.weights_are_counts
            )
        if targets.shape[1] > 1 or targets.min() < 0 or not targets.any():
            raise ValueError("counts must be one column, with none below zero and some above")
        return CountLoss(targets, rows.weights, np.ones(len(targets)) if rows.extra is None else rows.extra)

    def _set_coef(self, model: Linear) -> Array:
        coef, intercept = model.coef.T, model.intercept
        self.coef_, self.intercept_ = (coef[0], intercept[0]) if self._is_single else (coef, intercept)
        return np.eye(len(coef))

    def _finish(self, found: Selection, rows: Rows) -> None:
        if isinstance(found.loss, RobustLoss):
            self.loss_ = "robust" if found.loss.is_heavy else "squared"
        if isinstance(found.loss, CountLoss):
            self.overdispersion_ = found.loss.overdispersion

    def _error(self, scores: Array, rows: Rows) -> float:
        """Several outputs each count in units of their own variance."""
        scores, y = scores.reshape(len(scores), -1), rows.y.reshape(len(scores), -1)
        if isinstance(self.loss, type):
            return float(self.loss(y, rows.weights).value(scores) / rows.weights.sum())
        errors = (scores - y) ** 2 / self._variances
        if self.loss_ == "poisson":
            means = np.exp(scores) * (1 if rows.extra is None else rows.extra[:, None])
            errors = 2 * (xlogy(y, y / means) - y + means)
        return float(np.average(errors.mean(axis=1), weights=rows.weights))

    def _upgrade(self, state: dict[str, Any], version: int) -> dict[str, Any]:
        return {"loss": "auto"} | super()._upgrade(state, version) | ({"loss_": "squared"} if "coef_" in state else {})


def _checked_exposure(exposure: Any, n_rows: int) -> Array:
    exposure = column_or_1d(check_array(plain_array(exposure), ensure_2d=False, dtype=float, input_name="exposure"))
    check_length("exposure", exposure, n_rows)
    if exposure.min() <= 0:
        raise ValueError("every exposure must be above zero; it is the amount itself, and not its logarithm")
    return exposure


class StructuredClassifier(ClassifierMixin, StructuredModel):
    """A logistic model, binary or multinomial, which selects groups, pathways or connected features.

    It has the attributes of `StructuredRegressor` but for the loss, and also `classes_`.

    Parameters
    ----------
    structure, keep, background, fdr, n_blocks, cv, scoring, weights_are_counts, n_jobs, progress
        As for `StructuredRegressor`.
    class_weight : dict or "balanced", optional
        It multiplies each class's odds, and changes nothing else.

    See Also
    --------
    StructuredRegressor, StructuredSurvival

    References
    ----------
    Huang, Zhang and Metaxas, *Learning with Structured Sparsity*, JMLR 12 (2011), 3371-3412.

    Examples
    --------
    >>> X = np.random.default_rng(0).standard_normal((100, 30))
    >>> StructuredClassifier().fit(X, X[:, 4] > 0).selected_features_
    [4]
    """

    def __init__(
        self,
        structure: Any = None,
        *,
        class_weight: Any = None,
        keep: Any = None,
        background: bool | str = "auto",
        fdr: float | None = None,
        n_blocks: int | None = None,
        cv: Any = None,
        scoring: Any = None,
        weights_are_counts: bool = False,
        n_jobs: int | None = None,
        progress: bool = True,
    ) -> None:
        super().__init__(
            structure,
            keep=keep,
            background=background,
            fdr=fdr,
            n_blocks=n_blocks,
            cv=cv,
            scoring=scoring,
            weights_are_counts=weights_are_counts,
            n_jobs=n_jobs,
            progress=progress,
        )
        self.class_weight = class_weight

    def fit(self, X: Any, y: Any, sample_weight: Any = None, groups: Any = None) -> Self:
        """Fit the model, and select its features.

        Parameters
        ----------
        X : array, sparse array or DataFrame, (n_samples, n_features)
            One sample in each row.
        y : array (n_samples,)
            Each row's class, as a number or as text.
        sample_weight : array (n_samples,), optional
            Each row's weight.
        groups : array (n_samples,), optional
            Labels for the `cv` splitter, such as each row's patient.

        Returns
        -------
        self
            The fitted model.
        """
        return self._fit(X, y, sample_weight, groups)

    def decision_function(self, X: Any) -> Array:
        """Score each row for each class.

        Parameters
        ----------
        X : array, sparse array or DataFrame, (n_samples, n_features)
            One sample in each row.

        Returns
        -------
        array (n_samples, n_classes), or (n_samples,) for two classes
            For two, the log odds of the second.
        """
        scores = self._scores(X)
        return scores[:, 0] if len(self.classes_) == 2 else scores

    def predict_proba(self, X: Any) -> Array:
        """Give the probability of each class.

        Parameters
        ----------
        X : array, sparse array or DataFrame, (n_samples, n_features)
            One sample in each row.

        Returns
        -------
        array (n_samples, n_classes)
            In the order of `classes_`.
        """
        return softmax(self._logits(self._scores(X)), axis=1)

    def predict_log_proba(self, X: Any) -> Array:
        """Give the logarithm of each class's probability, even where that would round to zero.

        Parameters
        ----------
        X : array, sparse array or DataFrame, (n_samples, n_features)
            One sample in each row.

        Returns
        -------
        array (n_samples, n_classes)
            In the order of `classes_`.
        """
        return log_softmax(self._logits(self._scores(X)), axis=1)

    def predict(self, X: Any) -> Array:
        """Give each row's likeliest class.

        Parameters
        ----------
        X : array, sparse array or DataFrame, (n_samples, n_features)
            One sample in each row.

        Returns
        -------
        array (n_samples,)
            Members of `classes_`.
        """
        likeliest = self.predict_proba(X).argmax(axis=1)
        return self.classes_[likeliest]

    def score(self, X: Any, y: Any, sample_weight: Any = None) -> float:
        """The share of rows predicted rightly.

        Parameters
        ----------
        X : array, sparse array or DataFrame, (n_samples, n_features)
            One sample in each row.
        y : array (n_samples,)
            The true classes.
        sample_weight : array (n_samples,), optional
            Each row's weight.

        Returns
        -------
        float
            From 0 to 1.
        """
        return float(super().score(X, plain_array(y), plain_array(sample_weight)))

    def _logits(self, scores: Array) -> Array:
        return np.hstack([0 * scores, scores]) if len(self.classes_) == 2 else scores

    def _checked_y(self, y: Any) -> Array:
        y = column_or_1d(y, warn=True)
        assert_all_finite(y, input_name="y")
        if y.dtype.kind not in "biu":
            check_classification_targets(y)
        return y

    def _loss_of(self, rows: Rows) -> Loss:
        self.classes_, codes = np.unique(rows.y, return_inverse=True)
        if len(self.classes_) > _MAX_CLASSES:
            raise ValueError(
                f"y has {len(self.classes_):,} classes, and the limit is {_MAX_CLASSES}; if it is a continuous "
                "amount, use regression"
            )
        if len(self.classes_) < 2:
            raise ValueError(f"y must have at least two classes, but has one class: {self.classes_[0]}")
        self._class_weights = np.ones(len(self.classes_))
        if self.class_weight is not None:
            self._class_weights = compute_class_weight(
                self.class_weight, classes=self.classes_, y=rows.y, sample_weight=rows.weights
            )
        loss = LogisticLoss(codes, rows.weights)
        self._contrasts = loss.contrasts
        return loss

    def _set_coef(self, model: Linear) -> Array:
        to_classes, shifts = self._contrasts, np.log(np.maximum(self._class_weights, 1e-300))
        if len(self.classes_) == 2:
            to_classes, shifts = np.diff(to_classes), np.diff(shifts)
        self.coef_, self.intercept_ = (model.coef @ to_classes).T, model.intercept @ to_classes + shifts
        return to_classes

    def _error(self, scores: Array, rows: Rows) -> float:
        """A class that the fold never saw counts for nothing, at every step alike."""
        weights = (rows.y[:, None] == self.classes_) * self._class_weights * rows.weights[:, None]
        return float(-np.vdot(weights, log_softmax(self._logits(scores), axis=1)) / (weights.sum() or 1))

    def _upgrade(self, state: dict[str, Any], version: int) -> dict[str, Any]:
        return {name: value for name, value in super()._upgrade(state, version).items() if name != "_loss"}
