"""What every candidate gives, and the one score that they compete on."""

from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np

from sparsuit._runtime.sets import Sets
from sparsuit._runtime.types import Array

#: A lead of this many bits is beyond the luck of choosing among a dozen candidates, some of which have learned a dozen
#: numbers from the same measurements. The slight one only breaks ties.
CLEAR_BITS, SLIGHT_BITS = 8.0, 1.0
# An estimate that meets every measurement still errs on those left out, as if about this many were spare.
_LEAST_SPARE = 4
#: A relative squared error in prediction that is not worth improving.
SOLVED = 1e-12


class Estimate(NamedTuple):
    """One signal a row, in the units of a `Task`."""

    coef: Array
    std: Array
    probability: Array  # (n_features,)
    noise: Array  # each signal's, as a deviation
    optimism: Array  # how far each signal's mean squared residual is below that of measurements left out
    spare: float  # measurements, less the degrees of freedom that were fitted to each signal
    method: str
    bits: float = np.inf  # the code length, where the method knows it
    as_given: bool = False  # whether its prior is on the columns as they were given, and not of unit norm
    is_conclusive: bool = False  # whether other candidates are not worth trying
    head_start: float = SLIGHT_BITS  # by which a later candidate must predict better
    has_settled: bool = True
    supports: Sets | None = None  # drawn from the posterior
    validate: Callable[[Scored], Array] | None = None  # from its score, the errors that a dearer test leaves it
    details: Any = None  # what the method needs to go on from here


class Scored(NamedTuple):
    estimate: Estimate
    errors: Array  # each signal's mean squared error on measurements left out, over their mean square

    @property
    def error(self) -> float:
        """The geometric mean, so that each signal counts whatever its units."""
        return float(np.exp(np.mean(np.log(self.errors + 1e-300))))


def optimism_of(mean_squared_residual: Array, spare: float, n_measurements: int) -> Array:
    """By generalised cross-validation: leaving a measurement out divides its residual by `spare / n_measurements`."""
    return mean_squared_residual * ((n_measurements / spare) ** 2 - 1)


def lead(challenger: Scored, holder: Scored) -> float:
    """By how many bits it predicts better: `n / 2 * log2(ratio of errors)`, on the n spare measurements."""
    n_values = len(holder.errors) * max(challenger.estimate.spare, _LEAST_SPARE)
    return float(0.5 * n_values * np.log2(holder.error / challenger.error))
