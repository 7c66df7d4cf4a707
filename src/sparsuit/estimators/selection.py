"""What the structured regressor and classifier share: fitting, selecting, and naming the result."""

import copy
from abc import ABC, abstractmethod
from collections import Counter
from collections.abc import Callable, Hashable, Mapping
from itertools import chain, compress, pairwise
from typing import Any, Self

import numpy as np
from scipy import sparse
from sklearn.base import BaseEstimator, clone, is_classifier
from sklearn.feature_selection import SelectorMixin
from sklearn.metrics import check_scoring
from sklearn.model_selection import check_cv
from sklearn.utils import check_array, resample
from sklearn.utils.validation import check_is_fitted, validate_data

from sparsuit._runtime.blas import serial_blas
from sparsuit._runtime.checks import check_count, check_indices, plain_array
from sparsuit._runtime.chunks import run_each
from sparsuit._runtime.stored import Stored
from sparsuit._runtime.types import Array, Matrix
from sparsuit.estimators.inputs import column_names, for_validation
from sparsuit.selection.losses import Loss
from sparsuit.selection.select import Linear, Selector
from sparsuit.structures.base import Structure, check_structure
from sparsuit.structures.blocks import Blocks, Groups
from sparsuit.structures.graphs import Graph
from sparsuit.structures.names import NameIndex, are_names
from sparsuit.structures.unstructured import Unstructured


