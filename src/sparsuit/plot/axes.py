"""What the pictures share."""

from typing import Any

import numpy as np
from matplotlib import colormaps

from sparsuit._runtime.types import Array


def axes_for(ax: Any, n_panels: int = 1, *, stacked: bool = False) -> Any:
    """The given axes or new ones. For several panels, one given axes is divided."""
    shape = (n_panels, 1) if stacked else (1, n_panels)
    if ax is None:
        from matplotlib import pyplot

        return pyplot.subplots(*shape, layout="constrained")[1]
    if n_panels == 1 or np.ndim(ax):
        return ax
    place = ax.get_subplotspec()
    ax.remove()
    return place.subgridspec(*shape).subplots()


def cluster_colours(labels: Array) -> Array:
    """Grey for -1."""
    palette = colormaps["tab20"](np.arange(20))[:, :3][
        np.r_[0:14:2, 16, 18, 1:14:2, 17, 19]
    ]  # strong ones first, and no grey
    return np.where((labels == -1)[:, None], 0.75, palette[np.unique(labels, return_inverse=True)[1] % len(palette)])


def literal(text: Any) -> str:
    """matplotlib would read dollar signs as mathematics."""
    return str(text).replace("$", r"\$")
