"""A picture of how sure a selection is."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from sparsuit.plot.axes import axes_for, literal

# The right panel has at most this many rows, and goes on past the selected features to those likelier than this.
_MOST_ROWS, _LEAST_PROBABILITY = 25, 0.2


def inclusion(model: Any, *, names: Sequence[str] | None = None, ax: Any = None) -> Any:
    """Each feature's probability, beside the likeliest coefficients' 95% intervals.

    Each credible set has a colour. With several outputs or classes, it shows the first.

    Parameters
    ----------
    model : StructuredRegressor, StructuredClassifier or StructuredSurvival
        A fitted one.
    names : list of str, optional
        Labels for features that have only numbers.
    ax : matplotlib Axes, optional
        Where to draw. By default a new figure is made.

    Returns
    -------
    array of two matplotlib Axes
        The probabilities' and the intervals'.
    """
    left, right = axes = axes_for(ax, 2)
    probability, places = model.inclusion_probability_, {name: at for at, name in enumerate(model._names)}
    left.plot(probability, ".", color="0.7")
    for members in model.credible_sets_:
        own = [places[name] for name in members]
        left.plot(own, probability[own], "o", markersize=5)
    left.set(xlabel="Feature", ylabel="Probability of an effect", ylim=(-0.03, 1.03))

    table = model.summary(above=_LEAST_PROBABILITY)
    coef, lower, upper = (
        next(table[key] for key in table if key.startswith(stem)) for stem in ("coef", "lower", "upper")
    )
    rows, labels = np.argsort(np.negative(table["probability"]), kind="stable")[:_MOST_ROWS].tolist(), []
    for height, row in enumerate(rows):
        colour, feature = "C0" if table["chosen_as"][row] else "0.6", table["feature"][row]
        level = table["level"][row] if "level" in table else ""
        unit = 1 if level else table["sd"][row]
        right.plot([lower[row] * unit, upper[row] * unit], [height, height], color=colour)
        right.plot(coef[row] * unit, height, "o", color=colour, markersize=4)
        labels.append(literal(f"{feature if names is None else names[feature]}{f'={level}' if level else ''}"))
    right.axvline(0, color="0.85", zorder=0)
    right.set_yticks(range(len(rows)), labels, fontsize="small")
    right.set(xlabel="Effect of a standard deviation, or of a level", ylim=(max(len(rows), 1) - 0.5, -0.5))
    return axes
