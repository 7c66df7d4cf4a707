"""Each residual's best atom in one Triton kernel. With short atoms, storing the products is the main cost."""

import torch
import triton
import triton.language as tl

from sparsuit._runtime.devices import Tensor
from sparsuit.pursuit.device.batch import Atoms
from sparsuit.pursuit.device.fused import as_torch

# The sides of one thread block's tile.
_SIGNALS, _ATOMS = 64, 32


def best_atoms(atoms: Atoms, residuals: Tensor, own: Tensor) -> Tensor:
    """The atom most correlated with each residual, other than its `own`."""
    (n_atoms, length), n_signals = atoms.rows.shape, residuals.shape[0]
    inputs = [as_torch(each) for each in (residuals, own, atoms.rows)]
    best = torch.empty_like(inputs[1])
    with torch.cuda.device_of(best):
        _search[(triton.cdiv(n_signals, _SIGNALS),)](
            *inputs, best, n_signals, n_atoms, length, _SIGNALS, _ATOMS, max(triton.next_power_of_2(length), 16)
        )
    return best if torch.is_tensor(own) else atoms.device.xp.from_dlpack(best)


@triton.jit(do_not_specialize=["n_signals", "n_atoms"])
def _search(
    residuals: tl.tensor,
    own: tl.tensor,
    atoms: tl.tensor,
    out: tl.tensor,
    n_signals: int,
    n_atoms: int,
    length: int,
    SIGNALS: tl.constexpr,
    ATOMS: tl.constexpr,
    LENGTH: tl.constexpr,
) -> None:
    signals, entries = tl.program_id(0).to(tl.int64) * SIGNALS + tl.arange(0, SIGNALS), tl.arange(0, LENGTH)
    is_signal, is_entry = signals < n_signals, entries < length
    rows = tl.load(residuals + signals[:, None] * length + entries, is_signal[:, None] & is_entry, 0)
    barred = tl.load(own + signals, is_signal, -1).to(tl.int32)
    best, leaders = tl.zeros([SIGNALS, ATOMS], tl.float64), tl.zeros([SIGNALS, ATOMS], tl.int32)
    first = 0
    while first < n_atoms:
        numbers = first + tl.arange(0, ATOMS)
        tile = tl.load(
            atoms + numbers.to(tl.int64) * length + entries[:, None], (numbers < n_atoms) & is_entry[:, None], 0
        )
        scores = tl.abs(tl.dot(rows, tile, out_dtype=tl.float64))
        is_better = (scores > best) & (numbers != barred[:, None])
        best, leaders = tl.where(is_better, scores, best), tl.where(is_better, numbers, leaders)
        first += ATOMS
    # With no correlation at all, the first atom that is allowed.
    leaders = tl.where(best > 0, leaders, (barred == 0).to(tl.int32)[:, None])
    tl.store(out + signals, tl.min(tl.where(best == tl.max(best, 1)[:, None], leaders, n_atoms), 1), is_signal)
