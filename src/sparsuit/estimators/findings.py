"""What a fitted selection says, in the user's names: the short list, the doubt about it, and the path to it."""

from collections.abc import Callable, Hashable
from functools import cached_property, partial
from itertools import compress, pairwise
from typing import Any

import numpy as np
from scipy import sparse
from sklearn.utils.validation import check_is_fitted

from sparsuit._runtime.stored import Stored
from sparsuit._runtime.types import Array
from sparsuit.estimators.terms import Terms
from sparsuit.pursuit.search.judged import Step
from sparsuit.selection.intervals import Spread
from sparsuit.selection.select import Selection
from sparsuit.structures.base import Structure
from sparsuit.structures.blocks import Blocks
from sparsuit.structures.graphs import Graph

Table = dict[str, list[Any]]


class Findings(Stored):
    coef_: Any
    n_features_in_: int
    _terms: Terms
    _support: Array
    _spread: Spread | None
    _find_path: Callable[[], Table]

    def coef_interval(self, level: float = 0.95) -> tuple[Array, Array]:
        """Give each coefficient's credible interval.

        It allows for the doubt about which features matter, so it holds zero unless a feature is nearly sure.

        Parameters
        ----------
        level : float
            The probability that it holds.

        Returns
        -------
        lower, upper : arrays
            Shaped as `coef_`, and in its units.
        """
        check_is_fitted(self)
        if not 0 < level < 1:
            raise ValueError(f"level must be between 0 and 1, not {level!r}")
        coef, spread = np.atleast_2d(self.coef_).T, self._spread
        lower, upper = (
            np.nan * coef if spread is None else spread.quantile(coef, share)
            for share in ((1 - level) / 2, (1 + level) / 2)
        )
        return lower.T.reshape(self.coef_.shape), upper.T.reshape(self.coef_.shape)

    def summary(self, *, above: float | None = None) -> Table:
        """Make a table of the selected features. A factor has a row for each level.

        Parameters
        ----------
        above : float, optional
            Go on to any other features whose probability is higher than this.

        Returns
        -------
        dict
            Its columns, which `pandas.DataFrame` and `polars.DataFrame` take.
        """
        check_is_fitted(self)
        owners, probability, names = self._terms.owners, self.inclusion_probability_, self._names
        others = np.flatnonzero((probability > (np.inf if above is None else above))[owners] & ~self._support[owners])
        terms = np.append(
            np.flatnonzero(self._support[owners]), others[np.argsort(-probability[owners[others]], kind="stable")]
        )
        features = owners[terms].tolist()
        reasons = dict(zip(np.flatnonzero(self._support).tolist(), self._reasons, strict=True))
        sets = {feature: ", ".join(str(names[at]) for at in each) for each in self._sets for feature in each}
        coef, lower, upper = (np.atleast_2d(each)[:, terms].tolist() for each in (self.coef_, *self.coef_interval()))
        ends = [""] if len(coef) == 1 else [f"_{name}" for name in getattr(self, "classes_", range(len(coef)))]

        table = {"feature": [names[at] for at in features], "chosen_as": [reasons.get(at, "") for at in features]}
        table |= {f"coef{end}": values for end, values in zip(ends, coef, strict=True)}
        for end, lows, highs in zip(ends, lower, upper, strict=True):
            table |= {f"lower{end}": lows, f"upper{end}": highs}
        table |= {"probability": probability[features].tolist(), "credible_set": [sets.get(at, "") for at in features]}
        table["sd"] = [np.nan] * len(terms) if self._terms.scales is None else self._terms.scales[terms].tolist()
        if factors := self._terms.levels:
            levels = self._terms.level_names()
            table["level"] = [levels[term] or "" for term in terms]
            table["against"] = ["".join(factors.get(at, ())[:1]) for at in features]
        return table

    @property
    def terms_(self) -> list[Hashable]:
        """The name of each entry of `coef_`: a feature's, or `feature=level`."""
        return self._terms.names(self._names)

    @cached_property
    def path_(self) -> Table:
        """Found on first use, since it can take as long as the fit."""
        check_is_fitted(self)
        return vars(self).pop("_find_path")()

    def __getstate__(self) -> dict[str, Any]:
        if "_find_path" in vars(self):
            _ = self.path_
        return super().__getstate__()

    def _describe(self, found: Selection, structure: Structure, names: list[Any] | None, kept: Array) -> None:
        self._names: Any = range(self.n_features_in_) if names is None else names
        group_names = structure.names if isinstance(structure, Blocks) else []
        support, unsure = np.flatnonzero(self._support), found.doubt
        self.selected_features_ = [self._names[feature] for feature in support.tolist()]
        self.selected_groups_ = [group_names[group] for group in found.groups]
        self.unmatched_names_ = list(getattr(structure, "unmatched", []))
        self.n_blocks_, self.ridge_, self.background_ = found.n_blocks, found.ridge, unsure.strength
        self.inclusion_probability_ = unsure.probability
        self.group_inclusion_probability_ = dict(zip(group_names, unsure.group_probability.tolist(), strict=False))
        self._sets = [each.tolist() for each in unsure.sets]
        self.credible_sets_ = [[self._names[feature] for feature in each] for each in self._sets]

        holders: dict[int, list[str]] = {}
        for group, name in zip(found.groups.tolist(), self.selected_groups_, strict=True):
            for feature in structure.pricing().moves.blocks.at(group).tolist():
                holders.setdefault(feature, []).append(str(name))
        reasons = [", ".join(holders.get(feature, ["alone"])) for feature in support.tolist()]
        self.selected_components_: list[list[Any]] = []
        if isinstance(structure, Graph) and len(support):
            labels = sparse.csgraph.connected_components(structure.adjacency[support][:, support])[1]
            order = np.argsort(-np.bincount(labels), kind="stable")
            self.selected_components_ = [list(compress(self.selected_features_, labels == part)) for part in order]
            reasons = [f"component {place}" for place in np.argsort(order)[labels]]
        self._reasons = ["kept" if feature in kept else why for feature, why in zip(support, reasons, strict=True)]
        vars(self).pop("path_", None)
        self._find_path = partial(_path_table, found.path, self._names, self._terms, group_names)

    def _upgrade(self, state: dict[str, Any], version: int) -> dict[str, Any]:
        state = {"background": "auto", "fdr": None, "weights_are_counts": False} | state
        if "_support" not in state:
            return state
        n_features = state["n_features_in_"]
        names = list(state.get("feature_names_in_", range(n_features)))
        for feature, name in zip(np.flatnonzero(state["_support"]), state["selected_features_"], strict=True):
            names[feature] = name
        return state | {
            "_names": names,
            "_terms": Terms(np.arange(n_features), {}, None),
            "_spread": None,
            "_sets": [],
            "credible_sets_": [],
            "inclusion_probability_": np.full(n_features, np.nan),
            "group_inclusion_probability_": {},
            "background_": 0.0,
        }


def _path_table(find: Callable[[], list[Step]], names: Any, terms: Terms, group_names: list[Hashable]) -> Table:
    path, term_names = find(), terms.names(names)

    def coef_of(step: Step) -> dict[Hashable, Any]:
        own, coef = [term_names[at] for at in step.fit.columns], step.fit.coef
        return dict(zip(own, (coef[:, 0] if coef.shape[1] == 1 else coef).tolist(), strict=True))

    return {
        "added": [
            [names[at] for at in np.setdiff1d(new.fit.features, old.fit.features).tolist()]
            for old, new in pairwise(path)
        ],
        "group": [group_names[step.blocks[-1]] if group_names else None for step in path[1:]],
        "bits": [path[0].bits - step.bits for step in path[1:]],
        "coef": list(map(coef_of, path[1:])),
    }
