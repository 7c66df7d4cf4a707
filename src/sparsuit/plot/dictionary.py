"""A dictionary's atoms."""

import math
from collections.abc import Sequence
from typing import Any

import numpy as np

from sparsuit._runtime.checks import dense
from sparsuit.plot.axes import axes_for

# More atoms than these cannot be told apart in one picture.
_MOST_TILES, _MOST_CURVES = 1024, 24


def atoms(dictionary: Any, shape: Sequence[int] | None = None, *, ax: Any = None) -> Any:
    """A dictionary's first atoms, as tiles or as curves.

    Parameters
    ----------
    dictionary : array (n_atoms, n_features) or DictionaryLearner
        One atom in each row.
    shape : (height, width) or (height, width, 3), optional
        Of a tile. Without it, the atoms are drawn as curves.
    ax : matplotlib Axes, optional
        Where to draw. By default a new figure is made.

    Returns
    -------
    matplotlib Axes
        Those that were drawn on.
    """
    ax, rows = axes_for(ax), dense(getattr(dictionary, "components_", dictionary))
    rows = np.abs(rows) if np.iscomplexobj(rows) else rows
    rows = rows / np.maximum(np.abs(rows).max(axis=1, keepdims=True), 1e-30)
    if shape is None:
        shown = rows[:_MOST_CURVES]
        ax.plot((0.45 * shown + np.arange(len(shown))[:, None]).T, linewidth=0.8)
        ax.set(xlabel="Feature", ylabel="Atom")
        return ax
    if math.prod(shape) != rows.shape[1] or tuple(shape[2:]) not in ((), (3,)) or len(shape) < 2:
        raise ValueError(f"shape must be (height, width) or (height, width, 3), of {rows.shape[1]} values, not {shape}")
    tiles = (rows[:_MOST_TILES] if rows.min() >= 0 else (rows[:_MOST_TILES] + 1) / 2).reshape(
        -1, *shape[:2], math.prod(shape[2:])
    )
    n_across = math.ceil(math.sqrt(len(tiles)))
    tiles = np.pad(tiles, [(0, -len(tiles) % n_across), (0, 1), (0, 1), (0, 0)], constant_values=1)
    sheet = np.vstack([np.hstack(list(tiles[start : start + n_across])) for start in range(0, len(tiles), n_across)])
    ax.imshow(sheet, cmap="gray", vmin=0, vmax=1, interpolation="nearest")
    ax.set_axis_off()
    return ax
