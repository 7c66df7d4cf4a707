"""Keep compiled kernels on disk. A cache that is stale, damaged or full costs only a compilation."""

import contextlib
import functools
import hashlib
import numbers
import sys
from pathlib import Path
from types import ModuleType
from typing import Any

import numpy as np
from numba.core import caching


class KernelCache(caching.FunctionCache):
    def load_overload(self, signature: Any, context: Any) -> Any:
        try:
            return super().load_overload(signature, context)
        except Exception:  # unpickling a damaged file can raise anything
            with contextlib.suppress(OSError):
                self.flush()  # saving reads the index first, so it must be replaced
            return None

    def save_overload(self, signature: Any, compiled: Any) -> None:
        with contextlib.suppress(Exception):  # a full disk, or a damaged index that could not be replaced
            super().save_overload(signature, compiled)


@functools.cache
def source_stamp(module_name: str) -> str:
    """A digest of all that a module's kernels can freeze: its source, and that of the modules that it uses.

    A constant does not say which module it came from, so constants are digested by value.
    """
    digest = hashlib.sha256()
    for module in _modules_used_by(module_name):
        digest.update(Path(str(module.__file__)).read_bytes())
        for name, value in vars(module).items():
            if not name.startswith("__"):
                digest.update(_constant_bytes(value))
    return digest.hexdigest()[:12]


def _modules_used_by(module_name: str) -> list[ModuleType]:
    package = module_name.partition(".")[0]
    seen, queue = {module_name}, [module_name]
    while queue:
        for value in list(vars(sys.modules[queue.pop()]).values()):
            name = value.__name__ if isinstance(value, ModuleType) else getattr(value, "__module__", "")
            if str(name).startswith(package + ".") and name not in seen:
                seen.add(name)
                queue.append(name)
    return [sys.modules[name] for name in sorted(seen)]


def _constant_bytes(value: Any) -> bytes:
    """Nothing for a value that compiled code cannot read."""
    if isinstance(value, tuple):
        return b"".join(map(_constant_bytes, value))
    if isinstance(value, np.ndarray):
        return repr((value.dtype, value.tolist())).encode()
    return repr(value).encode() + b"," if isinstance(value, numbers.Number | str | bytes | np.dtype) else b""
