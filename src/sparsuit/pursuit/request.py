"""What a pursuit is asked for, in numbers that a kernel can read."""

from typing import NamedTuple

import numpy as np

#: Which fit is kept: the last, the one with the shortest code, or the least squared residual plus a penalty.
LAST, SHORTEST_CODE, LEAST_PENALISED = 0, 1, 2
UNLIMITED = 2**62


class Request(NamedTuple):
    n_atoms: int  # in the dictionary
    precision: float  # the machine epsilon of the user's data
    keeps: int = SHORTEST_CODE
    n_nonzero: int = UNLIMITED
    n_units: int = UNLIMITED  # in a support
    budget: float = np.inf  # of complexity
    penalty: float = 0.0  # for each unit of complexity
    ols: bool = False  # score an atom by how much it would lower the residual
    projected: bool = False  # score a block by the residual's projection on it
    trades: bool = False  # swap blocks of the last fit, where those are its units
    positive: bool = False
    ridge: float = 0.0
    keep_path: bool = False

    @property
    def by_code_length(self) -> bool:
        return self.keeps == SHORTEST_CODE

    def most_atoms(self, n_measurements: int) -> int:
        rank = self.n_atoms if self.ridge else min(n_measurements, self.n_atoms)
        return min(self.n_nonzero, rank)
