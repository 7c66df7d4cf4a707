"""Pictures of recovered signals and selected features."""

import itertools
from collections.abc import Sequence
from typing import Any

import numpy as np
from matplotlib.ticker import MaxNLocator

from sparsuit.plot.axes import axes_for, literal

# As many as a legend holds.
_NAMED_CURVES = 12


def recovery(fit: Any, shape: Sequence[int] | None = None, *, truth: Any = None, ax: Any = None) -> Any:
    """A recovered signal, beside the chance that each entry is nonzero.

    Parameters
    ----------
    fit : Recovery
        Its first signal is shown.
    shape : (height, width), optional
        Draw it as an image, and not as a line.
    truth : array (n_features,), optional
        Drawn behind a line.
    ax : matplotlib Axes, optional
        Where to draw. By default a new figure is made.

    Returns
    -------
    array of two matplotlib Axes
        The estimate's and the probabilities'.
    """
    coef, probability = (np.reshape(each, (len(each), -1))[:, 0] for each in (fit.coef, fit.probability))
    coef = np.abs(coef) if np.iscomplexobj(coef) else coef
    is_image = shape is not None and len(shape) == 2
    values, chances = panels = axes_for(ax, 2, stacked=not is_image)
    if is_image:
        reach = np.quantile(np.abs(coef[probability > 0.5]), 0.98) if (probability > 0.5).any() else 1
        for panel, image, style in [(values, coef, ("RdBu_r", -reach, reach)), (chances, probability, ("Greys", 0, 1))]:
            drawn = panel.imshow(image.reshape(shape), cmap=style[0], vmin=style[1], vmax=style[2])
            panel.figure.colorbar(drawn, ax=panel, location="bottom", shrink=0.8)
            panel.set(xticks=[], yticks=[])
        values.set_title("Estimate")
        chances.set_title("Probability of nonzero")
        return panels
    if truth is not None:
        values.plot(truth, color="0.75", linewidth=3, drawstyle="steps-mid", label="truth")
    values.plot(coef, linewidth=1, drawstyle="steps-mid", label="estimate")
    if truth is not None:
        values.legend(loc="lower center", bbox_to_anchor=(0.5, 1), ncols=2, frameon=False)
    chances.fill_between(np.arange(len(coef)), probability, step="mid", color="0.3")
    chances.sharex(values)
    values.set(ylabel="Estimate")
    chances.set(xlabel="Feature", ylabel="Probability of nonzero", ylim=(0, 1.05))
    return panels


def selection_path(fit: Any, *, names: Sequence[str] | None = None, ax: Any = None) -> Any:
    """Each coefficient at each step. With several signals or outputs, it shows the first.

    Parameters
    ----------
    fit : a structured estimator, or SparseFit
        A pursuit must have been run with `path=True`.
    names : list of str, optional
        Labels for features that have only numbers.
    ax : matplotlib Axes, optional
        Where to draw. By default a new figure is made.

    Returns
    -------
    matplotlib Axes
        Those that were drawn on.
    """
    ax = axes_for(ax)
    if hasattr(fit, "path_"):
        steps = fit.path_["coef"]
        curves = {
            name: [np.ravel(step.get(name, 0))[0] for step in steps]
            for name in dict.fromkeys(name for step in steps for name in step)
        }
        chosen = set(itertools.compress(fit.terms_, fit.get_support()[fit._terms.owners]))
    else:
        path = (fit.path if fit.path.ndim == 2 else fit.path[:, 0]).real
        curves = {int(atom): path[atom] for atom in np.flatnonzero(path.any(axis=1))}
        chosen = set(curves)
    named = [name for name in curves if name in chosen][:_NAMED_CURVES]
    for name, curve in curves.items():
        style = (
            {"marker": ".", "label": literal(name if names is None else names[name])}
            if name in named
            else {"color": "0.5" if name in chosen else "0.85", "zorder": 1}
        )
        ax.plot(np.append(0, curve), **style)
    if named:
        ax.legend(title="Selected", fontsize="small", loc="center left", bbox_to_anchor=(1, 0.5), frameon=False)
    ax.xaxis.set_major_locator(MaxNLocator(integer=True))
    ax.set(xlabel="Step", ylabel="Coefficient")
    return ax
