"""Block coding, and groups, which are blocks with names."""

import copy
from collections.abc import Collection, Hashable, Mapping, Sequence
from typing import Any, Self

import numpy as np
from scipy import sparse

from sparsuit._runtime.checks import check_count
from sparsuit._runtime.types import Array, Matrix
from sparsuit.structures.base import Structure, check_costs, membership
from sparsuit.structures.ledger import Ledger, TariffLedger
from sparsuit.structures.names import locate
from sparsuit.structures.tariff import Tariff

# The search for the cheapest cover gives up after this many branches, with the best found.
_MAX_BRANCHES = 2000


class Blocks(Structure):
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
        self._fixed_size = None if n_features is None else check_count("n_features", n_features)
        self._singletons = singletons
        members = dict.fromkeys(member for members in self._given.values() for member in members)
        self._member_names = list(members) if any(isinstance(member, str) for member in members) else None
        self.unmatched: list[Hashable] = []
        self._build(self._fixed_size, None if self._member_names is None else {n: i for i, n in enumerate(members)})

    def bind(self, n_features: int, feature_names: Sequence[str] | None = None) -> Self:
        if self._fixed_size is not None:
            super().bind(n_features)
        if self._member_names is None and n_features == self.n_features:
            return self
        bound, places = copy.copy(self), None
        if self._member_names is not None:
            places, bound.unmatched = locate(self._member_names, feature_names)
        bound._build(n_features, places)
        bound._member_names, bound._fixed_size = None, n_features
        return bound

    def _build(self, n_features: int | None, places: Mapping[Hashable, int] | None) -> None:
        sets = list(self._given.values())
        if places is not None:
            sets = [[places[name] for name in members if name in places] for members in sets]
        given = membership("a block or group", sets, n_features)
        self.n_features = int(given.shape[1])
        kept = np.flatnonzero(np.diff(given.indptr))
        alone = np.arange(self.n_features) if self._singletons else np.flatnonzero(given.sum(axis=0) == 0)
        share = 0.5 if self._singletons else len(alone) / (len(alone) + len(sets))
        singles = sparse.eye_array(self.n_features, format="csr")[alone]
        self._matrix = sparse.vstack([given[kept], singles], format="csr")
        single_cost = np.log2(len(alone) / share) if len(alone) else 0.0
        self.costs = np.concatenate([self._given_costs[kept] - np.log2(1 - share), np.full(len(alone), single_cost)])
        keys = list(self._given)
        self.names: list[Hashable] = [keys[block] for block in kept] + [None] * len(alone)

    def coding_length(self, support: Any) -> float:
        features = self._features(support)
        inside = self._matrix[:, features].sum(axis=1) == np.diff(self._matrix.indptr)
        cover = self._cheapest_cover(features, np.flatnonzero(inside))
        return np.inf if cover is None else float((1 + self.costs[cover]).sum())

    def complexity(self, support: Any) -> float:
        union, bits = self._covering_union(self._features(support))
        return len(union) + bits

    def blocks(self) -> Matrix:
        return self._matrix

    def ledger(self, blocks: Any = None) -> Ledger:
        tariff = Tariff(np.ones(self.n_features))
        if blocks is None:
            return TariffLedger(self._matrix, tariff, 1 + self.costs)
        given = self._block_matrix(blocks)
        unions, bits = zip(*map(self._covering_union, np.split(given.indices, given.indptr[1:-1])), strict=True)
        return TariffLedger(self._block_matrix(unions), tariff, np.array(bits))

    def code_ledger(self) -> Ledger:
        return TariffLedger(self._matrix, Tariff(np.zeros(self.n_features)), self.costs)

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
        indices or as column names.
    n_features : int, optional
    costs : array, optional
        With labels, in the order in which the labels first appear.
    singletons : bool

    Examples
    --------
    >>> Groups(["a", "b", "a", "b"]).coding_length([0, 2])
    2.0
    """

    def __init__(
        self, groups: Any, n_features: int | None = None, *, costs: Any = None, singletons: bool = False
    ) -> None:
        if not isinstance(groups, Mapping):
            groups = _as_list(groups)
            if not any(map(_is_collection, groups)):
                if n_features not in (None, len(groups)):
                    raise ValueError(f"there are {len(groups)} labels, but n_features is {n_features}")
                groups, n_features = _features_by_label(groups), len(groups)
        super().__init__(groups, costs, n_features=n_features, singletons=singletons)


def _features_by_label(labels: list[Hashable]) -> dict[Hashable, list[int]]:
    groups: dict[Hashable, list[int]] = {}
    for feature, label in enumerate(labels):
        if label is not None and (label == label) is True:  # NaN and pandas' NA are not equal to themselves
            groups.setdefault(label, []).append(feature)
    return groups


def _is_collection(value: Any) -> bool:
    return isinstance(value, Collection) and not isinstance(value, str | bytes)


def _as_list(values: Any) -> list[Any]:
    """Plain Python values, so that labels and names print as they were typed."""
    if not _is_collection(values):
        return [values]
    if isinstance(values, np.ndarray):
        return values.tolist()
    return [value.item() if isinstance(value, np.generic) else value for value in values]
