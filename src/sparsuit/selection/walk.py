"""The sampler on one pool of features, as Python drives it."""

from typing import NamedTuple

import numpy as np

from sparsuit._runtime.compiler.lanes import padded, padded_zeros
from sparsuit._runtime.progress import count_step
from sparsuit._runtime.sets import Sets
from sparsuit._runtime.types import Array
from sparsuit.selection.gibbs import sweeps
from sparsuit.selection.gibbs.chain import STEP, make_chain
from sparsuit.selection.gibbs.regression import Levels, make_regression
from sparsuit.selection.naming import Choice, Naming
from sparsuit.selection.quadratic import Quadratic
from sparsuit.selection.screening import Pool
from sparsuit.selection.spectrum import Spectrum

#: A support or a strength that is this many bits behind the best has no say.
RIVAL_BITS = 10.0
# The least prior variance of a coefficient, in squared standard errors. Smaller effects are the background's.
# With n outputs, a feature can be seen when each is `sqrt(n)` times weaker.
# The most is what float64 can fit beside the noise.
_LEAST_VARIANCE, _MOST_VARIANCE = 2.0, 1e9
# Sweeps that forget a start, and that may be needed to descend.
_WARM_UP, _DESCENT = 8, 20
# No call of the kernel takes many more multiply-adds than this, so that Ctrl-C is heard.
_WORK_A_CALL = 2e9


class Background(NamedTuple):
    """The strengths that a walk may have, from 0 up, and the bits that name each."""

    spectrum: Spectrum
    strengths: Array
    bits: Array


