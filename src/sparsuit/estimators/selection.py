"""What the structured estimators share: fitting, cross-validating and selecting."""

import copy
import numbers
from abc import ABC, abstractmethod
from collections import Counter
from collections.abc import Hashable, Iterable, Mapping
from itertools import chain
from typing import Any, NamedTuple, Self

import numpy as np
from sklearn.base import BaseEstimator, clone, is_classifier
from sklearn.feature_selection import SelectorMixin
from sklearn.metrics import check_scoring
from sklearn.model_selection import check_cv
from sklearn.utils import _safe_indexing, check_array, resample
from sklearn.utils.validation import check_is_fitted

from sparsuit._runtime.blas import serial_blas
from sparsuit._runtime.checks import check_count, check_indices, plain_array
from sparsuit._runtime.chunks import run_each
from sparsuit._runtime.types import Array
from sparsuit.estimators.findings import Findings
from sparsuit.estimators.inputs import column_names, for_validation
from sparsuit.estimators.terms import Cells, Terms, cells_of
from sparsuit.selection.design import Design, product
from sparsuit.selection.losses import Loss
from sparsuit.selection.select import Linear, Selection, Selector
from sparsuit.structures.base import Structure, check_structure
from sparsuit.structures.blocks import Groups
from sparsuit.structures.names import NameIndex, are_names
from sparsuit.structures.unstructured import Unstructured

# A fold's path is as long as the one that code length takes on all the rows, or has these steps.
_LEAST_VALIDATED_STEPS = 8
# `selection_frequency` draws this share of the rows.
_RESAMPLED = 0.8


class Rows(NamedTuple):
    cells: Cells
    y: Array
    weights: Array
    extra: Array | None  # an exposure or a stratum

    def take(self, rows: Array) -> Rows:
        extra = None if self.extra is None else self.extra[rows]
        return Rows(self.cells.take(rows), self.y[rows], self.weights[rows], extra)


