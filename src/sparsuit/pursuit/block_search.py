"""StructOMP's loop: grow a support block by block, and keep the fit that a rule likes best."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from typing import NamedTuple, Self

import numpy as np

from sparsuit._runtime.progress import count_step
from sparsuit._runtime.types import Array
from sparsuit.pursuit.block_gains import Gain, take_blocks
from sparsuit.pursuit.code_length import PATIENCE_BITS, data_bits
from sparsuit.pursuit.refits import Refit
from sparsuit.pursuit.result import Codes, Stop
from sparsuit.structures.ledger import Ledger

# Correlations below this share of the signal's norm are rounding.
_NOISE = 2e-14
_PRUNING_ROUNDS = 6


class Rule(NamedTuple):
    """When to stop. With nothing set, the fit with the shortest code is kept."""

    budget: float | None = None
    penalty: float | None = None
    n_nonzero: int | None = None
    max_residual: float | None = None

    @property
    def by_code_length(self) -> bool:
        return self.count(None) == len(self)


class Step(NamedTuple):
    codes: Codes
    blocks: tuple[int, ...]
    residual_norm: float
    complexity: float
    cost: float  # what the rule minimises


@dataclass
class BlockSearch:
    refit: Refit
    ledger: Ledger
    gain: Gain
    rule: Rule
    chosen: list[int] = field(default_factory=list)

    def grow(self, quota: int) -> bool:
        """Take the best blocks and refit. False if none can lower the residual."""
        count_step()
        gains = self.gain(self.refit.correlations(), self.ledger)
        budget = np.inf if self.rule.budget is None else self.rule.budget
        blocks, features = take_blocks(
            self.ledger, gains, quota, noise=_NOISE**2 * self.refit.signal_energy, budget=budget
        )
        if blocks:
            self._extend(blocks, features)
        return bool(blocks)

    def add(self, blocks: Sequence[int]) -> Self:
        if blocks:
            self._extend(blocks, [self.ledger.take(block) for block in blocks])
            self.refit.polish()
        return self

    def _extend(self, blocks: Sequence[int], features: list[Array]) -> None:
        self.chosen += blocks
        self.refit.extend(np.concatenate(features))

    def cost(self) -> float:
        refit, complexity = self.refit, self.ledger.complexity
        if self.rule.penalty is not None:
            return refit.energy + self.rule.penalty / refit.scale / refit.scale * complexity
        return complexity + self.data_bits(refit.rank) if self.rule.by_code_length else -len(self.chosen)

    def data_bits(self, rank: int) -> float:
        refit = self.refit
        share = max(refit.energy, refit.exact_energy) / (refit.signal_energy or 1.0)
        return data_bits(share, rank, refit.n_measurements, refit.n_channels)

    def step(self) -> Step:
        features = self.refit.features.astype(np.int32)
        codes = Codes(np.array([len(features)]), features, self.refit.coefficients())
        residual_norm = np.sqrt(self.refit.energy) * self.refit.scale
        return Step(codes, tuple(self.chosen), residual_norm, self.ledger.complexity, self.cost())

    def limit_reached(self) -> Stop | None:
        refit, rule = self.refit, self.rule
        if refit.energy <= refit.exact_energy:
            return Stop.EXACT_FIT
        if rule.max_residual is not None and np.sqrt(refit.energy) * refit.scale <= rule.max_residual:
            return Stop.MAX_RESIDUAL
        if rule.n_nonzero is not None and len(refit.features) >= rule.n_nonzero:
            return Stop.N_NONZERO
        if rule.budget is not None and self.ledger.complexity > rule.budget:
            return Stop.BUDGET
        return Stop.LEAST_SQUARES if refit.rank >= refit.n_measurements else None


class Found(NamedTuple):
    best: Step
    path: list[Step]
    stop: Stop


def run_search(
    make_refit: Callable[[], Refit], empty: Ledger, gain: Gain, rule: Rule, cancelled: Array, *, keep_path: bool
) -> Found:
    """Follow the path. By code length, also prune the best fit and grow it again, while that helps."""

    def start(blocks: Sequence[int] = ()) -> BlockSearch:
        return BlockSearch(make_refit(), empty.copy(), gain, rule).add(blocks)

    search, at_best = start(), None
    found = _follow(search, cancelled, keep_path)
    if rule.by_code_length:
        for _ in range(_PRUNING_ROUNDS):
            kept = _worth_keeping(at_best := start(found.best.blocks), empty.copy())
            if set(kept) == set(found.best.blocks) or cancelled[0]:
                break
            again = _follow(start(kept), cancelled, keep_path=False)
            if again.best.cost >= found.best.cost - 1e-6:
                break
            found, at_best = again, None
        if keep_path and not found.path:
            search = start()
            found = found._replace(path=[search.add([block]).step() for block in found.best.blocks])
    if search.refit.is_rough:
        best = (at_best or start(found.best.blocks)).step()
        found = found._replace(best=best, path=[*found.path[:-1], best] if found.path else [])
    return found


def _follow(search: BlockSearch, cancelled: Array, keep_path: bool) -> Found:
    rule, refit = search.rule, search.refit
    own_stop = Stop.CODE_LENGTH if rule.penalty is None else Stop.PENALTY
    keeps_last = not rule.by_code_length and rule.penalty is None
    path, best = [], search.step()
    while (stop := search.limit_reached()) is None and not cancelled[0]:
        if not search.grow(refit.quota if rule.n_nonzero is None else min(refit.quota, rule.n_nonzero - refit.rank)):
            stop = Stop.LEAST_SQUARES
            break
        if keep_path:
            path.append(search.step())
        if keeps_last:
            continue
        if (cost := search.cost()) < best.cost:
            best = search.step()
        elif rule.by_code_length:
            if cost > best.cost + PATIENCE_BITS and search.ledger.complexity > 2 * best.complexity:
                break
        elif cost - refit.energy > 2 * best.cost:  # the penalty alone is now too much
            break
    best = search.step() if keeps_last else best
    is_last = len(best.blocks) == len(search.chosen)
    return Found(
        best,
        [step for step in path if len(step.blocks) <= len(best.blocks)],
        stop if is_last and stop is not None else own_stop,
    )


def _worth_keeping(search: BlockSearch, ledger: Ledger) -> list[int]:
    """The backward step: choose blocks afresh, by the bits that each fitted feature is now known to save."""
    refit = search.refit
    if not 0 < refit.rank < refit.n_measurements:
        return search.chosen
    freedom = refit.n_channels * (refit.n_measurements - refit.rank)
    saved = np.zeros(len(ledger.covered))
    saved[refit.features] = refit.importance() * freedom / (2 * np.log(2) * max(refit.energy, refit.exact_energy))
    per_feature = (
        max(search.data_bits(refit.rank) - search.data_bits(refit.rank - 1), 0) * refit.rank / len(refit.features)
    )
    # A feature that saves far more than it costs must not pay for useless ones in the same block.
    saved = np.minimum(saved, 2 * per_feature + 2 * np.median(ledger.prices)) - per_feature

    chosen: list[int] = []
    kept, most, total = 0, 0.0, 0.0
    touched, gains = np.flatnonzero(ledger.blocks @ (saved > 0)), np.zeros(len(ledger.prices))
    members = ledger.blocks[touched]  # the others can only lose
    while True:
        gains[touched] = members @ np.where(ledger.covered, 0, saved)
        blocks, features = take_blocks(ledger, gains, len(chosen) // 8, noise=0.0, budget=np.inf, free_first=False)
        if not blocks:
            return chosen[:kept]
        chosen += blocks
        total += saved[np.concatenate(features)].sum()
        if total - ledger.complexity > most:
            kept, most = len(chosen), total - ledger.complexity
