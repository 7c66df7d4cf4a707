"""What a pursuit is asked for."""

from dataclasses import dataclass

import numpy as np


@dataclass(frozen=True)
class Settings:
    n_atoms: int
    n_nonzero: int | None
    by_code_length: bool = False
    ols: bool = False
    positive: bool = False
    ridge: float = 0.0
    precision: float = float(np.finfo(np.float64).eps)
    keep_path: bool = False
    coef_type: type = np.float64

    def most_atoms(self, n_measurements: int) -> int:
        rank = self.n_atoms if self.ridge else min(n_measurements, self.n_atoms)
        return min(self.n_nonzero or rank, rank)


def exact_share(precision: float) -> float:
    """The share of a signal's energy that rounding alone can leave, in data of this precision."""
    return max(4 * precision, 2e-14) ** 2
