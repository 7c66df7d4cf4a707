"""StructOMP's forward path on a pool, by the one search, with the sampler's regression as its judge."""

from typing import NamedTuple

import numpy as np

from sparsuit._runtime.chunks import run_chunks
from sparsuit._runtime.sets import Sets
from sparsuit._runtime.types import Array
from sparsuit.pursuit.request import LAST, Request
from sparsuit.pursuit.search.judged import Judge, Step, judged_start, search_judged
from sparsuit.selection.gibbs.sweeps import weigh_columns
from sparsuit.selection.naming import Choice
from sparsuit.selection.walk import Walk
from sparsuit.structures.base import Structure

_DOUBLE = float(np.finfo(np.float64).eps)
# A fit that leaves this share of the energy is exact, and rounding alone would choose its next block.
_EXACT = 1e-8
# Cheap scores are for a prior variance at which a feature's volume is the one bit that the search charges for it.
_VARIANCE = 3.0


class Stage(NamedTuple):
    features: Array
    columns: Array
    coef: Array  # in the user's units, (len(columns), n_outputs)


class Path:
    """Holds the pool's Gram matrix, and not the data."""

    def __init__(self, walk: Walk, structure: Structure, variance: float) -> None:
        walk.move_to(Choice(variance=variance))
        self._structure, self._judge = structure, _PoolJudge(walk)

    def search(self, n_blocks: int | None, *, trades: bool) -> tuple[Step, list[Step]]:
        """To that many blocks, or past the shortest code. Returns the best, and each step from the empty model."""
        request = Request(self._structure.n_features, _DOUBLE)
        if n_blocks is not None:
            request = request._replace(keeps=LAST, n_units=n_blocks, trades=trades)
        start = judged_start(self._structure, by_blocks=n_blocks is not None)
        return run_chunks(lambda _, stop: search_judged(self._judge, request, start, stop), 1, 1, n_jobs=1)[0]

    def steps(self, n_blocks: int | None) -> list[Step]:
        return self.search(n_blocks, trades=False)[1]


class _PoolJudge(Judge):
    fit: Stage

    def __init__(self, walk: Walk) -> None:
        self._chain, self._places, self._columns = walk.chain, walk.places, walk.columns
        self._unmixing, self._owners = walk.model.unmixing, walk.model.design.owners[walk.columns]
        self._scales = walk.model.design.scales
        self._is_outside = (walk.places < 0) & (walk.model.design.columns_of.sizes > 0)
        self._is_member = np.zeros(len(walk.chain.columns.members), bool)
        self.n_values = max(round(walk.model.n_values * len(self._unmixing)), 1)
        self._empty_bits = self._weigh([])[0]

    def saved_bits(self, features: Array) -> float:
        self._is_member[:] = False
        self._is_member[self._columns_of(features)] = True
        bits, regression = self._weigh([])[0], self._chain.fit
        size = regression.state["size"]
        columns, coef = self._columns[regression.members[:size]], regression.coef[:, :size].T @ self._unmixing
        self.fit = Stage(features, columns, coef / self._scales[columns, None])
        return self._empty_bits - bits

    def promise(self) -> Array:
        """By the score test: a coefficient with prior variance g saves `g / (1 + g) * chi^2 - ln(1 + g)` half-nats."""
        regression, count = self._chain.fit, len(self._is_member)
        state, n_channels = regression.state, len(regression.coef)
        if state["energy"] < _EXACT * regression.levels.energies[0]:
            return np.zeros(len(self._places))
        noise = state["energy"] / self.n_values
        squares = np.sum(regression.correlations[:, :count] ** 2, axis=0) / (noise * regression.levels.information[0])
        bits = _VARIANCE / (1 + _VARIANCE) * squares / (2 * np.log(2))
        return np.bincount(
            self._owners[:count], np.maximum(bits - (n_channels - 1), bits / n_channels**2), len(self._places)
        )

    def gains(self, blocks: list[Array]) -> Array:
        return np.where([self._is_outside[block].any() for block in blocks], -np.inf, -self._weigh(blocks)[1])

    def losses(self, blocks: list[Array]) -> Array:
        return self._weigh(blocks)[1]

    def _weigh(self, blocks: list[Array]) -> tuple[float, Array]:
        sets, changes = Sets.listed(list(map(self._columns_of, blocks))), np.empty(len(blocks))
        return weigh_columns(self._chain, self._is_member, sets, changes), changes

    def _columns_of(self, features: Array) -> Array:
        places = self._places[features]
        return self._chain.columns.take(places[places >= 0]).members
