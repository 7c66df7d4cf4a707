"""Run blocks of work on a Dask cluster. Only this file imports Dask, and only when a client is given."""

from collections import deque
from collections.abc import Callable, Generator, Iterable
from typing import Any

import numpy as np

from sparsuit._runtime.types import Array

# Blocks in flight for each worker thread: enough to hide the transfers, and few enough to bound memory.
_AHEAD = 3


def results_from(client: Any, work: Callable[[Any, Array], Any], inputs: Iterable[Any]) -> Generator[Any]:
    """`work(input, cancelled)` for each input, in order. `work`, with all that it holds, is sent once.

    Dask arrays within an input are computed where the work runs.
    """
    import dask

    shared = client.scatter([work], broadcast=True, hash=False)[0]
    pending: deque[Any] = deque()
    window = _AHEAD * max(sum(client.nthreads().values()), 1)
    try:
        for each in inputs:
            pending.append(client.compute(dask.delayed(_run, pure=False)(shared, each)))
            if len(pending) >= window:
                yield pending.popleft().result()
        while pending:
            yield pending.popleft().result()
    finally:
        client.cancel([*pending, shared])


def _run(work: Callable[[Any, Array], Any], given: Any) -> Any:
    from sparsuit._runtime.blocks import serial_blas

    with serial_blas():
        return work(given, np.zeros(1, np.bool_))
