"""Move the atoms, and find those that are of no use."""

import numpy as np
from scipy import linalg

from sparsuit._runtime.types import Array

# Atoms with a cosine above this are copies. Non-negative ones are all alike, so theirs must be higher.
_SAME, _SAME_IF_POSITIVE = 0.99, 0.999
# An atom is idle if its log worth lies this many deviations below the median.
_IDLE_DEVIATIONS = 6
# An atom that few samples use moves as if its codes also had this share of the median atom's energy.
_DAMPING = 0.02


def unit(atoms: Array) -> Array:
    return atoms / np.maximum(np.linalg.norm(atoms, axis=1, keepdims=True), np.finfo(atoms.dtype).tiny)


def moved(atoms: Array, curvature: Array, gradient: Array, n_fixed: int, positive: bool) -> Array:
    """One Gauss-Seidel sweep on `curvature @ steps = gradient`: each atom in turn takes its best step."""
    free, atoms, energies = slice(n_fixed, None), atoms.copy(), curvature.diagonal().real
    damped = curvature[free, free].copy()
    damped[np.diag_indices_from(damped)] += _DAMPING * np.median(energies) + 1e-6 * energies.mean() + 1e-30
    if positive:
        atoms[free] += _non_negative_steps(atoms[free], damped, gradient[free])
    else:
        atoms[free] += linalg.solve_triangular(damped, gradient[free], lower=True, check_finite=False)
    atoms[free] = unit(atoms[free])
    return atoms


def _non_negative_steps(atoms: Array, curvature: Array, gradient: Array) -> Array:
    steps = np.zeros_like(atoms)
    for at, atom in enumerate(atoms):
        step = (gradient[at] - curvature[at, :at] @ steps[:at]) / curvature[at, at]
        steps[at] = np.maximum(step, -atom) * (atom + step > 0).any()
    return steps


def newcomers(offers: Array, atoms: Array, positive: bool) -> Array:
    """The offers as atoms. One that would be a copy keeps only what it adds to the original."""
    offers = unit(offers)
    cosines = offers @ atoms.conj().T
    nearest = np.abs(cosines).argmax(axis=1)
    along = cosines[np.arange(len(offers)), nearest, None]
    offers = offers - (np.abs(along) > _limit(positive)) * along * atoms[nearest]
    offers = np.maximum(offers, 0) if positive else offers
    offers = unit(offers[offers.any(axis=1)])
    is_repeated = _nearest_earlier(offers) > _limit(positive)
    return offers[~is_repeated]


def _nearest_earlier(atoms: Array) -> Array:
    """Each atom's largest absolute cosine with one before it."""
    return np.abs(np.tril(atoms @ atoms.conj().T, -1)).max(axis=1, initial=0)


def _limit(positive: bool) -> float:
    return _SAME_IF_POSITIVE if positive else _SAME


def useless(atoms: Array, energies: Array, n_fixed: int, positive: bool, *, strictly: bool) -> Array:
    """Copies and unused atoms, and unless `strictly`, those worth far less than the rest; the worst first.

    An atom's worth is the energy of its codes, less what the nearest atom with more energy could explain.
    """
    order = np.argsort(-np.where(np.arange(len(atoms)) < n_fixed, np.inf, energies), kind="stable")
    nearest = np.empty(len(atoms))
    nearest[order] = _nearest_earlier(atoms[order])
    worths = energies * (1 - nearest**2) * (nearest < _limit(positive))
    middle, high = np.quantile(worths, [0.5, 0.84])
    least = 0 if strictly or not middle else middle * (middle / high) ** _IDLE_DEVIATIONS
    found = n_fixed + np.flatnonzero(worths[n_fixed:] <= least)
    return found[np.argsort(worths[found], kind="stable")]
