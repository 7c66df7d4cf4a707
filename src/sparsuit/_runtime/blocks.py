"""Run blocks of work on threads, with progress and a prompt Ctrl-C."""

import contextlib
import functools
import itertools
import math
import os
import threading
from collections.abc import Callable, Iterable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from typing import Any, TypeVar

import numpy as np

from sparsuit._runtime.checks import check_count, in_memory
from sparsuit._runtime.distributed import chunk_length, is_dask, results_from
from sparsuit._runtime.progress import counting_steps, is_shown, with_bar
from sparsuit._runtime.types import Array, Matrix

Item = TypeVar("Item")
Result = TypeVar("Result")

_BLOCK_SECONDS, _REMOTE_SECONDS = 0.05, 1.0
_BLOCK_BYTES = 16 << 20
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


def block_size(
    n_items: int, *, seconds_each: float, bytes_each: float, at_least: int, is_remote: bool, chunk: int = 1
) -> int:
    """Items in a block: short, small, and enough blocks to share. It never depends on the threads.

    To read any of a Dask array's `chunk` items costs as much as to read them all, so blocks follow them.
    """
    by_time = (_REMOTE_SECONDS if is_remote or chunk > 1 else _BLOCK_SECONDS) / seconds_each
    to_share = max(n_items / 16, 4 * INLINE_SECONDS / seconds_each)
    size = max(int(min(max(min(by_time, to_share), at_least), max(_BLOCK_BYTES / bytes_each, chunk))), 1)
    return size - size % chunk if size >= chunk else math.ceil(chunk / math.ceil(chunk / size))


def run_blocks(
    work: Callable[[Any, Array], Result],
    n_items: int,
    size: int,
    *,
    n_jobs: int | None,
    progress: bool = False,
    seconds_each: float = np.inf,
    read: Callable[[slice], Any] = lambda block: block,
    client: Any = None,
    gather: Callable[[Iterable[Result]], Any] = list,
) -> Any:
    """Call `work(read(block), cancelled)` on consecutive slices of the items, and `gather` the results in order.

    `cancelled[0]` turns true on Ctrl-C or when another block fails. Long work should poll it.
    With a Dask client, `work` runs on the cluster, and `read` here. Work of no time runs on this thread.
    """
    threads = thread_count(n_jobs)
    blocks = [slice(start, min(start + size, n_items)) for start in range(0, n_items, size)]
    cancelled = np.zeros(1, np.bool_)

    def run(block: slice) -> Result:
        return work(read(block), cancelled)

    def collect(finished: Iterable[Result]) -> Any:
        return gather(with_bar(finished, blocks) if len(blocks) > 1 and is_shown(progress) else finished)

    with serial_blas(), counting_steps(progress and len(blocks) == 1):
        if client is not None:
            with contextlib.closing(results_from(client, work, map(read, blocks))) as finished:
                return collect(finished)
        if n_items * seconds_each <= (INLINE_SECONDS if threads > 1 else _BLOCK_SECONDS):
            return collect(map(run, blocks))
        # Even one block goes to a worker, since Python handles Ctrl-C only between kernels.
        with ThreadPoolExecutor(threads) as pool:
            try:
                return collect(pool.map(run, blocks))
            except BaseException:
                cancelled[0] = True
                pool.shutdown(cancel_futures=True)
                raise


def run_each(
    work: Callable[[Item], Result], items: Sequence[Item], *, n_jobs: int | None, progress: bool = False
) -> list[Result]:
    """`[work(item) for item in items]`, on threads."""
    seconds = np.inf if len(items) > 1 and thread_count(n_jobs) > 1 else 0.0
    return run_blocks(
        lambda block, _: work(items[block.start]), len(items), 1, n_jobs=n_jobs, progress=progress, seconds_each=seconds
    )


def run_stepwise(
    work: Callable[[slice, Array], Result], n_items: int, *, n_jobs: int | None, progress: bool
) -> list[Result]:
    """`run_blocks`, one item a block, for work that returns to Python often. One item then needs no thread."""
    return run_blocks(work, n_items, 1, n_jobs=n_jobs, progress=progress, seconds_each=0.0 if n_items == 1 else np.inf)


def map_rows(
    work: Callable[[Matrix], Array], matrix: Matrix, *, n_jobs: int | None, client: Any = None, row_size: int = 0
) -> Array:
    """Stack `work(rows)` over blocks of rows. It needs about `row_size` numbers for each, or as many as they hold.

    The work is taken to be light, so only a Dask array is worth a cluster.
    """
    size = max(_BLOCK_BYTES // (32 * (row_size or matrix.shape[1])), 256)
    chunk = chunk_length(matrix, 0)
    return run_blocks(
        functools.partial(_in_parts, work, size),
        matrix.shape[0],
        chunk * max(size // chunk, 1),
        n_jobs=n_jobs,
        seconds_each=np.inf if matrix.shape[0] > size else 0.0,
        read=matrix.__getitem__,
        client=client if is_dask(matrix) else None,
        gather=lambda parts: join_parts([part] for block in parts for part in block)[0],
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


@functools.cache
def _blas() -> Any:
    import scipy.linalg  # noqa: F401  Kernels call SciPy's BLAS, and only a loaded one is found.
    from threadpoolctl import ThreadpoolController

    return ThreadpoolController().select(user_api="blas")


class _SerialBlas:
    """Holds BLAS to one thread. The limit is process-wide, so only the last user to leave lifts it."""

    def __init__(self) -> None:
        self.lock = threading.Lock()
        self.users = 0
        self.limit: Any = None

    @contextlib.contextmanager
    def __call__(self) -> Iterator[None]:
        with self.lock:
            if self.users == 0:
                self.limit = _blas().limit(limits=1)
            self.users += 1
        try:
            yield
        finally:
            with self.lock:
                self.users -= 1
                if self.users == 0:
                    self.limit.restore_original_limits()

    def reset_in_child(self) -> None:
        """A fork copies the count and the lock, but not the threads that would release them."""
        if self.users:
            self.limit.restore_original_limits()
        self.lock, self.users = threading.Lock(), 0


serial_blas = _SerialBlas()
if hasattr(os, "register_at_fork"):
    os.register_at_fork(after_in_child=serial_blas.reset_in_child)
