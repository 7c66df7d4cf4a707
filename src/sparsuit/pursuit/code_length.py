"""The stopping rule with nothing to tune: keep the fit that describes the signal in fewest bits."""

import math

from sparsuit._runtime.jit import kernel

# A search gives up when it is this far behind its best, in bits, and twice as large.
PATIENCE_BITS = 64.0


@kernel
def data_bits(residual_share: float, n_columns: int, n_measurements: int, n_channels: int) -> float:
    """Bits for a signal given a support, beyond those that it takes with none.

    The code is Gaussian, with one variance inside the support's span and a smaller one outside.
    `residual_share` is the part of the signal's energy that lies outside.
    """
    outside = n_measurements - n_columns
    if n_columns == 0 or outside <= 0:
        return 0.0
    noise = max(residual_share, 1e-32) * n_measurements / outside
    signal = (1 - residual_share) * n_measurements / n_columns
    ratio_bits = 0.5 * math.log2(n_measurements)
    if signal <= noise:
        return ratio_bits
    return 0.5 * n_channels * (outside * math.log2(noise) + n_columns * math.log2(signal)) + ratio_bits


@kernel
def subset_bits(size: int, n_atoms: int) -> float:
    """Bits to say how many atoms there are, and which."""
    choices = math.lgamma(n_atoms + 1) - math.lgamma(size + 1) - math.lgamma(n_atoms - size + 1)
    return choices / math.log(2) + 2 * math.log2(size + 1)
