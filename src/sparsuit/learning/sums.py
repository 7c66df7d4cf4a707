"""All that a batch says about the atoms, as sums over its samples. Threads and workers send back only these."""

import functools
from typing import NamedTuple

import numpy as np

from sparsuit._runtime.chunks import run_chunks, thread_count
from sparsuit._runtime.compiler.jit import kernel
from sparsuit._runtime.hardware import Hardware
from sparsuit._runtime.types import Array, Matrix
from sparsuit.learning.atoms import unit
from sparsuit.learning.coding import Coding
from sparsuit.learning.samples import Batch

# Each chunk prepares the atoms afresh, so it needs this many samples an atom; and enough to hide Python's work.
_SAMPLES_PER_ATOM, _LEAST_CHUNK = 4, 1024
# It bounds a chunk's memory where the samples are wide.
_CHUNK_ENTRIES = 1 << 24
# A chunk offers new atoms: one for this many atoms.
_ATOMS_PER_OFFER = 8


class Sums(NamedTuple):
    """For codes C, residuals R and atoms D, with samples X = C D + R."""

    gram: Array  # C' C
    gradient: Array  # C' R
    n_observed: int  # entries of X that are not missing
    offers: Array  # new atoms, as long as the residuals that suggest them

    def plus(self, other: Sums) -> Sums:
        offers = np.vstack([self.offers, other.offers])
        return Sums(
            self.gram + other.gram,
            self.gradient + other.gradient,
            self.n_observed + other.n_observed,
            offers[_longest(offers, len(self.gram))],
        )


def sums_of(batch: Batch, atoms: Array, coding: Coding, hardware: Hardware) -> Sums:
    """The chunks never depend on the threads, so neither does the answer."""
    n_samples, n_features = batch.rows.shape
    size = min(max(_SAMPLES_PER_ATOM * len(atoms), _LEAST_CHUNK), max(_CHUNK_ENTRIES // n_features, 1))
    n_chunks = max(round(n_samples / size), 1)
    is_shared = n_chunks > 1 and hardware.device is None and thread_count(hardware.n_jobs) > 1
    inner = Hardware(1 if is_shared else None if hardware.client else hardware.n_jobs, device=hardware.device)
    return run_chunks(
        functools.partial(_chunk_sums, atoms, coding, inner),
        n_samples,
        -(-n_samples // n_chunks),
        n_jobs=hardware.n_jobs if is_shared else 1,
        seconds_each=np.inf if is_shared else 0.0,
        read=batch.take,
        client=hardware.client,
        gather=functools.partial(functools.reduce, Sums.plus),
    )


def _chunk_sums(atoms: Array, coding: Coding, hardware: Hardware, batch: Batch, _: Array) -> Sums:
    residuals = batch.values(atoms.dtype)
    codes = coding.fit(residuals, atoms, hardware).sparse.T
    n_missing = int(np.count_nonzero(np.isnan(residuals)))
    gram, gradient = np.zeros((len(atoms), len(atoms)), atoms.dtype), np.zeros_like(atoms)
    _accumulate(codes.indptr, codes.indices, codes.data, atoms, residuals, n_missing > 0, gram, gradient)
    return Sums(gram, gradient, residuals.size - n_missing, _offers(residuals, codes, atoms))


def _offers(residuals: Array, codes: Matrix, atoms: Array) -> Array:
    """A badly fitted sample's residual, plus its largest term. An atom that does the work of two is thereby split."""
    rows = _longest(residuals, len(atoms))
    coef = codes[rows].toarray()
    main = np.abs(coef).argmax(axis=1)
    offers = unit(residuals[rows] + coef[np.arange(len(rows)), main, None] * atoms[main])
    return offers * np.linalg.norm(residuals[rows], axis=1, keepdims=True)


def _longest(rows: Array, n_atoms: int) -> Array:
    return np.argsort(-np.vecdot(rows, rows).real, kind="stable")[: n_atoms // _ATOMS_PER_OFFER + 1]


@kernel
def _accumulate(
    starts: Array,
    chosen: Array,
    coef: Array,
    atoms: Array,
    samples: Array,
    is_holed: bool,
    gram: Array,
    gradient: Array,
) -> None:
    """Turn the samples into their residuals, with zeros where entries are missing, and add up the products."""
    for row in range(len(samples)):
        residual, entries = samples[row], range(starts[row], starts[row + 1])
        for entry in entries:
            atom, weight = atoms[chosen[entry]], coef[entry]
            for i in range(len(residual)):
                residual[i] -= weight * atom[i]
        if is_holed:
            for i in range(len(residual)):
                if residual[i] != residual[i]:
                    residual[i] = 0
        for entry in entries:
            pull, products, weight = gradient[chosen[entry]], gram[chosen[entry]], np.conj(coef[entry])
            for i in range(len(residual)):
                pull[i] += weight * residual[i]
            for other in entries:
                products[chosen[other]] += weight * coef[other]