class StructuredModel(SelectorMixin, Stored, BaseEstimator, ABC):
    coef_: Any
    intercept_: Any

    def __init__(
        self,
        structure: Any = None,
        *,
        keep: Any = None,
        n_blocks: int | None = None,
        cv: Any = None,
        scoring: Any = None,
        n_jobs: int | None = None,
        progress: bool = True,
    ) -> None:
        self.structure = structure
        self.keep = keep
        self.n_blocks = n_blocks
        self.cv = cv
        self.scoring = scoring
        self.n_jobs = n_jobs
        self.progress = progress

    @abstractmethod
    def _encode(self, y: Array, weights: Array) -> tuple[Array, Array, Loss]:
        """The targets, the rows' weights, and the loss."""

    @abstractmethod
    def _set_coef(self, coef: Array, intercept: Array) -> None:
        """From (n_outputs, n_features) and (n_outputs,)."""

    def fit(self, X: Any, y: Any, sample_weight: Any = None, groups: Any = None) -> Self:
        """Choose features and fit them.

        Whole-number `sample_weight`s count as repeated rows. Any others are relative.
        `groups` goes to the `cv` splitter.
        """
        several, names = not is_classifier(self), column_names(X)
        X, y = for_validation(self, X, reset=True), plain_array(y)
        X, y = validate_data(
            self, X, y, accept_sparse="csc", dtype=(np.float64, np.float32), multi_output=several, y_numeric=several
        )
        X = sparse.csc_array(X) if sparse.issparse(X) else X
        given_weights = _check_weights(sample_weight, len(y))
        targets, weights, loss = self._encode(y, given_weights)
        structure = self._bind(X.shape[1], names)
        n_blocks = None if self.n_blocks is None else check_count("n_blocks", self.n_blocks, least=0)
        with serial_blas():
            selector = Selector(X, targets, loss, structure, self._kept(names))
            if self.cv is not None:
                if n_blocks is not None:
                    raise ValueError("give n_blocks or cv, not both")
                folds = check_cv(self.cv, y, classifier=is_classifier(self)).split(X, y, groups)
                score = self._fold_scorer(X, y, None if sample_weight is None else given_weights)
                self.cv_scores_ = selector.validate(weights, folds, score, n_jobs=self.n_jobs, progress=self.progress)
                if np.isnan(self.cv_scores_).all(axis=0).any():
                    raise ValueError("the scorer gave NaN on every fold")
                n_blocks = int(np.nanmean(self.cv_scores_, axis=0).argmax())
            model, path = selector.fit(weights, n_blocks, progress=self.progress)
        self._use(model)
        self._describe(model, path, structure, names or list(range(X.shape[1])))
        return self

    def transform(self, X: Any) -> Any:
        """The selected columns of `X`."""
        return super().transform(for_validation(self, X, reset=False))

    def summary(self) -> dict[str, list[Any]]:
        """A table of the selected features, as columns. `pandas.DataFrame` and `polars.DataFrame` take it."""
        check_is_fitted(self)
        coef = np.atleast_2d(self.coef_)[:, self.get_support()]
        outputs = (
            ["coef"] if len(coef) == 1 else [f"coef_{name}" for name in getattr(self, "classes_", range(len(coef)))]
        )
        return {"feature": self.selected_features_, "chosen_as": self._reasons} | dict(
            zip(outputs, coef.tolist(), strict=True)
        )

    def selection_frequency(
        self, X: Any, y: Any, sample_weight: Any = None, *, n_resamples: int = 50, random_state: int = 0
    ) -> dict[str, dict[Hashable, float]]:
        """How often each of the "features" and "groups" is chosen from a random 80% of the rows, most often first."""
        weights, strata = _check_weights(sample_weight, len(y)), y if is_classifier(self) else None

        def refit(seed: int) -> "StructuredModel":
            parts = resample(
                X, y, weights, replace=False, n_samples=int(0.8 * len(y)), stratify=strata, random_state=seed
            )
            return clone(self).set_params(n_jobs=1, progress=False).fit(*parts)

        seeds = range(random_state, random_state + check_count("n_resamples", n_resamples))
        fits = run_each(refit, seeds, n_jobs=self.n_jobs, progress=self.progress)
        counts = {
            kind: Counter(name for fit in fits for name in getattr(fit, f"selected_{kind}_"))
            for kind in ("features", "groups")
        }
        return {kind: {name: count / len(fits) for name, count in each.most_common()} for kind, each in counts.items()}

    def _bind(self, n_features: int, names: list[Hashable] | None) -> Structure:
        structure = Groups(self.structure) if isinstance(self.structure, Mapping) else self.structure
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

    def _fold_scorer(self, X: Matrix, y: Array, weights: Array | None) -> Callable[[Linear, Array], float]:
        if self.scoring is None:
            return lambda model, rows: (
                -self._error(model, X[:, model.features][rows], y[rows], None if weights is None else weights[rows])
            )
        scorer = check_scoring(self, self.scoring)

        def score(model: Linear, rows: Array) -> float:
            trial = copy.copy(self)
            trial.__dict__.pop("feature_names_in_", None)
            trial._use(model)
            return scorer(trial, X[rows], y[rows], **({} if weights is None else {"sample_weight": weights[rows]}))

        return score

    @abstractmethod
    def _error(self, model: Linear, columns: Matrix, y: Array, weights: Array | None) -> float:
        """The mean loss on held-out rows, given the model's own columns."""

    def _use(self, model: Linear) -> None:
        coef = np.zeros((model.weights.shape[1], self.n_features_in_))
        coef[:, model.features] = model.weights.T
        self._support = np.isin(np.arange(self.n_features_in_), model.features)
        self._set_coef(coef, model.intercept)

    def _describe(self, model: Linear, path: list[Linear], structure: Structure, names: list[Any]) -> None:
        group_names = structure.names if isinstance(structure, Blocks) else None
        kept, support = set(path[0].features.tolist()), np.flatnonzero(self._support)
        chosen = [block for block in model.blocks if group_names and group_names[block] is not None]
        self.selected_features_ = [names[feature] for feature in support]
        self.selected_groups_ = [group_names[block] for block in chosen] if group_names else []
        self.unmatched_names_ = list(getattr(structure, "unmatched", []))
        self.n_blocks_, self.ridge_ = len(model.blocks), model.ridge
        holders = (
            structure.blocks()[chosen][:, support].toarray().T > 0 if chosen else np.zeros((len(support), 0), bool)
        )
        self._reasons = [
            "kept" if feature in kept else ", ".join(map(str, compress(self.selected_groups_, row))) or "alone"
            for feature, row in zip(support, holders, strict=True)
        ]
        self.selected_components_: list[list[Any]] = []
        if isinstance(structure, Graph) and len(support):
            count, labels = sparse.csgraph.connected_components(structure.adjacency[support][:, support])
            parts = [list(compress(self.selected_features_, labels == part)) for part in range(count)]
            self.selected_components_ = sorted(parts, key=len, reverse=True)
            self._reasons = [
                why if why == "kept" else f"component {self.selected_components_.index(parts[part])}"
                for why, part in zip(self._reasons, labels, strict=True)
            ]
        self.path_ = {
            "added": [
                [names[f] for f in np.setdiff1d(step.features, before.features)] for before, step in pairwise(path)
            ],
            "group": [group_names[step.blocks[-1]] if group_names else None for step in path[1:]],
            "bits": [path[0].bits - step.bits for step in path[1:]],
            "coef": [
                dict(
                    zip(
                        [names[f] for f in step.features],
                        step.weights.squeeze(-1).tolist() if step.weights.shape[1] == 1 else step.weights.tolist(),
                        strict=True,
                    )
                )
                for step in path[1:]
            ],
        }

    def _scores(self, X: Any) -> Array:
        check_is_fitted(self)
        X = for_validation(self, X, reset=False)
        return validate_data(self, X, accept_sparse=("csr", "csc"), reset=False) @ self.coef_.T + self.intercept_

    def _get_support_mask(self) -> Array:
        check_is_fitted(self)
        return self._support

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.input_tags.sparse, tags.transformer_tags.preserves_dtype = True, ["float64", "float32"]
        return tags


def _check_weights(sample_weight: Any, n_samples: int) -> Array:
    if sample_weight is None:
        return np.ones(n_samples)
    weights = check_array(plain_array(sample_weight), ensure_2d=False, dtype=np.float64, input_name="sample_weight")
    if weights.shape != (n_samples,):
        raise ValueError(f"sample_weight must have shape ({n_samples},), but has {weights.shape}")
    if weights.min() < 0 or not weights.any():
        raise ValueError("sample_weight must have no negative weight, and not all weights may be zero")
    is_whole = (weights == np.rint(weights)).all()
    return weights if is_whole else weights * weights.sum() / (weights @ weights)  # Kish's effective size
