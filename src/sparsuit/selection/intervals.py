"""Credible intervals. A coefficient's posterior is taken as two Gaussians: its background alone, or with an effect."""

from typing import NamedTuple

import numpy as np
from scipy.special import ndtr, ndtri

from sparsuit._runtime.types import Array

# Halvings of a bracket, to about the precision of float64.
_BISECTIONS = 50


class Spread(NamedTuple):
    """The first five are of the columns that were ever in the support, with a column for each output."""

    columns: Array
    chances: Array
    backgrounds: Array
    effects: Array  # given that they are in
    deviations: Array
    background_deviations: Array  # of a standardised coefficient, for each output
    inverse_scales: Array  # of every column; 0 if it has no background

    def in_units(self, scales: Array) -> Spread:
        """From standardised coefficients."""
        own = scales[self.columns, None]
        return self._replace(
            backgrounds=self.backgrounds / own, effects=self.effects / own, deviations=self.deviations / own
        )

    def mixed(self, matrix: Array) -> Spread:
        """For the outputs `coef @ matrix`."""
        return self._replace(
            backgrounds=self.backgrounds @ matrix,
            effects=self.effects @ matrix,
            deviations=np.sqrt(self.deviations**2 @ matrix**2),
            background_deviations=np.sqrt(self.background_deviations**2 @ matrix**2),
        )

    def quantile(self, coef: Array, share: float) -> Array:
        """(n_columns, n_outputs), like the posterior means `coef`."""
        sizes = np.abs(coef)
        sizes[self.columns] = np.abs(self.backgrounds)
        # A rival may have given a background where the posterior has none. It is no surer than its own size.
        faint = np.maximum(np.outer(self.inverse_scales, self.background_deviations), sizes)
        found = coef + ndtri(share) * faint
        means = np.array([self.backgrounds, self.backgrounds + self.effects])
        deviations = np.array([faint[self.columns], self.deviations]) + 1e-300
        chances, own = np.array([1 - self.chances, self.chances])[..., None], means + ndtri(share) * deviations
        low, high = own.min(axis=0), own.max(axis=0)
        with np.errstate(over="ignore"):
            for _ in range(_BISECTIONS):
                middle = (low + high) / 2
                is_below = np.sum(chances * ndtr((middle - means) / deviations), axis=0) < share
                low, high = np.where(is_below, middle, low), np.where(is_below, high, middle)
        is_at_zero = (low <= 1e-299) & (high >= -1e-299)  # with no background, zero has a chance of its own
        found[self.columns] = np.where(is_at_zero, 0, high)
        return found
