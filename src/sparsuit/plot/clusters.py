"""Pictures of clusters and subspaces."""

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
from matplotlib.collections import LineCollection
from matplotlib.ticker import MaxNLocator
from scipy import sparse

from sparsuit.plot.axes import axes_for, cluster_colours, literal

# Along a side. Smaller cells would leave a sparse graph invisible.
_AFFINITY_CELLS = 250


def affinity(matrix: Any, labels: Any, *, ax: Any = None) -> Any:
    """The graph with its points sorted by cluster. Good clusters are blocks on the diagonal.

    Parameters
    ----------
    matrix : array or sparse array, (n_samples, n_samples)
        The graph, such as `affinity_matrix_`.
    labels : array (n_samples,)
        Each point's cluster.
    ax : matplotlib Axes, optional
        Where to draw. By default a new figure is made.

    Returns
    -------
    matplotlib Axes
        Those that were drawn on.
    """
    ax, links, labels = axes_for(ax), sparse.coo_array(matrix), np.asarray(labels)
    n, place = len(labels), np.argsort(np.argsort(labels, kind="stable"))
    cells = np.histogram2d(
        place[links.row], place[links.col], min(n, _AFFINITY_CELLS), [(0, n)] * 2, weights=np.abs(links.data)
    )[0]
    ax.imshow(
        cells, cmap="Greys", vmin=0, vmax=np.quantile(cells[cells > 0], 0.7) if cells.any() else 1, extent=(0, n, n, 0)
    )
    sizes = np.unique(labels, return_counts=True)[1]
    for end, size in zip(sizes.cumsum(), sizes, strict=True):
        ax.plot(
            end - size * np.array([0, 1, 1, 0, 0]),
            end - size * np.array([0, 0, 1, 1, 0]),
            color="tab:red",
            linewidth=0.6,
        )
    ax.set(xlabel="Point, sorted by cluster", title="Affinity")
    return ax


def montage(images: Any, labels: Any, shape: Sequence[int] | None = None, *, n_each: int = 10, ax: Any = None) -> Any:
    """A column of each cluster's images, spread over its members.

    Parameters
    ----------
    images : array (n_samples, ...)
        The images, or a flat row for each.
    labels : array (n_samples,)
        Each point's cluster.
    shape : tuple of int, optional
        Of an image, if they are flat.
    n_each : int
        The most images in a column.
    ax : matplotlib Axes, optional
        Where to draw. By default a new figure is made.

    Returns
    -------
    matplotlib Axes
        Those that were drawn on.
    """
    ax, labels = axes_for(ax), np.asarray(labels)
    images = np.asarray(images) if shape is None else np.reshape(images, (-1, *shape))
    names, (height, width) = np.unique(labels), images.shape[1:3]
    sheet = np.ones((n_each, height + 1, len(names), width + 1, *images.shape[3:]))
    for column, name in enumerate(names):
        members = np.flatnonzero(labels == name)
        for row, member in enumerate(members[np.linspace(0, len(members) - 1, min(n_each, len(members))).astype(int)]):
            image = images[member].astype(float)
            sheet[row, :height, column, :width] = (image - image.min()) / (np.ptp(image) or 1)
    ax.imshow(sheet.reshape(n_each * (height + 1), -1, *images.shape[3:]), cmap="gray", vmin=0, vmax=1)
    every = -(-len(names) // 20)
    ax.set_xticks((np.arange(len(names)) * (width + 1) + width / 2)[::every], map(literal, names[::every]))
    ax.set(yticks=[], xlabel="Cluster", frame_on=False)
    return ax


def tracks(X: Any, labels: Any, *, ax: Any = None) -> Any:
    """Points tracked over frames, coloured by cluster. A dot marks where each ends.

    Parameters
    ----------
    X : array (n_samples, 2 * n_frames)
        A row is `x1, y1, x2, y2, ...`, in pixels.
    labels : array (n_samples,)
        Each point's cluster.
    ax : matplotlib Axes, optional
        Where to draw. By default a new figure is made.

    Returns
    -------
    matplotlib Axes
        Those that were drawn on.
    """
    ax, colours = axes_for(ax), cluster_colours(np.asarray(labels))
    paths = np.reshape(X, (len(X), -1, 2))
    ax.add_collection(LineCollection(list(paths), colors=colours, linewidths=0.6, alpha=0.6))
    ax.scatter(*paths[:, -1].T, c=colours, s=8)
    ax.set(aspect="equal", xticks=[], yticks=[], title="Tracks by cluster")
    ax.invert_yaxis()
    return ax


def cross_spectra(spectra: Mapping[str, Any], *, ax: Any = None) -> Any:
    """The cosines of the principal angles, for each named pair of subspaces.

    Parameters
    ----------
    spectra : dict of arrays
        The cosines for each pair, by the name that the legend is to show.
    ax : matplotlib Axes, optional
        Where to draw. By default a new figure is made.

    Returns
    -------
    matplotlib Axes
        Those that were drawn on.
    """
    ax = axes_for(ax)
    for name, cosines in spectra.items():
        ax.plot(np.arange(1, len(cosines) + 1), cosines, marker=".", label=literal(name))
    ax.xaxis.set_major_locator(MaxNLocator(integer=True))
    ax.set(xlabel="Principal angle", ylabel="Cosine", ylim=(-0.02, 1.02))
    ax.legend(fontsize="small")
    return ax


def phase_diagram(x: Any, y: Any, success: Any, *, xlabel: str = "", ylabel: str = "", ax: Any = None) -> Any:
    """The share of successes over two settings, with a line where it is one half.

    Parameters
    ----------
    x, y : arrays
        The values of the settings along each axis.
    success : array (len(y), len(x))
        From 0 to 1.
    xlabel, ylabel : str
        The settings' names.
    ax : matplotlib Axes, optional
        Where to draw. By default a new figure is made.

    Returns
    -------
    matplotlib Axes
        Those that were drawn on.
    """
    ax, success = axes_for(ax), np.asarray(success)
    drawn = ax.pcolormesh(x, y, success, vmin=0, vmax=1, cmap="viridis")
    if success.min() < 0.5 < success.max():
        ax.contour(x, y, success, [0.5], colors="white")
    ax.figure.colorbar(drawn, ax=ax, label="Success")
    ax.set(xlabel=xlabel, ylabel=ylabel)
    return ax
