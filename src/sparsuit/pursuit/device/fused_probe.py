"""Try the smallest Triton kernel, to learn whether the fused ones can run."""

import torch
import triton
import triton.language as tl


def can_launch() -> bool:
    if torch.version.hip is not None:  # the fused kernels are laid out for NVIDIA's warps of 32 threads
        return False
    flag = torch.zeros(1, dtype=torch.float64, device="cuda")
    _raise_flag[(1,)](flag)
    return bool(flag.item() == 1)


@triton.jit
def _raise_flag(flag: tl.tensor) -> None:
    tl.store(flag, 1.0)
