"""Signals whose supports have structure."""

from typing import Any

import numpy as np

from sparsuit._runtime.types import Array
from sparsuit.structures.base import Structure
from sparsuit.structures.growth import Growth

# Of a price, which is held in single precision.
_ROUNDING = 1e-4


def strongly_sparse_line(
    n_features: int = 512, n_nonzero: int = 64, n_runs: int = 4, *, random_state: Any = 0
) -> Array:
    """Random signs in runs that never touch: the StructOMP paper's first experiment.

    Parameters
    ----------
    n_features : int
        The signal's length.
    n_nonzero : int
        How many entries are not zero.
    n_runs : int
        How many runs they form.
    random_state : int or numpy.random.Generator
        The seed. The same one gives the same result.

    Returns
    -------
    array (n_features,)
        Its entries are -1, 0 and 1.
    """
    if not 1 <= n_runs <= n_nonzero <= n_features - 2 * n_runs:
        raise ValueError(f"{n_runs} separate runs with {n_nonzero} nonzeros do not fit in {n_features} features")
    rng = np.random.default_rng(random_state)
    shares = 1 + np.abs(rng.standard_normal(n_runs))
    lengths = 1 + _apportion(n_nonzero - n_runs, shares)
    cells = lengths + 2 + _apportion(n_features - n_nonzero - 2 * n_runs, shares)
    starts = np.cumsum(cells) - cells + rng.integers(1, cells - lengths)
    signal = np.zeros(n_features)
    for start, length in zip(starts, lengths, strict=True):
        signal[start : start + length] = rng.choice([-1.0, 1.0], length)
    return signal


def weakly_sparse_line() -> Array:
    """The StructOMP paper's two peaks, on 512 entries. The largest 32 hold 95% of the absolute sum.

    Returns
    -------
    array (512,)
        The signal.
    """
    t = np.arange(1, 513)
    return (2.0 + (t - 101) ** 2) ** -1.38 - (2.0 + (t - 302) ** 2) ** -1.1


def structured_signal(structure: Structure, n_blocks: int, *, connected: bool = False, random_state: Any = 0) -> Array:
    """A random signal whose support is a union of the structure's own blocks.

    That is whole groups, a rooted subtree, or patches of a grid.

    Parameters
    ----------
    structure : Structure
        It must know its number of features.
    n_blocks : int
        How many blocks are drawn.
    connected : bool
        Draw each block after the first among the cheapest, so that on a graph the support grows as one region.
    random_state : int or numpy.random.Generator
        The seed. The same one gives the same result.

    Returns
    -------
    array (n_features,)
        Its nonzeros have random signs, and magnitudes from 0.5 to 1.5.
    """
    rng, growth = np.random.default_rng(random_state), Growth(structure.pricing())
    for step in range(n_blocks):
        prices = growth.prices
        limit = prices.min() + 1 + _ROUNDING if connected and step else np.inf
        if len(choices := np.flatnonzero((prices <= limit) & np.isfinite(prices))) == 0:
            raise ValueError(f"n_blocks is {n_blocks}, but {step} blocks already cover every feature")
        growth.add(int(rng.choice(choices)))
    n = structure.n_features
    return growth.covered * rng.uniform(0.5, 1.5, n) * rng.choice([-1, 1], n)


def _apportion(total: int, shares: Array) -> Array:
    return np.diff(np.rint(total * np.cumsum(shares) / shares.sum()).astype(int), prepend=0)
