"""`omp` and `self_express` as jobs for a device.

Each gives the signals that it finished, and the numbers of the rest; or None, if the job is not one for a device.
"""

from typing import Any

from sparsuit._runtime.hardware import Hardware
from sparsuit._runtime.types import Array, Matrix
from sparsuit.pursuit.device.batch import Atoms, can_hold
from sparsuit.pursuit.device.driver import Job, pursue_on_device
from sparsuit.pursuit.device.result import Piece
from sparsuit.pursuit.problem import Problem
from sparsuit.pursuit.request import Request


def code_on_device(
    problem: Problem, request: Request, limits: Array, hardware: Hardware
) -> tuple[list[Piece], Array | None]:
    """A device needs separate signals, and a matrix that it can hold dense."""
    is_batch = problem.n_tasks > 0 and problem.signals_per_task == 1 and not request.keep_path
    if problem.has_operators or not (is_batch and hardware.device and can_hold(hardware.device, problem.matrices[0])):
        return [], None
    has_complex_atoms = problem.encoding.has_complex_atoms
    job = Job(
        Atoms(hardware.device, problem.matrices[0].T, is_complex=problem.is_complex),
        request,
        problem.n_tasks,
        lambda chunk: (*problem.columns(chunk), limits[chunk]),
        is_open_ended=request.by_code_length or bool((limits if limits.strides[0] else limits[:1]).any()),
        is_masked=problem.observed is not None,
        n_planes=1 + has_complex_atoms,
        n_channels=1 + (problem.is_complex and not has_complex_atoms),
    )
    return pursue_on_device(job, progress=hardware.progress)


def express_on_device(
    points: Matrix, request: Request, limit: float, hardware: Hardware
) -> tuple[list[Piece], Array | None]:
    if not (hardware.device and can_hold(hardware.device, points)):
        return [], None
    atoms = Atoms(hardware.device, points, is_complex=False)

    def read(chunk: slice) -> tuple[Any, None, Any]:
        return atoms.rows[chunk, :].mT * atoms.norms[chunk], None, limit * atoms.norms[chunk]

    job = Job(atoms, request, points.shape[0], read, is_open_ended=limit > 0, are_atoms=True)
    return pursue_on_device(job, progress=hardware.progress)
