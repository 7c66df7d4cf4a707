"""Block coding, and groups, which are blocks with names."""

import copy
from collections.abc import Collection, Hashable, Mapping, Sequence
from functools import cached_property
from typing import Any, NamedTuple, Self

import numpy as np
from scipy import sparse

from sparsuit._runtime.checks import check_indices
from sparsuit._runtime.sets import Sets
from sparsuit._runtime.types import Array, Matrix
from sparsuit.structures.base import CompiledStructure, check_costs, check_size, membership
from sparsuit.structures.costs import Costs, Pricing, make_costs, make_moves
from sparsuit.structures.names import are_names, index_names_columns, is_default, locate

# The search for the cheapest cover gives up after this many branches, with the best found.
_MAX_BRANCHES = 2000


class _Code(NamedTuple):
    """Every block, with those of single features: its features as a row, its bits, and its name."""

    matrix: Matrix
    costs: Array
    names: list[Hashable]


class Blocks(CompiledStructure):
    """A support is a union of blocks, and block b takes `1 + costs[b]` bits.

    `coding_length` is that of the cheapest blocks whose union is the support, and infinite if there
    are none. `complexity` is the least size plus coding length of a union that contains the support.
    Both are exact, unless blocks overlap so much that the search is cut short; then they are upper bounds.

    Parameters
    ----------
    blocks : list of lists, or dict of lists
        Each block's features, as indices or as column names. A feature in no block is a block alone.
    costs : array, optional
        Bits for each block, with `sum(2 ** -costs) <= 1`; by default equal.
    n_features : int, optional
        By default it is taken from the data.
    singletons : bool
        Let every feature also be chosen alone. Half of the code's weight goes to that.

    Attributes
    ----------
    names : list
        Each block's key or position. Those of single features that were added are None.
    unmatched : list
        After `bind`, the column names that the data lacks.
    """

    def __init__(
        self, blocks: Any, costs: Any = None, *, n_features: int | None = None, singletons: bool = False
    ) -> None:
        named = blocks if isinstance(blocks, Mapping) else dict(enumerate(blocks))
        if not named:
            raise ValueError("there must be at least one block or group")
        self._given = {name: _as_list(members) for name, members in named.items()}
        self._given_costs = check_costs(costs, len(named))
        self._fixed_size = None if n_features is None else check_size(n_features)
        self._singletons = singletons
        members = self._members()
        self._member_names = members if any(isinstance(member, str) for member in members) else None
        self.unmatched: list[Hashable] = []
        if self._member_names is None:
            members = range(check_indices("a block or group", members, self._fixed_size).max(initial=0) + 1)
        super().__init__(self._fixed_size or len(members))

    def bind(self, n_features: int, feature_names: Sequence[Hashable] | None = None) -> Self:
        if self._fixed_size is not None:
            super().bind(n_features)
            if self._member_names is None:
                return self
        elif n_features == self.n_features and self._member_names is None and feature_names is None:
            return self
        bound, places = copy.copy(self), None
        if self._member_names is not None or are_names(self._members(), feature_names):
            places, bound.unmatched = locate(self._members(), feature_names)
        bound.n_features, bound._member_names, bound._fixed_size = n_features, None, n_features
        bound._code = bound._build(places)
        return bound

    @property
    def costs(self) -> Array:
        return self._code.costs

    @property
    def names(self) -> list[Hashable]:
        return self._code.names

    @property
    def _matrix(self) -> Matrix:
        return self._code.matrix

    @cached_property
    def _code(self) -> _Code:
        """Built on first use, since members that look like huge indices may be names, such as gene IDs."""
        names = self._member_names
        return self._build(None if names is None else {name: [at] for at, name in enumerate(names)})

    def _members(self) -> Any:
        return list(dict.fromkeys(member for members in self._given.values() for member in members))

    def _build(self, places: Mapping[Hashable, list[int]] | None) -> _Code:
        sets = list(self._given.values())
        if places is not None:
            sets = [[place for name in members for place in places[name]] for members in sets]
        given = membership("a block or group", sets, check_size(self.n_features))
        kept = np.flatnonzero(np.diff(given.indptr))
        alone = np.arange(self.n_features) if self._singletons else np.flatnonzero(given.sum(axis=0) == 0)
        share = 0.5 if self._singletons else len(alone) / (len(alone) + len(sets))
        singles = sparse.eye_array(self.n_features, format="csr")[alone]
        single_cost = np.log2(len(alone) / share) if len(alone) else 0.0
        keys = list(self._given)
        return _Code(
            sparse.vstack([given[kept], singles], format="csr"),
            np.concatenate([self._given_costs[kept] - np.log2(1 - share), np.full(len(alone), single_cost)]),
            [keys[block] for block in kept] + [None] * len(alone),
        )

    def _upgrade(self, state: dict[str, Any], version: int) -> dict[str, Any]:
        if version == 1:
            state["_code"] = _Code(state.pop("_matrix"), state.pop("costs"), state.pop("names"))
        return state

    def coding_length(self, support: Any) -> float:
        features = self._features(support)
        inside = self._matrix[:, features].sum(axis=1) == np.diff(self._matrix.indptr)
        cover = self._cheapest_cover(features, np.flatnonzero(inside))
        return np.inf if cover is None else float((1 + self.costs[cover]).sum())

    def complexity(self, support: Any) -> float:
        union, bits = self._covering_union(self._features(support))
        return len(union) + bits

    def _own_blocks(self) -> Sets:
        return Sets.of(self._matrix)

    def cost_model(self) -> Costs:
        ones = np.ones(self.n_features)
        return make_costs(ones, 0 * ones, per_block=(1 + self.costs, self.costs), n_places=len(self.costs))

    def _pricing_of(self, blocks: Sets) -> Pricing:
        """Each is widened to the cheapest union of this structure's blocks that holds it."""
        unions, bits = zip(*(self._covering_union(blocks.at(block)) for block in range(blocks.n_sets)), strict=True)
        ones = np.ones(self.n_features)
        costs = make_costs(ones, 0 * ones, per_block=(np.array(bits), np.array(bits)))
        return Pricing(make_moves(costs, self._given_blocks(unions), self.n_features, drops_features=False))

    def _covering_union(self, features: Array) -> tuple[Array, float]:
        cover = self._cheapest_cover(features, np.flatnonzero(self._matrix[:, features].sum(axis=1)))
        return np.unique(self._matrix[cover].indices), float((1 + self.costs[cover]).sum())

    def _cheapest_cover(self, features: Array, candidates: Array) -> Array | None:
        """The candidates that cover the features, paying also one for each other feature that they add."""
        blocks = self._matrix[candidates]
        coverage = blocks[:, features]
        counts = coverage.sum(axis=0)
        if (counts == 0).any():
            return None
        if (counts == 1).all():
            return candidates
        from scipy.optimize import LinearConstraint, milp

        # One variable for each block, then one for each extra feature, which any of its blocks forces on.
        extras = blocks[:, np.setdiff1d(blocks.indices, features)].tocoo()
        forcing = [-sparse.eye_array(n, format="csr")[at] for n, at in zip(extras.shape, extras.coords, strict=True)]
        rows = sparse.block_array([[coverage.T, None], [forcing[0], -forcing[1]]], format="csr")
        least = np.concatenate([np.ones(len(features)), np.zeros(extras.nnz)])
        solution = milp(
            np.concatenate([1 + self.costs[candidates], np.ones(extras.shape[1])]),
            constraints=LinearConstraint(rows, least),
            integrality=np.arange(rows.shape[1]) < len(candidates),
            options={"node_limit": _MAX_BRANCHES, "mip_rel_gap": 0},
        )
        return candidates if solution.x is None else candidates[solution.x[: len(candidates)] > 0.5]


