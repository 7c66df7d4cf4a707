"""Hold BLAS to one thread while our own threads run."""

import contextlib
import functools
import os
import threading
from collections.abc import Iterator
from typing import Any


@functools.cache
def _libraries() -> list[Any]:
    import scipy.linalg  # noqa: F401  Kernels call SciPy's BLAS, and only a loaded one is found.
    from threadpoolctl import ThreadpoolController

    return ThreadpoolController().select(user_api="blas").lib_controllers


class _SerialBlas:
    """Holds BLAS to one thread. The limit is process-wide, so only the last user to leave lifts it."""

    def __init__(self) -> None:
        self.lock = threading.Lock()
        self.users = 0
        self.counts: list[int] = []

    @contextlib.contextmanager
    def __call__(self) -> Iterator[None]:
        with self.lock:
            if self.users == 0:
                self.counts = [library.get_num_threads() for library in _libraries()]
                self._set([1] * len(self.counts))
            self.users += 1
        try:
            yield
        finally:
            with self.lock:
                self.users -= 1
                if self.users == 0:
                    self._set(self.counts)

    def _set(self, counts: list[int]) -> None:
        """threadpoolctl's own `limit` takes as long as a small pursuit."""
        for library, count, given in zip(_libraries(), counts, self.counts, strict=True):
            if given > 1:
                library.set_num_threads(count)

    def reset_in_child(self) -> None:
        """A fork copies the count and the lock, but not the threads that would release them."""
        if self.users:
            self._set(self.counts)
        self.lock, self.users = threading.Lock(), 0


serial_blas = _SerialBlas()
if hasattr(os, "register_at_fork"):
    os.register_at_fork(after_in_child=serial_blas.reset_in_child)
