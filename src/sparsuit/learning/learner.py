"""The dictionary as it learns. Each round codes a batch, X = C D + R, and then sets

    H = 0.5 H + C'C,    D = D + 2.5 inverse(H) C'R

`inverse(C'C) C'R` alone would be the step that fits this batch best. H averages several batches, for less noise.
Long steps explore well, but leave the atoms jittering. So the dictionary that is handed out is their running average.
"""

import math
from dataclasses import dataclass, replace
from typing import NamedTuple

import numpy as np

from sparsuit._runtime.hardware import Hardware
from sparsuit._runtime.stored import Stored
from sparsuit._runtime.types import Array
from sparsuit.learning.atoms import moved, newcomers, unit, useless
from sparsuit.learning.coding import Coding
from sparsuit.learning.samples import Batch
from sparsuit.learning.sums import Sums, sums_of

# Together they make a step 1.25 times the batch's own best. Overshooting a little settles faster, and 2 would diverge.
_MEMORY, _STEP = 0.5, 2.5
# A batch uses each atom about this many times, and has enough samples to hide Python's work.
_USES, _LEAST_BATCH = 30, 1000
# Batches grow to this share of all the samples so far, so the steps' noise dies away.
_GROWTH = 1 / 30
# At age t, an atom's last value has the weight 9 / (t + 8) in its average, which so spans the last fifth of its life.
_RECENCY = 9
#: Codes start with one atom and reach their length in this many rounds. Short codes spread the atoms over the data.
WARM_UP = 48
#: Atoms are replaced, and the length of codes is found again, once in this many rounds.
REVIEW = 6
# Samples enough to find the mean length of a code.
_MEASURED = 300
# Longer codes than this share of the features are not sparse.
_LONGEST = 0.25


class Average(NamedTuple):
    atoms: Array
    ages: Array  # in rounds

    def after(self, atoms: Array, n_fixed: int, share: float) -> Average:
        ages, mean = self.ages + share, self.atoms.copy()
        weights = np.minimum(share * _RECENCY / (ages[n_fixed:, None] + _RECENCY - 1), 1).astype(atoms.real.dtype)
        mean[n_fixed:] = unit(mean[n_fixed:] + weights * (atoms - mean)[n_fixed:])
        return Average(mean, ages)

    def restarted(self, places: Array, atoms: Array) -> Average:
        fresh = Average(self.atoms.copy(), self.ages.copy())
        fresh.atoms[places], fresh.ages[places] = atoms[places], 0
        return fresh


@dataclass(frozen=True)
class Learner(Stored):
    atoms: Array
    n_fixed: int
    coding: Coding
    usual_length: int  # of a code: that which was asked for, or else that last found
    n_rounds: float = 0.0
    n_seen: int = 0
    curvature: Array | None = None
    average: Average | None = None  # None before the first round

    @property
    def dictionary(self) -> Array:
        return self.atoms if self.average is None else self.average.atoms

    def at_rest(self) -> Learner:
        """With its dictionary as its atoms, and none of the memory that steps need."""
        return replace(self, atoms=self.dictionary, curvature=None)

    @property
    def length(self) -> int:
        """Of this round's codes. A length that was found gets one more, so that it can grow."""
        wanted = self.coding.n_nonzero or self.usual_length + 1
        return math.ceil(wanted ** min(self.n_rounds / WARM_UP, 1))

    @property
    def batch_size(self) -> int:
        return max(_LEAST_BATCH, _USES * len(self.atoms) // max(self.usual_length, 4), int(_GROWTH * self.n_seen))

    def after(self, batch: Batch, hardware: Hardware, *, share: float = 1.0, reviews: bool = True) -> Learner:
        """One round, or for a small batch this share of one."""
        sums = self._sums(batch, self.length, hardware)
        curvature = _STEP * sums.gram if self.curvature is None else _MEMORY**share * self.curvature + sums.gram
        gradient = _STEP * math.prod(batch.rows.shape) / max(sums.n_observed, 1) * sums.gradient
        atoms = moved(self.atoms, curvature, gradient, self.n_fixed, self.coding.positive)
        average = self.average or Average(self.atoms, np.zeros(len(atoms)))
        later = replace(
            self,
            atoms=atoms,
            curvature=curvature,
            average=average.after(atoms, self.n_fixed, share),
            n_rounds=self.n_rounds + share,
            n_seen=self.n_seen + len(batch.factors),
        )
        if not reviews or later.n_rounds // REVIEW == self.n_rounds // REVIEW:
            return later
        return later.with_length(batch, hardware)._renewed(curvature.diagonal().real, sums.offers, strictly=False)

    def with_length(self, batch: Batch, hardware: Hardware) -> Learner:
        """Unless it was given, the mean length of the codes that describe these samples in the fewest bits."""
        if self.coding.n_nonzero:
            return self
        samples = batch.thinned(_MEASURED).values(self.atoms.dtype)
        lengths = self.coding.fit(samples, self.dictionary, Hardware(hardware.n_jobs)).n_nonzero
        longest = min(_LONGEST * self.atoms.shape[1], len(self.atoms))
        return replace(self, usual_length=max(round(min(lengths.mean(), longest)), 1))

    def without_useless(self, batch: Batch, hardware: Hardware) -> Learner:
        """Itself, if this batch uses every atom and none is a copy.

        Otherwise the samples least like any atom become atoms, since they are sure to use them.
        """
        sums = self._sums(batch, self.usual_length, hardware)
        offers = unit(np.nan_to_num(batch.thinned(_LEAST_BATCH).values(self.atoms.dtype)))
        offers = offers[np.argsort(np.abs(offers @ self.atoms.conj().T).max(axis=1))[: len(sums.offers)]]
        return self._renewed(sums.gram.diagonal().real, offers, strictly=True)

    def error(self, batch: Batch, hardware: Hardware) -> float:
        """The residuals' norm over the samples'."""
        samples = batch.values(self.atoms.dtype)
        coding = self.coding._replace(n_nonzero=self.usual_length)
        fit = coding.fit(samples, self.dictionary, hardware._replace(client=None))
        return float(np.linalg.norm(fit.residual_norm) / np.linalg.norm(np.nan_to_num(samples)))

    def _sums(self, batch: Batch, length: int, hardware: Hardware) -> Sums:
        return sums_of(batch, self.atoms, self.coding._replace(n_nonzero=length), hardware)

    def _renewed(self, energies: Array, offers: Array, *, strictly: bool) -> Learner:
        """The best offers take the places of useless atoms."""
        places = useless(self.atoms, energies, self.n_fixed, self.coding.positive, strictly=strictly)
        if not len(places) or not len(offers := newcomers(offers, self.atoms, self.coding.positive)):
            return self
        atoms, places = self.atoms.copy(), places[: len(offers)]
        atoms[places] = offers[: len(places)]
        return replace(self, atoms=atoms, average=self.average and self.average.restarted(places, atoms))
