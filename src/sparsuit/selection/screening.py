"""Choose the pool: the features that could join a support or stand in for its members, and the blocks to try whole."""

from typing import NamedTuple

import numpy as np

from sparsuit._runtime.sets import Sets
from sparsuit._runtime.types import Array
from sparsuit.selection.gibbs.regression import ROUNDING
from sparsuit.selection.naming import NONE, Choice, Naming
from sparsuit.selection.quadratic import Quadratic
from sparsuit.selection.spectrum import Spectrum, is_exact

# A pool has room for these features beside the support's, or for twice as many as those, up to the second count.
_SPARE, _MOST_POOLED = 192, 3000
# So many groups are tried whole, or so many of a graph's smaller blocks. A pool must hold the first few.
_GROUPS, _BLOCKS, _NEEDED_BLOCKS = 24, 64, 2
# A block's members may each be weaker than the support's. They are judged with at most this prior variance.
_WEAK = 4.0
# Least squares on every column needs this many rows for each.
_ROWS_EACH = 1.5
# Features that would lose fewer bits than this hold a noticeable share of the posterior.
_PLAUSIBLE = 6.0


class Pool(NamedTuple):
    features: Array
    blocks: Sets  # of features
    block_groups: Array
    needed: Array  # the features without which another pool will not do
    savings: Array  # the bits that every feature would save by joining


class RidgeFit:
    """Of one support in whitened rows, given its background."""

    def __init__(self, model: Quadratic, spectrum: Spectrum, choice: Choice) -> None:
        design = model.design
        self.columns = design.columns_in(choice.features)
        self.ridge = float(spectrum.information(model, np.array([choice.strength]))[0]) / choice.variance
        self.ridges = np.where(design.is_free[self.columns], self.ridge, model.kept_ridge)
        matrix = model.columns(self.columns)
        self.solved = spectrum.solve(choice.strength, matrix)
        self.inverse = np.linalg.inv(matrix.T @ self.solved + np.diag(self.ridges))
        self.coef = self.inverse @ (self.solved.T @ model.signal)
        self.residual = model.signal - matrix @ self.coef


def clear_by_least_squares(model: Quadratic) -> Array:
    """The features that stand out in the fit of all, where there are rows enough for it.

    Two columns that matter only through their difference gain nothing one at a time, so no climb would find them.
    """
    design, n_channels = model.design, model.signal.shape[1]
    columns = design.columns_in(np.arange(design.columns_of.n_sets))
    if not (1 < len(columns) < model.freedom / _ROWS_EACH and is_exact(model)):
        return NONE
    model.keep_gram()
    gram, products = model.gram(columns)
    inverse = np.linalg.inv(gram + model.kept_ridge * np.eye(len(gram)))
    coef = inverse @ products
    noise = (np.vdot(model.signal, model.signal) - np.vdot(products, coef)) / (model.freedom - len(columns))
    squares = np.sum(coef**2, axis=1) / inverse.diagonal()  # over `noise`, an F statistic
    is_clear = squares > noise * (1 + 4 * np.log(len(columns) + 1) / np.sqrt(n_channels))
    return np.unique(design.owners[columns[is_clear & design.is_free[columns]]])


def whole_pool(naming: Naming, features: Array) -> Pool:
    """These features, with no blocks."""
    return Pool(features, Sets.empty(0), NONE, NONE, np.full(len(naming.prior.prices), -np.inf))


