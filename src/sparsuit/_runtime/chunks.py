"""Run chunks of work on threads, with progress and a prompt Ctrl-C."""

import contextlib
import contextvars
import functools
import itertools
import math
import os
from collections.abc import Callable, Iterable, Sequence
from concurrent.futures import ThreadPoolExecutor
from typing import Any

import numpy as np

from sparsuit._runtime.blas import serial_blas
from sparsuit._runtime.checks import check_count, in_memory
from sparsuit._runtime.distributed import chunk_length, is_dask, results_from
from sparsuit._runtime.progress import counting_steps, is_shown, with_bar
from sparsuit._runtime.types import Array, Matrix

# A chunk is short enough for a prompt Ctrl-C. On a cluster it must outlast the scheduler's delay.
_CHUNK_SECONDS, _REMOTE_SECONDS = 0.05, 1.0
# Each thread holds a chunk, so this bounds the memory beyond the data's.
_CHUNK_BYTES = 16 << 20
#: Below this, starting threads costs more than they save.
INLINE_SECONDS = 5e-4


def thread_count(n_jobs: int | None) -> int:
    """Threads to use. None is every core that the process may use; -1 too, -2 all but one."""
    if n_jobs is not None and not (isinstance(n_jobs, int | np.integer) and n_jobs < 0):
        return check_count("n_jobs", n_jobs)
    cores = len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1
    if n_jobs is not None:
        return max(cores + 1 + int(n_jobs), 1)
    share = os.environ.get("OMP_NUM_THREADS", "")  # how joblib and Dask tell a worker its share
    return min(cores, int(share)) if share.isdigit() and int(share) > 0 else cores


def chunk_size(
    n_items: int, *, seconds_each: float, bytes_each: float, at_least: int, is_remote: bool, stored: int = 1
) -> int:
    """Items in a chunk: short, small, and enough chunks to share. It never depends on the threads.

    To read any of the items that a Dask array has `stored` together costs as much as to read them all.
    """
    by_time = (_REMOTE_SECONDS if is_remote or stored > 1 else _CHUNK_SECONDS) / seconds_each
    to_share = max(n_items / 16, 4 * INLINE_SECONDS / seconds_each)
    size = max(int(min(max(min(by_time, to_share), at_least), max(_CHUNK_BYTES / bytes_each, stored))), 1)
    return size - size % stored if size >= stored else math.ceil(stored / math.ceil(stored / size))


def run_chunks[Result](
    work: Callable[[Any, Array], Result],
    n_items: int,
    size: int,
    *,
    n_jobs: int | None,
    progress: bool = False,
    seconds_each: float = np.inf,
    read: Callable[[slice], Any] = lambda chunk: chunk,
    client: Any = None,
    gather: Callable[[Iterable[Result]], Any] = list,
) -> Any:
    """Call `work(read(chunk), cancelled)` on consecutive slices of the items, and `gather` the results in order.

    `cancelled[0]` turns true on Ctrl-C or when another chunk fails. Long work should poll it.
    With a Dask client, `work` runs on the cluster, and `read` here. Work of no time runs on this thread.
    """
    threads = thread_count(n_jobs)
    chunks = [slice(start, min(start + size, n_items)) for start in range(0, n_items, size)]
    cancelled = np.zeros(1, np.bool_)

    def run(chunk: slice) -> Result:
        return work(read(chunk), cancelled)

    def collect(finished: Iterable[Result]) -> Any:
        return gather(with_bar(finished, chunks) if len(chunks) > 1 and is_shown(progress) else finished)

    is_brief = client is None and len(chunks) == 1 and 0 < n_items * seconds_each < INLINE_SECONDS
    if is_brief and not is_shown(progress):  # holding BLAS would add a tenth to its time
        return gather([run(chunks[0])])
    with serial_blas(), counting_steps(progress and len(chunks) == 1):
        if client is not None:
            with contextlib.closing(results_from(client, work, map(read, chunks))) as finished:
                return collect(finished)
        is_shared = threads > 1 and len(chunks) > 1
        if n_items * seconds_each <= (INLINE_SECONDS if is_shared else _CHUNK_SECONDS):
            return collect(map(run, chunks))
        # Even one chunk goes to a worker, since Python handles Ctrl-C only between kernels.
        contexts = [contextvars.copy_context() for _ in chunks]  # which hold the step counter
        with ThreadPoolExecutor(threads) as pool:
            try:
                return collect(pool.map(lambda context, chunk: context.run(run, chunk), contexts, chunks))
            except BaseException:
                cancelled[0] = True
                pool.shutdown(cancel_futures=True)
                raise


def run_each[Item, Result](
    work: Callable[[Item], Result], items: Sequence[Item], *, n_jobs: int | None, progress: bool = False
) -> list[Result]:
    """`[work(item) for item in items]`, on threads."""
    seconds = np.inf if len(items) > 1 and thread_count(n_jobs) > 1 else 0.0
    return run_chunks(
        lambda chunk, _: work(items[chunk.start]), len(items), 1, n_jobs=n_jobs, progress=progress, seconds_each=seconds
    )


def map_rows(
    work: Callable[[Matrix], Array], matrix: Matrix, *, n_jobs: int | None, client: Any = None, row_size: int = 0
) -> Array:
    """Stack `work(rows)` over chunks of rows. It needs about `row_size` numbers for each, or as many as they hold.

    The work is taken to be light, so only a Dask array is worth a cluster.
    """
    size = max(_CHUNK_BYTES // (32 * (row_size or matrix.shape[1])), 256)
    stored = chunk_length(matrix, 0)
    return run_chunks(
        functools.partial(_in_parts, work, size),
        matrix.shape[0],
        stored * max(size // stored, 1),
        n_jobs=n_jobs,
        seconds_each=np.inf if matrix.shape[0] > size else 0.0,
        read=matrix.__getitem__,
        client=client if is_dask(matrix) else None,
        gather=lambda parts: join_parts([part] for chunk in parts for part in chunk)[0],
    )


def _in_parts(work: Callable[[Matrix], Array], size: int, rows: Matrix, _: Array) -> list[Array]:
    rows = in_memory(rows)
    return [work(rows if size >= rows.shape[0] else rows[at : at + size]) for at in range(0, rows.shape[0], size)]


def join_parts(parts: Iterable[Sequence[Array]]) -> Sequence[Array]:
    """Concatenate the parts' first arrays, their second, and so on. Each part is let go before the next is taken."""
    parts = iter(parts)
    first, second = next(parts), next(parts, None)
    if second is None:
        return first
    buffers, lengths = [bytearray() for _ in first], [0] * len(first)  # a bytearray grows in place
    for part in itertools.chain([first, second], parts):
        for at, array in enumerate(part):
            buffers[at].extend(np.ascontiguousarray(array, first[at].dtype).reshape(-1).view(np.uint8).data)
            lengths[at] += len(array)
    joined = zip(buffers, lengths, first, strict=True)
    return [np.frombuffer(buffer, like.dtype).reshape(length, *like.shape[1:]) for buffer, length, like in joined]
