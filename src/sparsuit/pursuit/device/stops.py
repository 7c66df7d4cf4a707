"""Apply the stopping rules to whole traces."""

import numpy as np

from sparsuit._runtime.devices import Device, Tensor, to_host
from sparsuit._runtime.types import Array
from sparsuit.pursuit.code_length import (
    CHANCE_BITS,
    LONG_SHARE,
    LUCK_BITS,
    NOISE_BITS,
    PATIENCE_BITS,
    exact_share,
    scattered_bits,
)
from sparsuit.pursuit.device.batch import Batch, Trace
from sparsuit.pursuit.request import Request
from sparsuit.pursuit.result import Stop

# A step is sound if it loses less precision than this, and lowers the energy by more than rounding could.
_MAX_SPREAD, _OF_SIGNAL, _OF_RESIDUAL = 1e6, 1e-22, 1e-14


def find_stops(
    device: Device, batch: Batch, trace: Trace, request: Request, *, n_planes: int, n_channels: int
) -> tuple[Tensor, Tensor, Array]:
    """For each signal: how many atoms it keeps, the energy that they leave, and its `Stop`."""
    xp, n_steps, first = device.xp, trace.atoms.shape[1], batch.energies[:, None]
    sizes, energies = device.arange(0, n_steps + 1), xp.concat([first, trace.energies], axis=1)
    is_sound = (1 - _OF_RESIDUAL) * energies[:, :-1] - trace.energies > _OF_SIGNAL * first * trace.spreads
    is_sound &= trace.spreads < _MAX_SPREAD
    if request.positive:
        is_sound &= xp.all((trace.coef > 0) | (sizes[1:] > sizes[1:, None]), axis=2)

    rules = {
        Stop.UNSOUND: ~xp.concat([first < xp.inf, is_sound], axis=1),
        Stop.EXACT_FIT: energies <= exact_share(request.precision) * first,
    }
    if batch.targets is not None:
        rules[Stop.MAX_RESIDUAL] = energies <= batch.targets[:, None]
    if request.by_code_length:
        best, rules[Stop.CODE_LENGTH] = _by_code_length(device, batch, energies, request, n_planes, n_channels)
    ends = {request.n_atoms - (batch.own is not None): Stop.LEAST_SQUARES, request.n_nonzero: Stop.N_NONZERO}
    rules[ends.get(n_steps, Stop.OUT_OF_ROOM)] = xp.broadcast_to(sizes == n_steps, energies.shape)

    are_met = xp.reshape(xp.stack(list(rules.values()), axis=2), (energies.shape[0], -1))
    earliest = xp.argmax(xp.astype(are_met, xp.uint8), axis=1)
    size, rule = earliest // len(rules), earliest % len(rules)
    rows, is_cut_back = device.arange(0, energies.shape[0]), np.zeros(1, bool)
    if request.by_code_length:
        last, size = size, best[rows, size]
        is_cut_back = to_host(size != last)
    kept = energies[rows, size]
    stop = np.array(list(rules), np.uint8)[to_host(xp.astype(rule, xp.uint8))]
    stop[is_cut_back & (stop < Stop.OUT_OF_ROOM)] = Stop.CODE_LENGTH
    return size, kept, stop


def _by_code_length(
    device: Device, batch: Batch, energies: Tensor, request: Request, n_planes: int, n_channels: int
) -> tuple[Tensor, Tensor]:
    """After each step: the best size so far, and whether to give up. `code_length.py`, on a device's arrays."""
    xp, sizes = device.xp, device.arange(0, energies.shape[1])
    counts = device.zeros((1, 1), xp.float64) + batch.values.shape[1]
    total = n_planes * (counts if batch.observed is None else xp.sum(batch.observed, axis=1, keepdims=True))
    inside = n_planes * xp.astype(sizes, xp.float64)
    outside = total - inside
    shares = xp.clip(energies / energies[:, :1], exact_share(request.precision))
    capped = xp.minimum(shares, outside / total)
    bits = outside * xp.log2(capped * total / outside) + inside * xp.log2((1 - capped) * total / inside)
    bits = xp.where((inside > 0) & (outside > 0), (n_channels * bits + xp.log2(total)) / 2, 0.0)
    naming = device.put(np.array([scattered_bits(size, request.n_atoms) for size in range(energies.shape[1])]))
    bits = bits + naming

    best = xp.argmin(xp.where(sizes <= sizes[:, None], bits[:, None, :], xp.inf), axis=2)
    behind = bits - xp.take_along_axis(bits, best, axis=1)
    best_share, best_inside = xp.take_along_axis(shares, best, axis=1), n_planes * xp.astype(best, xp.float64)
    gained = 0.5 * n_channels * (total - best_inside) * xp.log2(best_share / shares)
    expected = CHANCE_BITS * (n_channels - 1) + xp.clip(-0.5 * xp.log2(best_share), max=LUCK_BITS)
    spent = xp.take_along_axis(xp.broadcast_to(naming, bits.shape), sizes - best, axis=1)
    slack = NOISE_BITS + PATIENCE_BITS * xp.sqrt(best_share)
    is_noise = spent + expected * (inside - best_inside) - gained > slack
    return best, (behind > PATIENCE_BITS) & (sizes > 2 * best) & (is_noise | (inside > LONG_SHARE * total))
