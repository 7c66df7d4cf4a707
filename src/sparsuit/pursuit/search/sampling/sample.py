"""Run the walk, and turn its tally into a posterior."""

import threading
from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from sparsuit._runtime.checks import dense
from sparsuit._runtime.compiler.callback import callback
from sparsuit._runtime.compiler.lanes import padded_zeros
from sparsuit._runtime.progress import count_step
from sparsuit._runtime.sets import Sets
from sparsuit._runtime.types import Array
from sparsuit.pursuit.dictionary import Dictionary, as_matrix, with_given_lengths
from sparsuit.pursuit.search.sampling.chain import Chain, GramRows, make_chain, make_gram_rows
from sparsuit.pursuit.search.sampling.proposals import make_proposals
from sparsuit.pursuit.search.sampling.walk import (
    LEAST_RIDGE,
    MOST_RIDGE,
    REPLICA,
    SUMS,
    Ladder,
    Tally,
    walk,
    weigh_neighbors,
)
from sparsuit.structures.costs import Moves, Pricing
from sparsuit.structures.support import python_costs

# Rounds in which the walk must not find a support with this many bits fewer, before it is recorded.
_BURN_IN, _MUCH_BETTER = 3, 3.0
# The kernel returns to Python, for Ctrl-C and the progress count, after this many rounds.
_ROUNDS_A_CALL = 32
# A warmer replica counts a third of the likelihood's bits. More rungs did no better for their time.
_HEATS = np.array([1, 0.35])
# In a round, each unit is tried about once on each rung. The most rounds are cut to these multiply-adds.
_ROUNDS, _MOST_ROUNDS, _WORK = 10, 50, 1e9
# A support can double, and gain these units. Beyond these columns a step is too slow, and too small a change.
_SPARE_UNITS, _MOST_COLUMNS = 16, 128
# A best support this many times larger than the first needs a longer walk.
_GROWTH = 1.5


class Plan(NamedTuple):
    heats: Array  # descending from 1
    fewest_rounds: int  # that are recorded; and as many again for each unit that is in doubt
    most_rounds: int
    n_steps: int  # in each visit to a rung
    capacity: int  # the most columns in a support


class Samples(NamedTuple):
    """Moments are of the dictionary's coefficients, (n_channels, n_columns)."""

    mean: Array
    variance: Array
    supports: Sets
    chances: Array  # of each unit
    ridge: float  # the last
    noise: float  # its variance
    freedom: float  # the mean trace of the hat matrices
    residual: float  # the mean of the residuals' energies
    bits: float  # the mean code length
    best: Array  # the units of the likeliest support that was seen
    is_full: bool = False  # whether the supports were held back by the capacity


class Neighborhood(NamedTuple):
    """One support's ridge fit, and the supports that differ from it in one unit."""

    columns: Array
    covariance: Array  # of their coefficients, over the noise's variance
    coef: Array  # (n_channels, len(columns))
    outside: Array  # each column's squared distance from their span
    correlations: Array
    savings: Array  # the bits that each unit saves


