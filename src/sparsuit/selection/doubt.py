"""From a walk's tally to how sure the selection is."""

from typing import NamedTuple

import numpy as np

from sparsuit._runtime.sets import Sets
from sparsuit._runtime.types import Array
from sparsuit.pursuit.search.sampling.credible import Rule, credible_sets
from sparsuit.selection.estimate import Estimate
from sparsuit.selection.intervals import Spread
from sparsuit.selection.losses import Rescaling
from sparsuit.selection.walk import Walk

# A credible set may have this many features, which genotypes in one block of linkage can need.
_LONGEST = 100
# As in SuSiE, it says where an effect is, given that there is one. This is the least chance of that.
_LEAST_CHANCE = 0.8
# A member that adds little needs this correlation with the first. Otherwise a set would be a list of the lucky.
_LEAST_CORRELATION = 0.5


class Doubt(NamedTuple):
    probability: Array  # for each feature
    membership: Array  # the chance that it is in the support, if only to fill a group or to link its neighbors
    group_probability: Array
    sets: list[Array]  # credible ones
    spread: Spread
    strength: float


def doubt(walk: Walk, found: Estimate, rescaling: Rescaling) -> Doubt:
    model, tally, (spectrum, strengths, _) = walk.model, walk.tally, walk.background
    design, n_samples = model.design, int(tally.sums["n_samples"])
    supports = Sets(
        tally.samples.starts[: n_samples + 1], walk.features[tally.samples.members[: tally.sums["n_entries"]]]
    )
    counts = np.bincount(supports.members, minlength=len(walk.places))
    # A feature that was never drawn is still ranked, by its odds of joining.
    unseen = np.exp2(np.minimum(walk.pool.savings, -np.log2(2 * n_samples)))
    probability = np.where(counts > 0, counts / n_samples, unseen) * (design.columns_of.sizes > 0)
    sets = _sets(walk, probability * (counts > 0), supports)
    probability[design.kept] = 1
    group_probability = np.zeros(walk.naming.prior.groups.n_sets)
    group_probability[tally.groups] = tally.group_counts / n_samples

    times_in = tally.times_in
    seen = np.flatnonzero(times_in)
    means, squares = (sums[:, seen] / times_in[seen] for sums in (tally.means.sum(axis=0), tally.squares))
    undetermined = 1 - spectrum.freedom(strengths) / max(np.count_nonzero(design.is_free), 1)
    background_variance = tally.noises @ (strengths * undetermined) / n_samples
    columns, chances = walk.columns[seen], times_in[seen] / n_samples
    membership = np.zeros(len(probability))
    membership[design.owners[columns]] = chances * design.is_free[columns]
    effects, unmixing = (found.coef - found.background)[columns] / chances[:, None], model.unmixing * rescaling.slopes
    variances = np.maximum(squares - means**2, 0).T @ unmixing**2 + (effects * rescaling.errors) ** 2
    spread = Spread(
        columns,
        chances,
        found.background[columns],
        effects,
        np.sqrt(variances),
        np.sqrt(background_variance * np.sum(unmixing**2, axis=0)),
        design.is_free / design.scales,
    )
    return Doubt(
        probability, membership, group_probability, sets, spread, float(tally.level_counts @ strengths / n_samples)
    )


def _sets(walk: Walk, probability: Array, supports: Sets) -> list[Array]:
    """A factor is known by its first column."""
    gram, firsts = walk.chain.fit.levels.grams[0], walk.chain.columns.starts

    def are_alike(seed: int, features: Array) -> Array:
        own, others = firsts[walk.places[seed]], firsts[walk.places[features]]
        return gram[own, others] ** 2 >= _LEAST_CORRELATION**2 * gram[own, own] * gram[others, others]

    return credible_sets(probability, supports, Rule(_LONGEST, _LEAST_CHANCE, are_alike))
