"""Code samples, one a row, by atoms, one a row."""

from typing import Any, Literal, NamedTuple

import numpy as np

from sparsuit._runtime.hardware import Hardware
from sparsuit._runtime.types import Matrix
from sparsuit.pursuit.omp import omp
from sparsuit.pursuit.result import SparseFit
from sparsuit.pursuit.struct_omp import struct_omp


class Coding(NamedTuple):
    """With neither `n_nonzero` nor `max_residual`, each sample gets the code that describes it in the fewest bits."""

    n_nonzero: int | None = None
    positive: bool = False
    structure: Any = None
    max_residual: float | None = None
    rule: Literal["omp", "ols"] = "omp"

    def fit(self, samples: Matrix, atoms: Matrix, hardware: Hardware) -> SparseFit:
        """NaN in a NumPy array marks a missing entry."""
        is_holed = isinstance(samples, np.ndarray) and bool(np.isnan(samples.min(initial=0)))
        observed = ~np.isnan(samples.T) if is_holed else None
        if self.structure is None:
            options: dict[str, Any] = {"max_residual": self.max_residual, "rule": self.rule, "positive": self.positive}
            return omp(atoms.T, samples.T, self.n_nonzero, observed=observed, **options, **hardware._asdict())
        if is_holed or self.positive or self.max_residual is not None or hardware.device:
            raise ValueError("a structure cannot be combined with missing entries, positive, max_residual or a device")
        return struct_omp(
            atoms.T,
            samples.T,
            self.structure,
            n_nonzero=self.n_nonzero,
            gain="projected" if self.rule == "ols" else "cheap",
            n_jobs=hardware.n_jobs,
            client=hardware.client,
            progress=hardware.progress,
        )
