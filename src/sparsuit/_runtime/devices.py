"""Arrays of other libraries, such as PyTorch and CuPy, and the devices that they live on."""

from dataclasses import dataclass
from functools import cached_property
from typing import Any

import array_api_compat as compat
import numpy as np
from scipy import sparse

from sparsuit._runtime.types import Array

#: An array of any library that follows the array API.
Tensor = Any

_DLPACK_GPUS = 2, 10, 13  # CUDA, ROCm and managed CUDA
# A chunk may take this share of a GPU's memory, or this many bytes of any other device's.
_GPU_SHARE, _OTHER_BYTES = 1 / 24, 64 << 20
_HALVES = {"float64": "float32", "complex128": "complex64"}


def to_host(array: Tensor) -> Array:
    if compat.is_torch_array(array):
        return array.numpy(force=True)
    return array.get() if compat.is_cupy_array(array) else np.from_dlpack(array)


class Foreign:
    """Another library's array, with enough of NumPy's interface to be checked and sliced where it is."""

    def __init__(self, array: Tensor) -> None:
        if compat.is_torch_array(array):  # NumPy has no gradients, and no bfloat16
            array = array.detach().float() if array.is_floating_point() and array.itemsize < 4 else array.detach()
        self.array, self.shape, self.ndim = array, tuple(array.shape), array.ndim

    @cached_property
    def device(self) -> Device:
        return Device(compat.array_namespace(self.array).empty(0, dtype=self.array.dtype, device=self.array.device))

    @cached_property
    def dtype(self) -> np.dtype:
        return to_host(self.device.sample).dtype

    @staticmethod
    def wrap(value: Any) -> Any:
        """`value`, wrapped if it is such an array."""
        is_foreign = not isinstance(value, np.ndarray) and hasattr(value, "__dlpack__") and _is_mutable(value)
        return Foreign(value) if is_foreign else value

    def __array__(self, dtype: Any = None, copy: bool | None = None) -> Array:
        return np.asarray(to_host(self.array), dtype)

    def __getitem__(self, key: Any) -> Foreign:
        if isinstance(key[-1], np.ndarray):
            return Foreign(self.device.xp.take(self.array, self.device.put(key[-1]), axis=-1))
        return Foreign(self.array[key])

    def reshape(self, shape: tuple[int, ...]) -> Foreign:
        return Foreign(self.device.xp.reshape(self.array, shape))

    @property
    def T(self) -> Foreign:
        return Foreign(self.array.mT)


def _is_mutable(value: Any) -> bool:
    return compat.is_array_api_obj(value) and compat.is_writeable_array(value)


def fetched(value: Any) -> Any:
    """`value`, as a NumPy array if it is another library's."""
    value = Foreign.wrap(value)
    return np.asarray(value) if isinstance(value, Foreign) else value


@dataclass(frozen=True, eq=False)
class Device:
    """A library and one of its devices, named by an array that lives there."""

    sample: Tensor

    @property
    def xp(self) -> Any:
        return compat.array_namespace(self.sample)

    @property
    def is_gpu(self) -> bool:
        return self.sample.__dlpack_device__()[0] in _DLPACK_GPUS

    @property
    def block_bytes(self) -> int:
        if not self.is_gpu:
            return _OTHER_BYTES
        if compat.is_cupy_array(self.sample):
            return int(_GPU_SHARE * self.sample.device.mem_info[1])
        return int(_GPU_SHARE * self.xp.cuda.get_device_properties(self.sample.device).total_memory)

    def nearest_dtype(self, dtype: Any) -> np.dtype:
        """`dtype`, or its half where the device lacks it, as Apple's GPUs lack float64."""
        wanted = np.dtype(dtype)
        if wanted.name in _HALVES and wanted.name not in self._dtype_names:
            return np.dtype(_HALVES[wanted.name])
        return wanted

    @cached_property
    def _dtype_names(self) -> frozenset[str]:
        return frozenset(self.xp.__array_namespace_info__().dtypes(device=self.sample.device))

    def put(self, array: Any, dtype: Any = None) -> Tensor:
        """Any array, as a dense one on this device."""
        xp, array = self.xp, Foreign.wrap(array)
        if isinstance(array, Foreign) and compat.array_namespace(array.array) is xp:
            moved = xp.asarray(array.array, device=self.sample.device)
        else:
            host = array.toarray() if sparse.issparse(array) else np.asarray(array)
            # PyTorch takes no read-only, reversed or byte-swapped array.
            native = self.nearest_dtype(host.dtype.newbyteorder("="))
            host = np.require(host, native, ["W", "F" if host.flags.f_contiguous else "C"])
            moved = xp.asarray(host, device=self.sample.device)
        return moved if dtype is None else xp.astype(moved, dtype, copy=False)

    def zeros(self, shape: tuple[int, ...], dtype: Any) -> Tensor:
        return self.xp.zeros(shape, dtype=dtype, device=self.sample.device)

    def arange(self, start: int, stop: int) -> Tensor:
        return self.xp.arange(start, stop, dtype=self.xp.int64, device=self.sample.device)

    def assign(self, array: Tensor, places: Tensor, values: Any) -> None:
        """`array.flat[places] = values` for a contiguous array. The array API lacks this."""
        flat = self.xp.reshape(array, (-1,))
        if compat.is_torch_array(array) or compat.is_cupy_array(array):
            flat[places] = values
        else:  # through a copy, since a view of another library's memory may be read-only
            host = np.array(to_host(flat))
            host[to_host(places)] = fetched(values)
            array[...] = self.xp.reshape(self.put(host), array.shape)


def home_of(*arrays: Any) -> Device | None:
    """Where results belong: with the first of these that is foreign, and on a GPU if any is."""
    devices = [array.device for array in map(Foreign.wrap, arrays) if isinstance(array, Foreign)]
    return max(devices, key=lambda device: device.is_gpu, default=None)
