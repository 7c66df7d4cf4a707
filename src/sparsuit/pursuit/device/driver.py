"""Cut a job into chunks that fit the device, and give each signal more room until it stops."""

import functools
import importlib
from collections.abc import Callable, Iterator
from typing import Any, NamedTuple

import numpy as np

from sparsuit._runtime.chunks import run_chunks
from sparsuit._runtime.devices import Device, to_host
from sparsuit._runtime.types import Array
from sparsuit.pursuit.code_length import exact_share
from sparsuit.pursuit.device import lockstep
from sparsuit.pursuit.device.batch import Atoms, Batch, Trace, to_unit_peak
from sparsuit.pursuit.device.result import Piece
from sparsuit.pursuit.device.stops import find_stops
from sparsuit.pursuit.request import Request
from sparsuit.pursuit.result import Stop

# The most that the fused kernels' registers hold.
_FUSED_ATOMS, _FUSED_STEPS, _FUSED_LENGTH = 8192, 64, 64
# A pursuit of unknown length first gets room for this many steps.
_FIRST_STEPS = 16


class Job(NamedTuple):
    """`read(chunk)` gives signals in columns, their mask or None, and their `max_residual`."""

    atoms: Atoms
    request: Request
    n_signals: int
    read: Callable[[slice], tuple[Any, Array | None, Any]]
    is_open_ended: bool
    is_masked: bool = False
    are_atoms: bool = False  # signal i is atom i, and may not use it
    n_planes: int = 1  # real numbers in an entry of an atom
    n_channels: int = 1


def pursue_on_device(job: Job, *, progress: bool) -> tuple[list[Piece], Array]:
    """The finished signals, and the numbers of those that are left for the compiled kernels."""
    device, rounds = job.atoms.device, list(_rounds(job))
    if not (rounds and np.isfinite(to_host(job.atoms.norms)).all()):
        return [], np.arange(job.n_signals)
    pieces: list[Piece] = []
    left = [np.zeros(0, np.int64)]

    def fitting(turn: int) -> int:
        return max(device.block_bytes // rounds[turn].bytes_each, 1)

    def pursue(batch: Batch, turn: int) -> None:
        piece = _step(job, batch, rounds[turn])
        is_done = piece.stop < Stop.OUT_OF_ROOM
        if is_done.all():
            pieces.append(piece)
            return
        pieces.append(piece.take(device, np.flatnonzero(is_done)))
        goes_on = (piece.stop == Stop.OUT_OF_ROOM) & (turn + 1 < len(rounds))
        left.append(to_host(batch.numbers)[~is_done & ~goes_on])
        if len(again := np.flatnonzero(goes_on)):
            for at in range(0, len(again), size := fitting(turn + 1)):
                pursue(batch.take(device.xp, device.put(again[at : at + size])), turn + 1)

    with np.errstate(all="ignore"):  # signals that have finished are still stepped, through 0 / 0
        run_chunks(
            lambda chunk, _: pursue(_load(job, chunk), 0),
            job.n_signals,
            fitting(0),
            n_jobs=1,
            progress=progress,
            seconds_each=0.0,
        )
    return pieces, np.sort(np.concatenate(left))


class _Round(NamedTuple):
    trace: Callable[..., Trace]
    n_steps: int
    bytes_each: int


def _rounds(job: Job) -> Iterator[_Round]:
    n_atoms, length = job.atoms.rows.shape
    most = min(job.request.most_atoms(length), n_atoms - job.are_atoms)
    n_steps, earlier = min(most, _FIRST_STEPS) if job.is_open_ended else most, 0
    while n_steps > earlier:
        yield _fastest_round(job, n_steps)
        n_steps, earlier = min(4 * n_steps, most), n_steps


def _fastest_round(job: Job, n_steps: int) -> _Round:
    atoms, request, search = job.atoms, job.request, None
    if not (job.is_masked or atoms.is_complex) and _can_fuse(atoms.device):
        from sparsuit.pursuit.device import fused, fused_search

        if atoms.rows.shape[0] <= _FUSED_ATOMS and n_steps <= _FUSED_STEPS:
            return _Round(fused.trace, n_steps, fused.bytes_each(atoms, n_steps))
        if atoms.rows.shape[1] <= _FUSED_LENGTH and not (request.ols or request.positive or request.ridge):
            search = fused_search.best_atoms
    size = lockstep.bytes_each(atoms, n_steps, has_scores=search is None)
    return _Round(functools.partial(lockstep.trace, search=search), n_steps, size)


def _can_fuse(device: Device) -> bool:
    return device.is_gpu and _triton_runs()


@functools.cache
def _triton_runs() -> bool:
    """Triton may be installed and still lack a C compiler, Python's headers, or support for the card."""
    try:
        return bool(importlib.import_module("sparsuit.pursuit.device.fused_probe").can_launch())
    except Exception:  # each of those has an error of its own
        return False


def _load(job: Job, chunk: slice) -> Batch:
    device, xp = job.atoms.device, job.atoms.device.xp
    columns, observed, max_residual = job.read(chunk)
    values, mask = device.put(columns, job.atoms.rows.dtype).mT, None
    if observed is not None:
        mask = device.put(observed).mT
        values, mask = xp.where(mask, values, 0.0), xp.astype(mask, xp.float64)
    values, scales = to_unit_peak(xp, values)
    numbers, energies = device.arange(chunk.start, chunk.stop), xp.linalg.vector_norm(values, axis=1) ** 2
    targets = (device.put(max_residual, xp.float64) / scales) ** 2 if job.is_open_ended else None
    return Batch(numbers, values, scales, energies, targets, mask, numbers if job.are_atoms else None)


def _step(job: Job, batch: Batch, round_: _Round) -> Piece:
    device, xp, request, n_steps = job.atoms.device, job.atoms.device.xp, job.request, round_.n_steps
    floors = exact_share(request.precision) * batch.energies
    floors = floors if batch.targets is None else xp.maximum(batch.targets, floors)
    trace = round_.trace(job.atoms, batch, request, n_steps, floors)
    sizes, energies, stop = find_stops(device, batch, trace, request, n_planes=job.n_planes, n_channels=job.n_channels)
    rows = device.arange(0, sizes.shape[0])
    coef = trace.coef[rows[:, None], sizes[:, None] - 1, device.arange(0, n_steps)]
    coef = coef * (batch.scales[:, None] / job.atoms.norms[trace.atoms])
    return Piece(batch.numbers, sizes, trace.atoms, coef, xp.sqrt(energies) * batch.scales, stop)