class Groups(Blocks):
    """Features that come in groups, which may overlap. See `Blocks` for the code and the options.

    Parameters
    ----------
    groups : labels, list of lists, or dict of lists
        One label for each feature (None or NaN for no group), or each group's features, as
        indices or as column names. The index of a pandas Series of labels is matched to column names.
    n_features : int, optional
        By default it is taken from the data.
    costs : array, optional
        With labels, in the order in which the labels first appear.
    singletons : bool
        Let every feature also be chosen alone.

    Examples
    --------
    >>> Groups(["a", "b", "a", "b"]).coding_length([0, 2])
    2.0
    """

    def __init__(
        self, groups: Any, n_features: int | None = None, *, costs: Any = None, singletons: bool = False
    ) -> None:
        groups, index = _as_sets_or_labels(groups)
        #: The name of each labelled feature, if the labels came with names.
        self._index = index
        if not isinstance(groups, Mapping) and not any(map(_is_collection, groups)):
            if n_features not in (None, len(groups)):
                raise ValueError(f"there are {len(groups)} labels, but n_features is {n_features}")
            groups, n_features = _features_by_label(groups), len(groups)
        super().__init__(groups, costs, n_features=n_features, singletons=singletons)

    def bind(self, n_features: int, feature_names: Sequence[Hashable] | None = None) -> Self:
        if self._index is None or not index_names_columns(self._index, feature_names):
            return super().bind(n_features, feature_names)
        named = copy.copy(self)
        named._given = {label: [self._index[at] for at in members] for label, members in self._given.items()}
        named._member_names, named._index, named._fixed_size = named._members(), None, None
        return named.bind(n_features, feature_names)

    def _upgrade(self, state: dict[str, Any], version: int) -> dict[str, Any]:
        return {"_index": None} | super()._upgrade(state, version)


def _as_sets_or_labels(groups: Any) -> tuple[Any, list[Hashable] | None]:
    """A dict, a list of sets or a list of labels; and the names that pandas gave to the labelled features."""
    if isinstance(groups, Mapping):
        return groups, None
    index = list(groups.index) if hasattr(groups, "iloc") else None
    if hasattr(groups, "columns"):
        if len(groups.columns) != 1:
            raise ValueError("a table of groups must be one column of labels, with the features' names as its index")
        groups = groups.to_numpy()
    is_column = getattr(groups, "ndim", 1) == 2 and groups.shape[1] == 1
    groups = _as_list(groups)
    if not all(map(_is_collection, groups)):
        return groups, None if index is None or is_default(index) else index
    if index is not None and not is_column:  # a Series of lists, as groupby gives
        return dict(zip(index, groups, strict=True)), None
    # A set never repeats a member, nor a list a set of one, so what does is a row or a column of labels.
    flat = [member for members in groups for member in _as_list(members)]
    is_vector = len(groups) == 1 or all(len(members) == 1 for members in groups)
    if is_column or (is_vector and len(set(flat)) < len(flat)):
        return flat, None if index is None or is_default(index) else index
    return groups, None


def _features_by_label(labels: list[Hashable]) -> dict[Hashable, list[int]]:
    groups: dict[Hashable, list[int]] = {}
    for feature, label in enumerate(labels):
        if label is not None and (label == label) is True:  # NaN and pandas' NA are not equal to themselves
            groups.setdefault(label, []).append(feature)
    return groups


def _is_collection(value: Any) -> bool:
    return not isinstance(value, int | str | bytes) and isinstance(value, Collection)


def _as_list(values: Any) -> list[Any]:
    """Plain Python values, so that labels and names print as they were typed."""
    if not _is_collection(values):
        return [values]
    if isinstance(values, np.ndarray):
        return values.tolist()
    return [value.item() if isinstance(value, np.generic) else value for value in values]
