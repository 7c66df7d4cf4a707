"""From a partition of a view, to subspaces and a rule that labels any point."""

from dataclasses import replace
from typing import NamedTuple

import numpy as np

from sparsuit._runtime.types import Array, Matrix
from sparsuit.clustering.choose import Partition
from sparsuit.clustering.confidence import reliability, support
from sparsuit.clustering.fit_subspaces import FittedUnion, fit_subspaces, outlier_limit
from sparsuit.clustering.labeller import Exemplars, Labeller, sharpness_of
from sparsuit.clustering.options import Options
from sparsuit.clustering.spectral import indicator, leakage, links_between

#: Subspaces that agree with this share of left-out labels can stand for the partition.
AGREEMENT = 0.998
# A model keeps this many points to label new ones by, which bounds its size and the time for each.
_MOST_EXEMPLARS = 20_000


class Sample(NamedTuple):
    """What is known of a view's own points. None has voted for itself."""

    labels: Array
    confidence: Array
    chances: Array


class Model(NamedTuple):
    partition: Partition
    fitted: FittedUnion

    @classmethod
    def of(cls, points: Matrix, partition: Partition, options: Options) -> Model:
        view = partition.view
        is_lines = len(view) == partition.labels.max() + 1  # one point cannot show that it stands for a line
        affine = view.affine or options.is_moved or (False if is_lines else options.affine)
        return cls(partition, fit_subspaces(points, partition.labels, view.kept, affine=affine, n_jobs=options.n_jobs))

    @property
    def is_flat(self) -> bool:
        """Whether a left-out point's nearest subspace tells its label as well as its neighbors do."""
        by_neighbors = np.mean(self._votes().argmax(axis=1) == self.partition.labels)
        return self.fitted.agreement >= min(AGREEMENT, by_neighbors)

    def finish(self, points: Matrix, options: Options) -> tuple[Labeller, Sample]:
        """The last refinement gives each point its likeliest cluster."""
        view, labels, graph, _ = self.partition
        union, misfit, is_flat = self.fitted.union, self.fitted.misfit, self.is_flat
        by_cluster = np.bincount(labels, support(self.partition)) / np.bincount(labels)
        labeller = Labeller(union, sharpness_of(misfit), outlier_limit(misfit), reliability(by_cluster))
        chances = labeller.chances(points[view.kept], n_jobs=options.n_jobs)
        # Subspaces and neighbors each count in inverse proportion to their squared error.
        odds = (leakage(links_between(graph, labels)) / max(1 - self.fitted.agreement, 1 - AGREEMENT)) ** 2
        chances = chances if is_flat else (odds * chances + self._votes()) / (odds + 1)
        if options.refine and len(np.unique(likeliest := chances.argmax(axis=1))) == len(by_cluster):
            labels = likeliest
        shares = by_cluster[labels] if is_flat else support(self.partition._replace(labels=labels))
        sample = Sample(labels, reliability(shares) * chances[np.arange(len(labels)), labels], chances)
        if is_flat:
            return labeller, sample
        whitening, size = self.partition.lead.affinity.whitening, _MOST_EXEMPLARS
        known = view.whitened(whitening, size), labels[:size], sample.confidence[:size]
        return replace(labeller, exemplars=Exemplars(view.chart(whitening), *known, view.affine, odds)), sample

    def _votes(self) -> Array:
        """(n_points, n_clusters): the share of each point's links that lead to each cluster."""
        votes = (indicator(self.partition.labels) @ self.partition.graph).toarray().T
        return votes / np.maximum(votes.sum(axis=1, keepdims=True), 1e-300)

    def labels(self, points: Matrix, n_jobs: int | None) -> Array:
        """For all the rows. Those outside the view go to the nearest subspace."""
        view, labels = self.partition.view, self.partition.labels[self.partition.view.owner]
        if len(rest := np.flatnonzero(view.owner < 0)):
            labels[rest] = self.fitted.union.distances(points, n_jobs=n_jobs).argmin(axis=1)[rest]
        return labels
