"""StructOMP (Huang, Zhang and Metaxas, 2011)."""

from collections.abc import Callable, Hashable
from dataclasses import dataclass
from typing import Any, Literal, NamedTuple

import numpy as np

from sparsuit._runtime.blocks import join_parts, run_stepwise
from sparsuit._runtime.checks import check_amount, check_choice
from sparsuit._runtime.types import Array
from sparsuit.pursuit.block_gains import Gain, ProjectedGain, cheap_gains
from sparsuit.pursuit.block_search import Rule, Step, run_search
from sparsuit.pursuit.problem import Problem
from sparsuit.pursuit.refits import refit_maker
from sparsuit.pursuit.result import Codes, Outcome, Paths, SparseFit
from sparsuit.structures.base import Structure, check_structure
from sparsuit.structures.blocks import Blocks
from sparsuit.structures.ledger import Ledger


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
    real: bool = False,
    column_norms: Any = None,
    path: bool = False,
    n_jobs: int | None = None,
    progress: bool = True,
) -> StructuredFit:
    """Fit each signal by adding the blocks of features that explain the most for their complexity.

    Parameters
    ----------
    A : array, sparse array or operator, (n_measurements, n_features)
    y : array, (n_measurements,) or (n_measurements, n_signals)
    structure : Structure
    budget : float, optional
        Stop once the complexity passes this. As in the paper, the block that passes it is kept.
    penalty : float, optional
        Keep the fit on the path with the least squared residual plus `penalty` times its complexity.
        With neither rule, keep the one that describes the signal in the fewest bits, pruned by backward steps.
    gain : "cheap" or "projected"
        Score a block by its squared correlations with the residual, or by the residual's
        projection on it, which is better when a block's columns are correlated.
    blocks : list of lists, optional
        The features that may be added together, in place of `structure.blocks()`.
    shared_support, real, column_norms, path, n_jobs, progress
        As for `omp`. A step of the path is one block.

    Examples
    --------
    >>> from sparsuit import Groups
    >>> fit = struct_omp(np.eye(3), [2, 1, 0], Groups({"a": [0, 1], "b": [1, 2]}), budget=10)
    >>> fit.coef, fit.groups
    (array([2., 1., 0.]), ['a'])
    """
    problem = Problem(A, y, shared_support=shared_support, real=real, column_norms=column_norms)
    check_choice("gain", gain, ("cheap", "projected"))
    if gain == "projected" and problem.has_operators:
        raise ValueError('gain="projected" needs the columns of A, which an operator does not give')
    rule = Rule(
        None if budget is None else check_amount("budget", budget),
        None if penalty is None else check_amount("penalty", penalty),
    )
    structure = check_structure(structure, problem.n_atoms)
    ledger, names = (
        structure.ledger(blocks),
        structure.names if isinstance(structure, Blocks) and blocks is None else None,
    )
    search = task_searcher(problem, ledger, lambda _: rule, projected=gain == "projected", keep_path=path)
    outcome, steps = search_all(problem, search, n_jobs=n_jobs, progress=progress)
    choices = [
        Choice(
            [ledger.members(block).astype(np.intp) for block in step.blocks],
            [names[block] for block in step.blocks if names[block] is not None] if names else [],
            step.complexity,
        )
        for step in steps
    ]
    return StructuredFit(
        *problem.restore(outcome), problem.n_atoms, problem.is_single, choices * problem.signals_per_task
    )


Searcher = Callable[[slice, Array], tuple[Outcome, Step]]


def task_searcher(
    problem: Problem,
    ledger: Ledger,
    rule_for: Callable[[int], Rule],
    *,
    projected: bool = False,
    keep_path: bool = False,
) -> Searcher:
    """A function that searches one task, on its own copy of the empty ledger."""
    problem.check_signals()
    dictionary = None if problem.has_operators else problem.dictionary()
    make_refit = refit_maker(problem, dictionary)

    def search(task: slice, cancelled: Array) -> tuple[Outcome, Step]:
        gain: Gain = ProjectedGain(dictionary, ledger, problem.precision) if projected and dictionary else cheap_gains
        best, path, stop = run_search(
            lambda: make_refit(task), ledger, gain, rule_for(task.start), cancelled, keep_path=keep_path
        )
        steps = Codes(*join_parts(step.codes for step in [*path, best])).take(np.arange(len(path)))
        paths = Paths(np.array([len(path)]), steps) if keep_path else None
        return Outcome(best.codes, paths, np.array([best.residual_norm]), np.array([stop])), best

    return search


def search_all(problem: Problem, search: Searcher, *, n_jobs: int | None, progress: bool) -> tuple[Outcome, list[Step]]:
    problem.require_signal()
    results = run_stepwise(search, problem.n_tasks, n_jobs=n_jobs, progress=progress)
    return Outcome.join([outcome for outcome, _ in results]), [best for _, best in results]
