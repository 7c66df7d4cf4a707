"""Fit a subspace to each cluster, choosing dimensions, and linear or affine, by what tells points apart."""

import functools
from typing import NamedTuple

import numpy as np
from scipy import sparse

from sparsuit._runtime.chunks import run_each
from sparsuit._runtime.norms import row_norms, unit_rows
from sparsuit._runtime.types import Array, Matrix
from sparsuit.clustering.axes import principal_axes
from sparsuit.clustering.spectral import indicator
from sparsuit.clustering.subspaces import Subspace, Union, own_and_next, silhouettes, spread

#: It bounds the model's size, and the time to place a point.
MAX_DIMENSION = 100
# Very wide data gets fewer dimensions, so that all the bases have at most this many entries.
_BASIS_ENTRIES = 1 << 24
# Points that shape each subspace, which is ten for each dimension; and points that choose the dimensions.
_FITTED_EACH, _TESTED = 1000, 1200
# On an axis's variance, from above that of all the data down to rounding.
_THRESHOLDS = 10 ** np.arange(0.5, -12, -0.25)
# The smallest model wins among those this close to the best.
_NEARLY, _FAR_BETTER = 0.97, 1.25
# Relative distances below the first are rounding; a model that gets below the second needs no more axes.
_EXACT, _TIGHT = 1e-6, 1e-3
# A refit is needless when the points that it would drop are this few, beside the squared misfit.
_SETTLED = 0.3
# Each pass leaves out the outliers that the last one found.
_MAX_PASSES = 5
# With fewer outliers than this, the choice between linear and affine stands.
_MANY_OUTLIERS = 0.1
# A cluster surrounds the origin if the mean of its unit rows is shorter than this.
_CENTRED = 0.1
# Clusters are obvious if another subspace is this far, and this many times as far as its own, for this share of points.
_OBVIOUS_DISTANCE, _OBVIOUS_RATIO, _OBVIOUS_SHARE = 0.2, 2.5, 0.95
# An outlier's log distance is this many deviations above the median, and its distance this many times as large.
_OUTLIER_DEVIATIONS, _OUTLIER_RATIO = 3.5, 1.5


class FittedUnion(NamedTuple):
    union: Union
    agreement: float  # the share of left-out points that lie nearest their own subspace
    misfit: Array  # their relative distances from it
    is_obvious: bool  # whether the subspaces lie far apart, and nearly all the points much nearer their own


class _Spectrum(NamedTuple):
    axes: Array
    variances: Array
    total_variance: float
    offset: Array
    misfit: Array  # (n_tested, n_axes + 1): each tested point's distance, left out, at each dimension


class _Model(NamedTuple):
    quality: float
    affine: bool
    spectra: list[_Spectrum]
    dimensions: list[int]
    own: Array
    other: Array


def fit_subspaces(
    points: Matrix, labels: Array, rows: Array, *, affine: bool | None, n_jobs: int | None
) -> FittedUnion:
    """`labels` are those of `points[rows]`. Points that lie far out of their cluster's subspace do not shape it."""
    order = _interleaved_sample(labels)
    points, labels = points[rows[order]].astype(np.float64), labels[order]
    mean = points.mean(axis=0)
    radius = spread(points, mean) ** 0.5 or 1.0
    origin = 0 * mean if sparse.issparse(points) else mean  # far from the origin, squares would cancel

    is_inlier, kinds = np.ones(len(order), bool), (False, True) if affine is None else (affine,)

    @functools.cache
    def scaled(kind: bool) -> Matrix:
        return (points - origin if origin.any() else points) / radius if kind else unit_rows(points)[0]

    def best_model(kind: bool) -> _Model:
        return _best_model(scaled(kind), kind, labels, is_inlier, known[kind], n_jobs)

    known: dict[bool, dict[bytes, _Spectrum]] = {False: {}, True: {}}  # a pass leaves many clusters as they were
    for _ in range(_MAX_PASSES):
        best = best_model(kinds[0])
        if len(kinds) > 1 and not (best.quality * _FAR_BETTER > 1 and _surrounds_origin(scaled(False), labels)):
            best = _prefer_linear(best, best_model(True))
        kinds = kinds if np.mean(best.own > outlier_limit(best.own)) > _MANY_OUTLIERS else (best.affine,)
        pairs = zip(best.spectra, best.dimensions, strict=True)
        union = Union([_subspace(*pair, radius, origin * best.affine) for pair in pairs], best.affine, radius)
        limit = outlier_limit(best.own)
        fits = best.own <= limit
        if len(labels) > _TESTED:
            rest = points[_TESTED:]
            own = own_and_next(union.distances(rest, n_jobs=n_jobs), labels[_TESTED:])[0]
            fits = np.append(fits, union.relative(own, rest) <= limit)
        fits |= (np.bincount(labels, fits) < np.bincount(labels) / 2)[labels]
        if np.mean(fits != is_inlier) < _SETTLED * np.median(best.own) ** 2 + 1e-9:
            break
        is_inlier = fits
    # Pieces of one subspace can also be told apart, but only by offsets or by small angles.
    is_clear = (best.other > _OBVIOUS_DISTANCE) & (best.other > _OBVIOUS_RATIO * best.own)
    is_obvious = not best.affine and bool(is_clear.mean() > _OBVIOUS_SHARE)
    return FittedUnion(union, float(np.mean(best.own < best.other)), best.own, is_obvious)


def _interleaved_sample(labels: Array) -> Array:
    """Random members of each cluster, in an order of which any leading part holds every cluster's share."""
    order = np.random.default_rng(0).permutation(len(labels))
    members = [order[labels[order] == cluster][:_FITTED_EACH] for cluster in range(labels.max() + 1)]
    places = np.concatenate([np.arange(len(each)) / len(each) for each in members])
    return np.concatenate(members)[np.argsort(places, kind="stable")]


