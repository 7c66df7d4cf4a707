"""StructOMP (Huang, Zhang and Metaxas, 2011)."""

from collections.abc import Hashable
from dataclasses import dataclass
from typing import Any, Literal, NamedTuple

import numpy as np

from sparsuit._runtime.blocks import run_blocks
from sparsuit._runtime.checks import check_amount, check_choice
from sparsuit._runtime.types import Array
from sparsuit.pursuit.block_search import BlockSearch, Snapshot
from sparsuit.pursuit.code_length import PATIENCE_BITS, data_bits
from sparsuit.pursuit.engine import Outcome, exact_share
from sparsuit.pursuit.problem import Problem
from sparsuit.pursuit.result import Codes, Paths, SparseFit, Stop
from sparsuit.structures.base import Structure, check_structure
from sparsuit.structures.blocks import Blocks


@dataclass(frozen=True, repr=False, eq=False)
class StructuredFit(SparseFit):
    """A `SparseFit` that also says which blocks were chosen. Its `support` is their union."""

    _choices: list["Choice"]

    @property
    def blocks(self) -> Any:
        """For each signal, the features of each block, in the order chosen."""
        return self._for_caller([choice.blocks for choice in self._choices])

    @property
    def groups(self) -> Any:
        """For each signal, the names of the chosen `Groups` or `Blocks`, in the order chosen."""
        return self._for_caller([choice.names for choice in self._choices])

    @property
    def complexity(self) -> Any:
        """What each signal's support was charged, in the unit of `budget`."""
        return self._for_caller(np.array([choice.complexity for choice in self._choices]))


class Choice(NamedTuple):
    blocks: list[Array]
    names: list[Hashable]
    complexity: float


def struct_omp(
    A: Any,
    y: Any,
    structure: Structure,
    *,
    budget: float | None = None,
    penalty: float | None = None,
    gain: Literal["cheap", "projected"] = "cheap",
    blocks: Any = None,
    shared_support: bool = False,
    path: bool = False,
    n_jobs: int | None = None,
    progress: bool = True,
) -> StructuredFit:
    """Fit each signal by adding the blocks of features that explain the most for their complexity.

    Parameters
    ----------
    A : array or sparse array, (n_measurements, n_features)
    y : array, (n_measurements,) or (n_measurements, n_signals)
    structure : Structure
    budget : float, optional
        Stop once the complexity passes this. As in the paper, the block that passes it is kept.
    penalty : float, optional
        Keep the fit on the path with the least squared residual plus `penalty` times its complexity.
        With neither rule, keep the one that describes the signal in the fewest bits.
    gain : "cheap" or "projected"
        Score a block by its squared correlations with the residual, or by the residual's
        projection on it, which is better when a block's columns are correlated.
    blocks : list of lists, optional
        The features that may be added together, in place of `structure.blocks()`.
    shared_support, path, n_jobs, progress
        As for `omp`. A step of the path is one block.

    Examples
    --------
    >>> from sparsuit import Groups
    >>> fit = struct_omp(np.eye(3), [2, 1, 0], Groups({"a": [0, 1], "b": [1, 2]}), budget=10)
    >>> fit.coef, fit.groups
    (array([2., 1., 0.]), ['a'])
    """
    problem = Problem(A, y, shared_support=shared_support)
    check_choice("gain", gain, ("cheap", "projected"))
    rule = StoppingRule(
        None if budget is None else check_amount("budget", budget),
        None if penalty is None else check_amount("penalty", penalty),
    )
    structure = check_structure(structure, problem.n_atoms)
    problem.check_signals()
    dictionary, empty = problem.dictionary(), structure.ledger(blocks)
    names = structure.names if isinstance(structure, Blocks) and blocks is None else None

    def work(task: slice, cancelled: Array) -> tuple[Outcome, Choice]:
        signal = problem.signals(task)[0][0]
        search = BlockSearch(
            dictionary, signal, empty.copy(), projected=gain == "projected", precision=problem.precision
        )
        steps, best, stop = _follow_path(search, rule, signal.shape, cancelled, keep_path=path)
        chosen = search.chosen[: best.n_blocks]
        paths = Paths(
            np.array([len(steps)]),
            Codes.join([search.codes(step) for step in [*steps, best]]).take(np.arange(len(steps))),
        )
        residual_norm = np.array([np.sqrt(best.energy) * search.scale])
        return Outcome(search.codes(best), paths if path else None, residual_norm, np.array([stop])), Choice(
            [empty.members(block).astype(np.intp) for block in chosen],
            [names[block] for block in chosen if names[block] is not None] if names else [],
            best.complexity,
        )

    if problem.n_tasks == 0:
        raise ValueError(f"y must have a signal, but its shape is {problem.y.shape}")
    # Each step returns to Python, so one signal answers Ctrl-C without a thread of its own.
    seconds = 0.0 if problem.n_tasks == 1 else np.inf
    outcomes, choices = zip(
        *run_blocks(work, problem.n_tasks, 1, n_jobs=n_jobs, progress=progress, seconds_each=seconds),
        strict=True,
    )
    return StructuredFit(
        *problem.result_fields(*Outcome.join(list(outcomes))), list(choices) * problem.signals_per_task
    )


class StoppingRule(NamedTuple):
    budget: float | None
    penalty: float | None


def _follow_path(
    search: BlockSearch, rule: StoppingRule, shape: tuple[int, ...], cancelled: Array, *, keep_path: bool
) -> tuple[list[Snapshot], Snapshot, Stop]:
    """Add blocks until the rule is met. Returns the path up to the fit to keep, that fit, and why."""
    n_channels, n_measurements = shape
    exact = exact_share(search.precision) * search.signal_energy
    price = None if rule.penalty is None else rule.penalty / search.scale / search.scale
    steps, best = [], search.snapshot()
    least = 0.0 if price is None else search.energy
    own_stop = Stop.CODE_LENGTH if price is None else Stop.PENALTY
    while not cancelled[0]:
        if search.energy <= exact:
            stop = Stop.EXACT_FIT
            break
        if rule.budget is not None and search.ledger.complexity > rule.budget:
            stop = Stop.BUDGET
            break
        if (block := search.next_block()) is None:
            stop = Stop.LEAST_SQUARES
            break
        search.add(block)
        complexity = search.ledger.complexity
        if keep_path:
            steps.append(search.snapshot())
        if price is not None:
            cost, is_hopeless = search.energy + price * complexity, price * complexity > 2 * least
        elif rule.budget is None:
            share = max(search.energy, exact) / search.signal_energy
            cost = complexity + data_bits(share, search.rank, n_measurements, n_channels)
            is_hopeless = cost > least + PATIENCE_BITS and complexity > 2 * best.complexity
        else:
            cost, is_hopeless = -len(search.chosen), False
        if cost < least:
            least, best = cost, search.snapshot()
        if is_hopeless:
            stop = own_stop
            break
    else:
        stop = own_stop
    if best.n_blocks < len(search.chosen):
        stop = own_stop
    return steps[: best.n_blocks], best, stop
