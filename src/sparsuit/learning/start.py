"""The atoms that learning starts from."""

import numpy as np

from sparsuit._runtime.sets import Sets
from sparsuit._runtime.types import Array
from sparsuit.learning.atoms import unit

# An atom that starts as one sample fits that sample and never leaves it. A mix of this many is free to move.
_MIXED = 6
# A group starts as the best of this many tries, each fitted to this many samples for each of its atoms.
_TRIES, _NEIGHBORS_EACH = 4, 3


def first_atoms(samples: Array, n_atoms: int, positive: bool, rng: np.random.Generator) -> Array:
    """Random mixes of samples. Non-negative mixes would all be near the mean, so those atoms are single samples."""
    if positive:
        return unit(np.abs(np.resize(rng.permutation(samples), (n_atoms, samples.shape[1]))))
    weights = rng.standard_normal((_MIXED, n_atoms, 1), np.float32)
    return unit(np.sum(weights * samples[rng.integers(len(samples), size=(_MIXED, n_atoms))], axis=0))


def spread_groups(atoms: Array, groups: Sets, samples: Array, rng: np.random.Generator) -> None:
    """Start each group on the subspace round a sample that the groups before it fit badly, as k-means++ does.

    From random atoms, two groups often settle on one subspace, and no small step parts them.
    """
    samples = unit(samples)
    misfits = np.vecdot(samples, samples).real

    def misfits_with(basis: Array) -> Array:
        along = samples @ basis.conj().T
        return np.clip(1 - np.vecdot(along, along).real, 0, misfits)

    for members in map(groups.at, range(groups.n_sets)):
        chances = misfits.astype(np.float64) + 1e-12
        seeds = samples[rng.choice(len(samples), _TRIES, p=chances / chances.sum())]
        bases = [_local_basis(samples, seed, len(members)) for seed in seeds]
        basis = min(bases, key=lambda each: misfits_with(each).sum())
        atoms[members[: len(basis)]], misfits = basis, misfits_with(basis)


def _local_basis(samples: Array, seed: Array, size: int) -> Array:
    neighbors = np.argsort(-np.abs(samples @ seed.conj()))[: _NEIGHBORS_EACH * size]
    return np.linalg.svd(samples[neighbors], full_matrices=False)[2][:size]