class Sampler:
    """For one dictionary and structure. Each thread keeps the rows of the Gram matrix that it has needed."""

    def __init__(
        self, dictionary: Dictionary, pricing: Pricing, *, positive: bool = False, as_given: bool = False
    ) -> None:
        """Coefficients share one prior on the unit columns, or `as_given` on the columns as they were."""
        self.dictionary, self._positive = with_given_lengths(dictionary) if as_given else dictionary, positive
        self.lengths = (dictionary.norms / np.where(dictionary.norms > 0, self.dictionary.norms, 1)) ** 2
        self.pricing = pricing._replace(moves=_units_of(pricing.moves))
        self._widest = int(self.pricing.moves.blocks.sizes.max()) * len(dictionary.norms) // dictionary.stride
        self._local = threading.local()

    def can_afford(self, units: Array) -> bool:
        """Whether a walk around a support of this size is worth its time."""
        return len(self.columns_of(units)) <= _MOST_COLUMNS

    def explore(
        self,
        signal: Array,
        units: Array,
        ridge: float,
        cancelled: Array,
        *,
        noise: float = 0.0,
        is_hopeless: Callable[[Samples], bool] = lambda _: False,
    ) -> Samples:
        """`sample`, for as long as the support's size calls for. It starts again if that grows, and has hope."""
        while True:
            plan = self._plan(units, signal.shape)
            samples = self.sample(signal, units, ridge, plan, cancelled, noise=noise)
            n_planes = len(self.dictionary.norms) // self.dictionary.stride
            is_full = n_planes * samples.supports.sizes.max(initial=0) >= plan.capacity < self.pricing.moves.n_features
            has_grown = len(samples.best) > _GROWTH * (len(units) + 1)
            if cancelled[0] or not has_grown or not self.can_afford(samples.best) or is_hopeless(samples):
                return samples._replace(is_full=bool(is_full))
            units, ridge = samples.best, samples.ridge

    def _plan(self, units: Array, shape: tuple[int, ...]) -> Plan:
        n_columns, size = len(self.dictionary.norms), len(self.columns_of(units))
        n_steps = len(units) + 8  # a visit starts with a refit, which costs a step for each unit
        work = (size + shape[0] + 8) * (n_columns + shape[1]) * n_steps * len(_HEATS)
        most = int(np.clip(_WORK / work, _ROUNDS, _MOST_ROUNDS))
        capacity = min(2 * size + _SPARE_UNITS * self._widest, max(_MOST_COLUMNS + _MOST_COLUMNS // 4, size), n_columns)
        return Plan(_HEATS, _ROUNDS, most, n_steps, capacity)

    def sample(
        self, signal: Array, units: Array, ridge: float, plan: Plan, cancelled: Array, *, noise: float = 0.0
    ) -> Samples:
        """Walk from these units and this ridge.

        `signal` is (n_channels, n_measurements). A `noise` variance of 0 is unknown.
        """
        chain, ridge = self._chain(signal, units, plan.capacity, noise), min(max(ridge, LEAST_RIDGE), MOST_RIDGE)
        proposals = make_proposals(self.dictionary.stride, len(chain.units))
        n_rungs = len(plan.heats)
        replicas, their_units = np.zeros(n_rungs, REPLICA), np.zeros((n_rungs, len(chain.units)), np.int32)
        replicas[:], their_units[:, : len(units)] = (len(units), ridge, np.nan), units
        thinning = min(1 + len(units) // 4, plan.n_steps)
        ladder = Ladder(plan.heats, np.arange(n_rungs), replicas, their_units, plan.n_steps, thinning)
        most = (plan.most_rounds + _ROUNDS_A_CALL) * np.count_nonzero(plan.heats == 1) * (plan.n_steps // thinning)
        means, squares = np.zeros((2, *chain.correlations.shape))
        features, sums = np.empty(most * plan.capacity, np.int32), np.zeros(1, SUMS)[0]
        tally = Tally(
            means, squares, np.zeros(len(chain.units)), np.empty(most, np.int64), features, chain.units.copy(), sums
        )
        sums["fewest_bits"], rng = np.inf, np.random.default_rng(0)

        with callback(python_costs(self.pricing, chain.support), cancelled) as address:
            chain.support.state["callback"] = address

            def run(n_rounds: int, records: bool) -> None:
                count_step()
                uniforms = rng.random(n_rounds * n_rungs * (3 * plan.n_steps + 5))
                walk(chain, proposals, ladder, tally, uniforms, n_rounds, records)

            # The walk has forgotten its start once it no longer finds much better supports.
            for _ in range(0, plan.most_rounds, _BURN_IN):
                fewest_bits = sums["fewest_bits"]
                run(_BURN_IN, False)
                if sums["fewest_bits"] > fewest_bits - _MUCH_BETTER or cancelled[0]:
                    break
            done, wanted = 0, plan.fewest_rounds
            while done < min(wanted, plan.most_rounds) and not cancelled[0]:
                n_rounds = min(wanted - done, _ROUNDS_A_CALL)
                run(n_rounds, True)
                chances = tally.counts / sums["n_samples"]
                done, wanted = done + n_rounds, int(plan.fewest_rounds * (1 + np.minimum(chances, 1 - chances).sum()))
        count = max(int(sums["n_samples"]), 1)
        return Samples(
            means / count,
            np.maximum(squares / count - (means / count) ** 2, 0),
            Sets.with_sizes(tally.sizes[: sums["n_samples"]], features[: sums["n_entries"]]),
            tally.counts / count,
            float(replicas["ridge"][ladder.at_rung[0]]),
            float(sums["noise"]) / count,
            float(sums["freedom"]) / count,
            float(sums["residual"]) / count,
            float(sums["bits"]) / count,
            tally.best[: sums["n_best"]],
        )

    def neighborhood(
        self, signal: Array, units: Array, ridge: float, cancelled: Array, *, noise: float = 0.0
    ) -> Neighborhood:
        chain = self._chain(signal, units, len(self.columns_of(units)) + min(self._widest, signal.shape[1]), noise)
        savings, fit = np.empty(len(chain.units)), chain.fit
        with callback(python_costs(self.pricing, chain.support), cancelled) as address:
            chain.support.state["callback"] = address
            proposals = make_proposals(self.dictionary.stride, len(chain.units))
            weigh_neighbors(chain, proposals, units.astype(np.int32), min(ridge, MOST_RIDGE), savings)
        size = fit.state["size"]
        basis = fit.basis[:size, :size]
        return Neighborhood(
            fit.support[:size], basis.T @ basis, fit.coef[:, :size], chain.outside, chain.correlations, savings
        )

    def columns_of(self, units: Array) -> Array:
        features = np.unique(self.pricing.moves.blocks.take(units).members)
        return (features + np.arange(0, len(self.dictionary.norms), self.dictionary.stride)[:, None]).ravel()

    def _chain(self, signal: Array, units: Array, capacity: int, noise: float) -> Chain:
        matrix, columns = as_matrix(self.dictionary), self.columns_of(units)
        padded = padded_zeros(signal.shape)
        padded[:, : signal.shape[1]] = signal
        gram = self._gram_rows(capacity, columns)
        chain = make_chain(self.dictionary, self.lengths, self.pricing.moves, gram, padded, capacity)
        chain.first_products[:] = (matrix @ padded.T).T
        energy, state = float(np.vdot(signal, signal)), chain.state
        state["n_measurements"], state["signal_energy"] = signal.shape[1], energy
        state["noise"], state["positive"] = noise, self._positive
        return chain

    def _gram_rows(self, capacity: int, columns: Array) -> GramRows:
        """This thread's, holding at least the rows of these columns."""
        n_columns, gram = len(self.dictionary.norms), getattr(self._local, "gram", None)
        if gram is None or len(gram.rows) < min(2 * capacity, n_columns):
            gram = self._local.gram = make_gram_rows(n_columns, capacity)
        missing = columns[gram.slot_of[columns] < 0]
        if len(missing):
            slots = np.flatnonzero(gram.column_in < 0)[: len(missing)]
            if len(slots) < len(missing):
                gram.slot_of[:], gram.column_in[:] = -1, -1
                missing, slots = columns, np.arange(len(columns))
            matrix = as_matrix(self.dictionary)
            gram.rows[slots] = dense(matrix[missing] @ matrix.T)
            gram.slot_of[missing], gram.column_in[slots] = slots, missing
        return gram


def _units_of(moves: Moves) -> Moves:
    """The moves of one unit each. A feature in no block, such as a wavelet's padding, has an empty one."""
    if not moves.drops_features:
        return moves
    is_usable = moves.holders.sizes > 0
    units = Sets.with_sizes(is_usable, np.flatnonzero(is_usable))
    return moves._replace(blocks=units, holders=units)
