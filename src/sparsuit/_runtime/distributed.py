"""Run chunks of work on a Dask cluster. Dask is imported only when a client is given."""

from collections import deque
from collections.abc import Callable, Generator, Iterable
from concurrent.futures import CancelledError
from itertools import islice
from typing import Any

import numpy as np
from scipy import sparse

from sparsuit._runtime.blas import serial_blas
from sparsuit._runtime.types import Array, Matrix

# Chunks in flight for each worker thread: enough to hide the transfers, and few enough to bound memory.
_AHEAD = 3
# A job that is lost more often than this is probably what kills its workers.
_MAX_RESENDS = 2


def is_dask(value: Any) -> bool:
    return hasattr(value, "dask") and hasattr(value, "chunks")


def chunk_length(array: Any, axis: int) -> int:
    return max(array.chunksize[axis], 1) if is_dask(array) else 1


def computed(array: Any, client: Any) -> Any:
    """A Dask array's values, from the cluster if there is one. Any other array is returned as it is."""
    return array.compute(scheduler=client) if is_dask(array) else array


def gather_sparse(array: Any) -> Matrix:
    """A Dask array with sparse chunks, as one SciPy array. Made dense, even one chunk might not fit in memory."""
    import dask

    chunks = dask.compute(*array.to_delayed().ravel())
    blocks = np.empty(len(chunks), object)
    for at, chunk in enumerate(chunks):
        blocks[at] = sparse.csr_array(chunk.reshape((chunk.shape[0], -1)).tocsr())
    return sparse.block_array(blocks.reshape(array.numblocks[0], -1), format="csr").reshape(array.shape).tocsr()


def results_from(client: Any, work: Callable[[Any, Array], Any], inputs: Iterable[Any]) -> Generator[Any]:
    """`work(input, cancelled)` for each input, in order. `work`, with all that it holds, is sent once.

    Dask arrays within an input are computed where the work runs.
    """
    import dask

    def send() -> Any:
        if not client.nthreads():  # an adaptive cluster starts workers for a task, and not for data
            client.submit(int, pure=False).result()
        return client.scatter([work], broadcast=True, hash=False)[0]

    def submit(given: Any) -> tuple[Any, Any]:
        return given, client.compute(dask.delayed(_run, pure=False)(shared, given))

    def top_up() -> None:
        wanted = _AHEAD * max(sum(client.nthreads().values()), 1)  # a cluster may have grown
        pending.extend(map(submit, islice(inputs, max(wanted - len(pending), 0))))

    shared, inputs, resends = send(), iter(inputs), 0
    pending: deque[tuple[Any, Any]] = deque()
    try:
        top_up()
        while pending:
            try:
                result = pending[0][1].result()
            except CancelledError:  # Dask can run a task again, but not replace what was sent to workers that all died
                if (resends := resends + 1) > _MAX_RESENDS:
                    raise
                shared = send()
                pending = deque([submit(given) for given, _ in pending])
                continue
            pending.popleft()
            top_up()
            resends = 0
            yield result
    finally:
        client.cancel([shared, *(future for _, future in pending)])


def _run(work: Callable[[Any, Array], Any], given: Any) -> Any:
    with serial_blas():
        return work(given, np.zeros(1, np.bool_))
