"""Where a job runs."""

from typing import Any, NamedTuple

from sparsuit._runtime.chunks import thread_count
from sparsuit._runtime.devices import Device


class Hardware(NamedTuple):
    """Threads, a Dask cluster or a device, and whether to show progress."""

    n_jobs: int | None = None
    client: Any = None
    device: Device | None = None  # None for the compiled kernels, which are the fastest on a CPU
    progress: bool = False

    @classmethod
    def of(cls, n_jobs: int | None, client: Any, device: Any, progress: bool, *, home: Device | None) -> Hardware:
        """From the user's arguments. `home` is where the data is."""
        if n_jobs is not None:
            thread_count(n_jobs)  # refuses a bad one
        if client is None:
            return cls(n_jobs, None, _choose_device(device, home), progress)
        if not hasattr(client, "scatter"):
            raise ValueError(f"client must be a dask.distributed.Client, not {client!r}")
        if device not in (None, "cpu"):
            raise ValueError("client and device cannot be combined: a cluster's workers use their CPUs")
        return cls(n_jobs, client, None, progress)


def _choose_device(wanted: Any, home: Device | None) -> Device | None:
    if wanted is None:
        return home if home and home.is_gpu else None
    if isinstance(wanted, Device):
        return wanted
    kind = str(wanted).partition(":")[0]
    if kind not in ("cpu", "cuda"):
        raise ValueError(f"device must be 'cpu', 'cuda' or 'cuda:N', not {wanted!r}")
    if kind == "cpu":
        return None
    if home and home.is_gpu and str(wanted) == "cuda":
        return home
    try:
        import torch
    except ImportError:
        raise ValueError(f"device={wanted!r} needs PyTorch; install sparsuit's gpu extra") from None
    if (torch.device(wanted).index or 0) >= (count := torch.cuda.device_count()):
        raise ValueError(f"device is {wanted!r}, but PyTorch finds {count} GPU(s)")
    return Device(torch.empty(0, device=wanted))
