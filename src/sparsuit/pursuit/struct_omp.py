"""StructOMP (Huang, Zhang and Metaxas, 2011)."""

from collections.abc import Hashable
from dataclasses import dataclass
from functools import cached_property
from typing import Any, Literal, NamedTuple

import numpy as np

from sparsuit._runtime.checks import check_amount, check_choice, check_count
from sparsuit._runtime.distributed import is_dask
from sparsuit._runtime.hardware import Hardware
from sparsuit._runtime.sets import Sets
from sparsuit._runtime.types import Array
from sparsuit.pursuit.problem import Problem
from sparsuit.pursuit.request import LAST, LEAST_PENALISED, SHORTEST_CODE, UNLIMITED, Request
from sparsuit.pursuit.result import SparseFit
from sparsuit.pursuit.search.found import Found
from sparsuit.pursuit.search.run import search_all
from sparsuit.pursuit.search.state import start_of
from sparsuit.structures.base import Structure, check_structure
from sparsuit.structures.blocks import Blocks


class Choice(NamedTuple):
    """How one support was made."""

    blocks: list[Array]
    names: list[Hashable]
    complexity: float


class Origins(NamedTuple):
    """What each task's `Choice` is made from, if it is asked for. Making it would take longer than the search."""

    found: Found
    blocks: Sets
    names: list[Hashable] | None

    def choices(self) -> list[Choice]:
        """A block loses the features that backward steps have dropped."""
        codes, choices = self.found.outcome.codes, []
        supports, origins = (np.split(each, np.cumsum(codes.sizes)[:-1]) for each in (codes.atoms, self.found.blocks))
        for support, own, complexity in zip(
            supports, origins, self.found.summaries["complexity"].tolist(), strict=True
        ):
            order = list(dict.fromkeys(own.tolist()))
            blocks = [np.intersect1d(self.blocks.at(block), support).astype(np.intp) for block in order]
            names = [self.names[block] for block in order if self.names[block] is not None] if self.names else []
            choices.append(Choice(blocks, names, complexity))
        return choices


@dataclass(frozen=True, repr=False, eq=False)
class StructuredFit(SparseFit):
    """A `SparseFit` that also says which blocks were chosen. Its `support` is their union."""

    _origins: Origins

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

    @cached_property
    def _choices(self) -> list[Choice]:
        choices = self._origins.choices()
        return choices * (len(self._stop) // len(choices))

    def __getstate__(self) -> dict[str, Any]:
        """The chosen blocks, and not all of the structure's."""
        state = super().__getstate__() | {"_choices": self._choices}
        state.pop("_origins", None)
        return state


def struct_omp(
    A: Any,
    y: Any,
    structure: Structure,
    *,
    n_nonzero: int | None = None,
    budget: float | None = None,
    penalty: float | None = None,
    gain: Literal["cheap", "projected"] = "cheap",
    blocks: Any = None,
    shared_support: bool = False,
    real: bool = False,
    column_norms: Any = None,
    path: bool = False,
    n_jobs: int | None = None,
    client: Any = None,
    progress: bool = True,
) -> StructuredFit:
    """Fit each signal by adding the blocks of features that explain the most for their complexity.

    Parameters
    ----------
    A : array, sparse array or operator, (n_measurements, n_features)
        The measurement matrix or dictionary, real or complex, in any units.
    y : array, (n_measurements,) or (n_measurements, n_signals)
        The signals, one in each column.
    structure : Structure
        It says what each support costs, and which blocks may be added.
    n_nonzero : int, optional
        Stop once the support has this many features. The block that reaches them is kept whole.
    budget : float, optional
        Stop once the complexity passes this. As in the paper, the block that passes it is kept.
    penalty : float, optional
        Keep the fit on the path with the least squared residual plus `penalty` times its complexity.
        With no rule, keep the one that describes the signal in the fewest bits, after drops and swaps.
    gain : "cheap" or "projected"
        Score a block by its squared correlations with the residual, or by the residual's
        projection on it, which is better when a block's columns are correlated.
    blocks : list of lists, optional
        The features that may be added together, in place of `structure.blocks()`.
    shared_support, real, column_norms, path, n_jobs, client, progress
        As for `omp`. A step of the path is one block.

    Returns
    -------
    StructuredFit
        The coefficients in the caller's units, and the blocks that were chosen.

    See Also
    --------
    recover : It needs fewer measurements, and says how sure it is.
    omp : For single atoms.

    References
    ----------
    Huang, Zhang and Metaxas, *Learning with Structured Sparsity*, JMLR 12 (2011), 3371-3412.

    Examples
    --------
    >>> from sparsuit import Groups
    >>> fit = struct_omp(np.eye(3), [2, 1, 0], Groups({"a": [0, 1], "b": [1, 2]}), budget=10)
    >>> fit.coef, fit.groups
    (array([2., 1., 0.]), ['a'])
    """
    problem = Problem(A, y, shared_support=shared_support, real=real, column_norms=column_norms, in_place=is_dask(y))
    hardware = Hardware.of(n_jobs, client, None, progress, home=None)
    check_choice("gain", gain, ("cheap", "projected"))
    if problem.has_operators and (gain == "projected" or client is not None):
        raise ValueError('gain="projected" and client need the columns of A, which a large operator does not give')
    request = Request(
        problem.n_atoms,
        problem.precision,
        LEAST_PENALISED if penalty is not None else SHORTEST_CODE if budget is None and n_nonzero is None else LAST,
        UNLIMITED if n_nonzero is None else min(check_count("n_nonzero", n_nonzero), UNLIMITED),
        budget=np.inf if budget is None else check_amount("budget", budget),
        penalty=0.0 if penalty is None else check_amount("penalty", penalty),
        projected=gain == "projected",
        keep_path=bool(path),
    )
    structure = check_structure(structure, problem.n_atoms)
    start = start_of(structure, blocks)
    found = search_all(problem, request, start, np.zeros(problem.n_tasks), hardware)
    names = structure.names if isinstance(structure, Blocks) and blocks is None else None
    origins = Origins(found, start.pricing.moves.blocks, names)
    return StructuredFit(*problem.restore(found.outcome), problem.n_atoms, problem.is_single, origins)