class StructuredModel(SelectorMixin, Findings, BaseEstimator, ABC):
    intercept_: Any

    def __init__(
        self,
        structure: Any = None,
        *,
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
        self.structure = structure
        self.keep = keep
        self.background = background
        self.fdr = fdr
        self.n_blocks = n_blocks
        self.cv = cv
        self.scoring = scoring
        self.weights_are_counts = weights_are_counts
        self.n_jobs = n_jobs
        self.progress = progress

    @abstractmethod
    def _checked_y(self, y: Any) -> Array:
        """With a row for each of X's."""

    @abstractmethod
    def _loss_of(self, rows: Rows) -> Loss:
        """For rows that all have weight."""

    @abstractmethod
    def _set_coef(self, model: Linear) -> Array:
        """Returns the matrix that made its outputs into those of `coef_`."""

    @abstractmethod
    def _error(self, scores: Array, rows: Rows) -> float:
        """The mean loss on held-out rows."""

    def _finish(self, found: Selection, rows: Rows) -> None:
        """Set the attributes that only this estimator has."""

    def _fit(self, X: Any, y: Any, sample_weight: Any, groups: Any, extra: Array | None = None) -> Self:
        if y is None:
            raise ValueError(f"{type(self).__name__} requires y to be passed, but the target y is None")
        n_blocks, names = self._checked_options(), column_names(X)
        cells, y = cells_of(self, X), self._checked_y(plain_array(y))
        check_length("y", y, cells.numbers.shape[0])
        everything = Rows(cells, y, _checked_weights(sample_weight, len(y)), extra)
        used = np.flatnonzero(everything.weights)
        rows, structure, kept = everything.take(used), self._bind(names), self._kept(names)
        with serial_blas():
            selector = self._selector(rows, structure, kept)
            if self.cv is not None:
                steps = max(len(selector.path_models(None)) - 1, _LEAST_VALIDATED_STEPS)
                given = X if names or cells.texts else cells.numbers
                folds = self._folds(everything, used, groups)
                self.cv_scores_ = self._validate(given, everything, folds, structure, kept, steps)
                n_blocks = int(np.nanmean(self.cv_scores_, axis=0).argmax())
            has_background = self.n_blocks is None if self.background == "auto" else bool(self.background)
            found = selector.select(n_blocks, self.fdr, has_background=has_background, progress=self.progress)
        self._spread = found.doubt.spread.mixed(self._use(found.model, kept))
        self._describe(found, structure, names, kept)
        self._finish(found, rows)
        return self

    def transform(self, X: Any) -> Any:
        """Keep the selected columns.

        Parameters
        ----------
        X : array, sparse array or DataFrame, (n_samples, n_features)
            One sample in each row.

        Returns
        -------
        array, sparse array or DataFrame, (n_samples, n_selected)
            Those columns of `X`.
        """
        return super().transform(for_validation(self, X, reset=False))

    def selection_frequency(
        self, X: Any, y: Any, sample_weight: Any = None, *, n_resamples: int = 50, random_state: int = 0, **others: Any
    ) -> dict[str, dict[Hashable, float]]:
        """Count how often each feature and group is chosen from a random 80% of the rows.

        Parameters
        ----------
        X : array, sparse array or DataFrame, (n_samples, n_features)
            One sample in each row.
        y : array
            The outcomes, as for `fit`.
        sample_weight : array (n_samples,), optional
            Each row's weight.
        n_resamples : int
            The number of fits.
        random_state : int
            The seed.
        **others
            Any, such as `groups`, go to `fit`.

        Returns
        -------
        dict of dicts
            Under "features" and "groups", the share of the fits that chose each, most often first.
        """
        weights, cv = _checked_weights(sample_weight, len(y)), list(self.cv) if _are_splits(self.cv) else self.cv
        used = np.flatnonzero(weights)
        strata = np.asarray(y)[used] if is_classifier(self) else None
        blank = clone(copy.copy(self).set_params(cv=cv, n_jobs=1, progress=False))

        def refit(seed: int) -> StructuredModel:
            size = int(_RESAMPLED * len(used))
            drawn = resample(used, replace=False, n_samples=size, stratify=strata, random_state=seed)
            return clone(blank).fit(X, y, weights * np.bincount(drawn, minlength=len(y)), **others)

        seeds = range(random_state, random_state + check_count("n_resamples", n_resamples))
        fits = run_each(refit, seeds, n_jobs=self.n_jobs, progress=self.progress)
        counts = {
            kind: Counter(name for fit in fits for name in getattr(fit, f"selected_{kind}_"))
            for kind in ("features", "groups")
        }
        return {kind: {name: count / len(fits) for name, count in each.most_common()} for kind, each in counts.items()}

    def _checked_options(self) -> int | None:
        """Returns `n_blocks`."""
        if sum(each is not None for each in (self.n_blocks, self.cv, self.fdr)) > 1:
            raise ValueError("give only one of n_blocks, cv and fdr, since each chooses the list")
        if self.fdr is not None and not (isinstance(self.fdr, numbers.Real) and 0 < float(self.fdr) < 1):
            raise ValueError(f"fdr must be between 0 and 1, not {self.fdr!r}")
        if self.background not in ("auto", True, False):
            raise ValueError(f"background must be 'auto', True or False, not {self.background!r}")
        return None if self.n_blocks is None else check_count("n_blocks", self.n_blocks, least=0)

    def _bind(self, names: list[Hashable] | None) -> Structure:
        structure = Groups(self.structure) if isinstance(self.structure, Mapping) else self.structure
        n_features = self.n_features_in_
        return check_structure(Unstructured(n_features) if structure is None else structure, n_features, names)

    def _kept(self, names: list[Hashable] | None) -> Array:
        keep = [] if self.keep is None else [self.keep] if np.ndim(self.keep) == 0 else list(self.keep)
        if not keep:
            return np.zeros(0, np.intp)
        numbers = [each for each in keep if not isinstance(each, str)]
        positions = [] if are_names(numbers, names) else numbers
        index = NameIndex(names or ())
        places = {each: index.find(each) for each in keep if each not in positions}
        if missing := [name for name, columns in places.items() if not columns]:
            raise ValueError(f"keep names {missing[0]!r}, but X has no such column")
        return np.unique(check_indices("keep", [*positions, *chain(*places.values())], self.n_features_in_))

    def _selector(self, rows: Rows, structure: Structure, kept: Array) -> Selector:
        """Also learn the terms, from these rows alone."""
        if not self.weights_are_counts:
            relative = rows.weights / rows.weights.max()
            rows = rows._replace(weights=relative / relative.mean())
        terms, matrix = Terms.fit(rows.cells, rows.weights)
        design = Design(matrix, rows.weights, terms.owners, kept)
        self._terms = terms._replace(means=design.means, scales=np.nan_to_num(design.scales, posinf=0))
        return Selector(design, self._loss_of(rows), structure, are_counts=self.weights_are_counts)

    def _folds(self, rows: Rows, used: Array, groups: Any) -> list[tuple[Array, Array]]:
        """Of the rows that have weight."""
        if _are_splits(self.cv):
            every = np.arange(len(rows.y))
            folds = [(np.intersect1d(every[train], used), np.intersect1d(every[test], used)) for train, test in self.cv]
            return [(train, test) for train, test in folds if len(train) and len(test)]
        labels, groups = self._fold_labels(rows.y[used]), None if groups is None else np.asarray(groups)[used]
        splitter = check_cv(self.cv, labels, classifier=is_classifier(self))
        return [(used[train], used[test]) for train, test in splitter.split(used, labels, groups)]

    def _fold_labels(self, y: Array) -> Array:
        return y

    def _validate(
        self, X: Any, rows: Rows, folds: list[tuple[Array, Array]], structure: Structure, kept: Array, n_steps: int
    ) -> Array:
        """(n_folds, n_steps): each fold's score at each step of its own path. A short path keeps its last."""
        scorer = None if self.scoring is None else check_scoring(self, self.scoring)

        def scores_of(fold: tuple[Array, Array]) -> list[float]:
            trial, held_out, scores = copy.copy(self), rows.take(fold[1]), []
            options = {"sample_weight": held_out.weights} if np.ptp(rows.weights[rows.weights > 0]) else {}
            for model in trial._selector(rows.take(fold[0]), structure, kept).path_models(n_steps):
                trial._use(model, kept)
                if scorer is None:
                    scores.append(-trial._error(trial._scores_of(held_out.cells), held_out))
                else:
                    scores.append(scorer(trial, _safe_indexing(X, fold[1]), self._as_given(held_out.y), **options))
            return scores

        found = run_each(scores_of, folds, n_jobs=self.n_jobs, progress=self.progress)
        table = np.array([np.pad(each, (0, max(map(len, found)) - len(each)), "edge") for each in found])
        if np.isnan(table).all(axis=0).any():
            raise ValueError("the scorer gave NaN on every fold")
        return table

    def _as_given(self, y: Array) -> Array:
        return y

    def _use(self, model: Linear, kept: Array) -> Array:
        self._support = np.zeros(self.n_features_in_, bool)
        self._support[model.features] = self._support[kept] = True
        return self._set_coef(model)

    def _scores(self, X: Any) -> Array:
        check_is_fitted(self)
        return self._scores_of(cells_of(self, X, list(self._terms.levels)))

    def _scores_of(self, cells: Cells) -> Array:
        return product(self._terms.matrix(cells), self.coef_.T) + self.intercept_

    def _get_support_mask(self) -> Array:
        check_is_fitted(self)
        return self._support

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.input_tags.sparse = tags.input_tags.allow_nan = tags.target_tags.required = True
        tags.transformer_tags.preserves_dtype = ["float64", "float32"]
        return tags


def check_length(name: str, values: Array, n_rows: int) -> None:
    if len(values) != n_rows:
        raise ValueError(f"X and {name} have inconsistent numbers of samples: {n_rows} and {len(values)}")


def _are_splits(cv: Any) -> bool:
    return isinstance(cv, Iterable) and not isinstance(cv, str) and not hasattr(cv, "split")


def _checked_weights(sample_weight: Any, n_samples: int) -> Array:
    if sample_weight is None:
        return np.ones(n_samples)
    weights = check_array(plain_array(sample_weight), ensure_2d=False, dtype=np.float64, input_name="sample_weight")
    if weights.shape != (n_samples,):
        raise ValueError(f"sample_weight must have shape ({n_samples},), but has {weights.shape}")
    if weights.min() < 0 or not weights.any():
        raise ValueError("sample_weight must have no negative weight, and not all weights may be zero")
    return weights