class Walk:
    def __init__(self, model: Quadratic, naming: Naming, pool: Pool, background: Background) -> None:
        design = model.design
        self.model, self.naming, self.pool, self.background = model, naming, pool, background
        is_single = design.columns_of.sizes[pool.features] == 1
        self.features = np.append(pool.features[is_single], pool.features[~is_single]).astype(np.int32)
        own = design.columns_of.take(self.features)
        #: The design's, in the order of the Gram matrices.
        self.columns = np.append(own.members, design.kept_columns)
        self.places = np.full(len(naming.prior.prices), -1, np.int32)
        self.places[self.features] = np.arange(len(self.features))
        self._owners = np.repeat(np.arange(len(self.features), dtype=np.int32), own.sizes)
        self._groups, self._homes = naming.groups_of(self.features)

        factors = np.flatnonzero(own.sizes > 1)
        blocks = Sets.join([Sets(pool.blocks.starts, self.places[pool.blocks.members]), Sets.padded(factors[:, None])])
        self.chain = make_chain(
            make_regression(self._levels()),
            naming.prior,
            self.features,
            Sets(own.starts, np.arange(len(own.members), dtype=np.int32)),
            blocks,
            np.append(pool.block_groups, np.full(len(factors), -1, np.int32)),
            int(is_single.sum()),
        )
        fit, state = self.chain.fit.state, self.chain.state
        fit["n_values"], fit["kept_ridge"] = model.n_values, model.kept_ridge
        fit["anchor"], fit["stiffness"] = model.anchor, model.stiffness
        fit["first_kept"], fit["n_columns"] = len(own.members), len(self.columns)
        self._least_variance = state["least_variance"] = _LEAST_VARIANCE / np.sqrt(model.signal.shape[1])
        state["usual_variance"] = model.freedom
        state["most_steps"] = self._step_of(min(model.loss.max_variance * model.weights.sum(), _MOST_VARIANCE))
        self.start_tally(0)

    def _levels(self) -> Levels:
        """`X' V^-1 X` and the rest, for each strength."""
        model, (spectrum, strengths, bits), size = self.model, self.background, len(self.columns)
        n_channels = model.signal.shape[1]
        gram, plain_products = model.gram(self.columns)
        grams = padded_zeros((len(strengths), padded(size + 1), size + 1))
        products = padded_zeros((len(strengths), n_channels, size + 1))
        grams[0, :size, :size], products[0, :, :size] = gram, plain_products.T
        energies = np.full(len(strengths), np.vdot(model.signal, model.signal))
        if len(strengths) > 1:
            outsides, shrinkages = spectrum.shrinkage(strengths[1:, None])
            right, coordinates = spectrum.right[self.columns], spectrum.left.T @ model.signal
            for level, (outside, shrinkage) in enumerate(zip(outsides, shrinkages, strict=True), start=1):
                np.subtract(outside * gram, (right * shrinkage) @ right.T, out=grams[level, :size, :size])
            shrunk = (shrinkages[:, None] * coordinates.T) @ right.T
            products[1:, :, :size] = outsides[:, None] * products[0, :, :size] - shrunk
            energies[1:] = outsides[:, 0] * energies[0] - shrinkages @ np.sum(coordinates**2, axis=1)
        volumes = n_channels / 2 * spectrum.volume(strengths)
        return Levels(grams, products, energies + model.padding, bits + volumes, spectrum.information(model, strengths))

    def _step_of(self, variance: float) -> int:
        return max(round(np.log(variance / self._least_variance) / np.log(STEP)), 0)

    def _variance_of(self, step: int) -> float:
        return self._least_variance * STEP ** int(step)

    def start_tally(self, most_samples: int) -> None:
        n_levels, n_channels, n_columns = self.chain.fit.levels.products.shape
        n_places, n_groups = len(self.features), len(self._groups)
        self.tally = sweeps.Tally(
            np.zeros((n_levels, n_channels, n_columns)),
            np.zeros((n_channels, n_columns)),
            np.zeros((n_levels, n_columns, n_columns) if most_samples else (0, 0, 0)),
            np.zeros(n_columns),
            np.zeros(n_levels),
            np.zeros(n_levels),
            Sets(np.zeros(most_samples + 1, np.int64), np.empty(most_samples * n_places, np.int32)),
            self._groups,
            np.zeros(n_groups),
            self._homes,
            np.zeros(n_groups, np.int64),
            self._owners,
            np.full(n_levels, np.inf),
            np.zeros(n_levels, np.int64),
            np.zeros((n_levels, n_places), np.bool_),
            np.zeros((n_levels, n_groups), np.bool_),
            np.zeros(1, sweeps.SUMS)[0],
        )

    def move_to(self, choice: Choice) -> None:
        """At the nearest strength and variance that this walk has."""
        self.naming.move_to(choice)
        level = np.abs(np.log(self.background.strengths + 1e-300) - np.log(choice.strength + 1e-300)).argmin()
        sweeps.place_chain(self.chain, level, min(self._step_of(choice.variance), self.chain.state["most_steps"]))

    def run(self, mode: int, n_sweeps: int = 0, most_work: float = np.inf) -> None:
        count_step()
        sweeps.run(self.chain, self.tally, mode, n_sweeps, min(most_work, _WORK_A_CALL))

    @property
    def work(self) -> float:
        """Of the last run."""
        return float(self.chain.fit.state["work"])

    @property
    def variance(self) -> float:
        return self._variance_of(self.chain.state["step"])

    @property
    def n_parameters(self) -> float:
        """The mean over the samples, with the background's degrees of freedom."""
        counts, (spectrum, strengths, _) = self.tally.level_counts, self.background
        return float((self.tally.times_in.sum() + counts @ spectrum.freedom(strengths)) / counts.sum())

    def profile(self, choice: Choice) -> list[Choice]:
        """That support at each strength, with its best prior variance there."""
        self.tally.fewest_bits[:] = np.inf
        self.move_to(choice)
        self.run(sweeps.PROFILE)
        variances = map(self._variance_of, self.tally.best_steps)
        settings = zip(variances, self.background.strengths.tolist(), self.tally.fewest_bits.tolist(), strict=True)
        return [Choice(choice.features, choice.groups, *each) for each in settings]

    def best(self, level: int | None = None) -> Choice:
        """Of the supports in this tally, at one level or at any."""
        tally = self.tally
        level = int(tally.fewest_bits.argmin()) if level is None else level
        return Choice(
            np.sort(self.features[tally.best_features[level]]),
            self._groups[tally.best_groups[level]],
            self._variance_of(tally.best_steps[level]),
            float(self.background.strengths[level]),
            float(tally.fewest_bits[level]),
        )

    def descend(self, start: Choice) -> None:
        self.move_to(start)
        self.run(sweeps.DESCEND, _DESCENT)

    def explore(self, start: Choice) -> Choice:
        """The best support that a climb and a short walk find."""
        self.tally.fewest_bits[:] = np.inf
        self.move_to(start)
        self.run(sweeps.CLIMB)
        self.run(sweeps.WARM_UP, _WARM_UP)
        self.descend(self.best())
        return self.best()
