"""The limit on what one input may need."""

import math
from collections.abc import Sequence

import psutil


def check_fits(what: object, shape: Sequence[int], bytes_each: float = 8, *, unit: str = "values") -> None:
    """Refuse what would take more than half of this machine's memory, before any of it is taken."""
    needed = math.prod(map(int, shape)) * bytes_each
    if needed > 2**26 and needed > (limit := psutil.virtual_memory().total / 2):  # small inputs skip the system call
        size = " x ".join(f"{side:,}" for side in shape)
        raise ValueError(
            f"{what} holds {size} {unit}, which need {needed / 2**30:,.1f} GB; the limit is half the memory, "
            f"{limit / 2**30:.1f} GB"
        )