def screen(
    model: Quadratic,
    naming: Naming,
    spectrum: Spectrum,
    choices: list[Choice],
    n_wanted: int = 0,
    *,
    is_rough: bool = False,
) -> Pool:
    """For walks from each of these supports. `n_wanted` makes room for that many more blocks, or single features.

    While a large support is still growing, one that `is_rough` takes the other columns as unrelated to it.
    """
    usable = np.flatnonzero(model.design.columns_of.sizes)
    members = np.unique(np.concatenate([choice.features for choice in choices]))
    n_spare = min(max(_SPARE, 2 * len(members)) + 2 * n_wanted, _MOST_POOLED - len(members))
    has_room_for_all = len(usable) <= len(members) + n_spare
    ranks = savings = np.full(len(naming.prior.prices), -np.inf)
    blocks, n_tried = list[tuple[Array, int]](), (_GROUPS if naming.has_groups else _BLOCKS) + 2 * n_wanted
    for choice in choices:
        leaders: Array = naming.joint_blocks
        if not has_room_for_all or len(leaders) > n_tried:
            gains, weak_gains, stand_ins = _gains(model, spectrum, choice, is_rough)
            prices = naming.prices(choice)
            savings, ranks = np.maximum(savings, gains - prices), np.maximum(ranks, np.fmax(gains - prices, stand_ins))
            leaders = naming.best_blocks(choice, weak_gains, prices, n_tried) if len(leaders) else NONE
        if not (has_room_for_all or n_wanted):
            leaders = leaders[: 1 + np.searchsorted(np.cumsum(naming.blocks.sizes[leaders]), n_spare / len(choices))]
        blocks += _blocks_to_flip(naming, choice, leaders)

    ranks[members] = -np.inf
    singles = usable if has_room_for_all else usable[np.argpartition(-ranks[usable], n_spare)[:n_spare]]
    parts, groups = [features for features, _ in blocks], np.array([group for _, group in blocks], np.int32)
    needed = np.concatenate([singles[ranks[singles] > -_PLAUSIBLE], *parts[:_NEEDED_BLOCKS]])
    sets = Sets.listed(parts)
    return Pool(np.unique(np.concatenate([members, singles, sets.members])), sets, groups, needed, savings)


def _blocks_to_flip(naming: Naming, choice: Choice, leaders: Array) -> list[tuple[Array, int]]:
    """What each leader would add to the support, and what each active group holds of it; with their groups, or -1."""
    is_member, blocks = np.zeros(len(naming.prior.prices), bool), []
    is_member[choice.features] = True
    for block in leaders.tolist():
        own = naming.blocks.at(block)
        if len(new := own[~is_member[own]][:_MOST_POOLED]) and block not in choice.groups:
            blocks.append((new, block if naming.has_groups else -1))
    for group in choice.groups.tolist():
        own = naming.blocks.at(group)
        blocks.append((own[is_member[own]], group))
    return blocks


def _gains(model: Quadratic, spectrum: Spectrum, choice: Choice, is_rough: bool) -> tuple[Array, Array, Array]:
    """The bits that each feature would save by joining; as a weak one; and in place of the member that it is most like.

    These are `weigh`'s, to first order in the energy, for every column at once.
    """
    fit, design, n_channels = RidgeFit(model, spectrum, choice), model.design, model.signal.shape[1]
    solved = spectrum.solve(choice.strength, fit.residual)
    products = model.correlate(solved if is_rough else np.hstack([solved, fit.solved]))
    correlations, cross = products[:, :n_channels], products[:, n_channels:]
    energy = max(np.vdot(model.signal, solved) + model.padding, ROUNDING * np.vdot(model.signal, model.signal))
    per_energy = model.n_values * n_channels / (2 * np.log(2) * energy)
    rows, squares = cross if is_rough else cross @ fit.inverse, np.einsum("ij,ij->i", correlations, correlations)
    distances = np.maximum(spectrum.energies(model, choice.strength) - np.einsum("ij,ij->i", rows, cross), 0)

    def by_feature(ridge: float) -> Array:
        bits = per_energy * squares / (distances + ridge) - n_channels / 2 * np.log2(1 + distances / ridge)
        return np.bincount(design.owners, bits * design.is_free)

    stand_ins = np.full(len(design.columns_of.sizes), -np.inf)
    if len(choice.features) and rows.size:
        own_distances = 1 / fit.inverse.diagonal()
        likest = np.argmax(np.abs(rows) * np.sqrt(own_distances * design.is_free[fit.columns]), axis=1)
        shifts, coef = np.take_along_axis(rows, likest[:, None], 1), fit.coef[likest]
        pulls = shifts * own_distances[likest, None]
        regained = np.sum((correlations + pulls * coef) ** 2, axis=1) / (distances + (pulls * shifts)[:, 0] + fit.ridge)
        lost = own_distances * np.sum(fit.coef**2, axis=1)
        np.maximum.at(stand_ins, design.owners, per_energy * (regained - lost[likest]))
    return by_feature(fit.ridge), by_feature(fit.ridge * max(choice.variance / _WEAK, 1)), stand_ins