def _surrounds_origin(unit: Matrix, labels: Array) -> bool:
    """Whether one of several clusters does. An offset would then save it no dimension."""
    means = indicator(labels) @ unit
    return bool(labels.any() and (row_norms(means) / np.bincount(labels)).min() < _CENTRED)


def _prefer_linear(linear: _Model, affine: _Model) -> _Model:
    """Offsets must tell the points apart better, or do as well while each saves a dimension."""
    is_leaner = all(np.less(affine.dimensions, linear.dimensions))
    return affine if affine.quality > linear.quality * (_NEARLY if is_leaner else _FAR_BETTER) else linear


def _best_model(
    points: Matrix, affine: bool, labels: Array, is_inlier: Array, known: dict[bytes, _Spectrum], n_jobs: int | None
) -> _Model:
    """Try each threshold on the variance that an axis must have, from the strictest down."""
    tested, tested_labels = points[:_TESTED], labels[:_TESTED]
    squares = row_norms(tested) ** 2
    most = min(MAX_DIMENSION, _BASIS_ENTRIES // (points.shape[1] * (int(labels.max()) + 1)))
    is_member = [(labels == cluster) & is_inlier for cluster in range(labels.max() + 1)]
    jobs = n_jobs if points.shape[0] * points.shape[1] > 1e6 else 1

    def spectrum_of(mask: Array) -> _Spectrum:
        return known.get(mask.tobytes()) or _spectrum(points[mask], tested, squares, mask[:_TESTED], affine, most)

    spectra = run_each(spectrum_of, is_member, n_jobs=jobs)
    known.clear()
    known.update(zip((mask.tobytes() for mask in is_member), spectra, strict=True))
    least = [min(int(not affine), len(spectrum.variances)) for spectrum in spectra]
    counts = np.array([(spectrum.variances > _THRESHOLDS[:, None]).sum(axis=1) for spectrum in spectra]).T
    models = []
    for dimensions in np.unique(np.maximum(counts, least), axis=0).tolist():
        misfit = np.column_stack([spectrum.misfit[:, d] for spectrum, d in zip(spectra, dimensions, strict=True)])
        own, other = own_and_next(misfit, tested_labels)
        worth = (
            silhouettes(own, other)[is_inlier[:_TESTED]].mean()
            if len(spectra) > 1
            else _gap(spectra[0], dimensions[0], own)
        )
        models.append(_Model(float(worth), affine, spectra, dimensions, own, other))
    exact = [model for model in models if np.quantile(model.own, 0.75) < _TIGHT and model.quality > _NEARLY]
    top = max(model.quality for model in models)
    return next(model for model in exact + models if model.quality >= min(top, _NEARLY * top))


def _spectrum(
    members: Matrix, tested: Matrix, squares: Array, is_tested_member: Array, affine: bool, most: int
) -> _Spectrum:
    n_members, n_features = members.shape
    offset = members.mean(axis=0) if affine else np.zeros(n_features)
    most = max(min(most, n_features - 1, n_members - 1 - affine), int(not affine))
    axes, energies = principal_axes(members, most, centre=offset if affine else None)
    if len(energies) >= n_members - 1 - affine:  # they span all that so few points can, and so would any others
        axes, energies = axes[:, : max(n_members // 2, 1)], energies[: max(n_members // 2, 1)]
    squares = squares - 2 * (tested @ offset) + offset @ offset if affine else squares
    along = np.column_stack([np.zeros(tested.shape[0]), (tested @ axes - offset @ axes) ** 2])
    misfit = np.sqrt(np.maximum(squares[:, None] - along.cumsum(axis=1), _EXACT**2))
    total = spread(members, offset)
    leverage = along[is_tested_member, 1:] @ _pull(energies, total * n_members) + affine / n_members
    misfit[is_tested_member] /= np.maximum(1 - leverage, 1 / n_members**2)  # as if each had been left out
    return _Spectrum(axes, energies / n_members, total, offset, misfit)


def _pull(energies: Array, total: float) -> Array:
    """[i, d]: how far a member's energy along axis i turns the first d axes towards it.

    An axis turns more easily the closer its energy is to that of the axes left out.
    """
    left_out = np.maximum(total - np.append(0, energies).cumsum(), 1e-14 * total + 1e-300)
    typical = np.append(np.cumsum(energies[::-1] ** 2)[::-1], 0) / left_out
    return np.triu(1 / np.maximum(energies[:, None] - typical, 1e-3 * energies[:, None]), 1)


def _gap(spectrum: _Spectrum, dimension: int, own: Array) -> float:
    """With one cluster there is nothing to tell apart, so the dimension is where the variance drops most."""
    if dimension == 0:
        return 0.0
    following = spectrum.variances[dimension] if dimension < len(spectrum.variances) else np.mean(own**2)
    return float(np.log(spectrum.variances[dimension - 1] / max(following, _EXACT**2)))


def _subspace(spectrum: _Spectrum, dimension: int, radius: float, origin: Array) -> Subspace:
    kept = spectrum.variances[:dimension]
    noise = max(spectrum.total_variance - kept.sum(), 0) / max(len(spectrum.offset) - dimension, 1)
    return Subspace(spectrum.axes[:, :dimension].copy(), origin + spectrum.offset * radius, noise / kept)


def outlier_limit(misfit: Array) -> float:
    """Outliers only stretch the upper half of the distances, so the lower half gives the scale."""
    low, middle = np.log(np.quantile(np.maximum(misfit, _EXACT), [0.16, 0.5]))
    return float(np.exp(middle + max(_OUTLIER_DEVIATIONS * (middle - low), np.log(_OUTLIER_RATIO))))
