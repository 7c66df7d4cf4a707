"""Apply the stopping rules to whole traces."""

import numpy as np

from sparsuit._runtime.devices import Device, Tensor, to_host
from sparsuit._runtime.types import Array
from sparsuit.pursuit.code_length import PATIENCE_BITS, subset_bits
from sparsuit.pursuit.device.batch import Batch, Trace
from sparsuit.pursuit.result import Stop
from sparsuit.pursuit.settings import Settings, exact_share

# A step is sound if it loses less precision than this, and lowers the energy by more than rounding could.
_MAX_SPREAD, _OF_SIGNAL, _OF_RESIDUAL = 1e6, 1e-22, 1e-14


def find_stops(
    device: Device, batch: Batch, trace: Trace, settings: Settings, *, n_planes: int, n_channels: int
) -> tuple[Tensor, Tensor, Array]:
    """For each signal: how many atoms it keeps, the energy that they leave, and its `Stop`."""
    xp, n_steps, first = device.xp, trace.atoms.shape[1], batch.energies[:, None]
    sizes, energies = device.arange(0, n_steps + 1), xp.concat([first, trace.energies], axis=1)
    is_sound = (1 - _OF_RESIDUAL) * energies[:, :-1] - trace.energies > _OF_SIGNAL * first * trace.spreads
    is_sound &= trace.spreads < _MAX_SPREAD
    if settings.positive:
        is_sound &= xp.all((trace.coef > 0) | (sizes[1:] > sizes[1:, None]), axis=2)

    rules = {
        Stop.UNSOUND: ~xp.concat([first < xp.inf, is_sound], axis=1),
        Stop.EXACT_FIT: energies <= exact_share(settings.precision) * first,
    }
    if batch.targets is not None:
        rules[Stop.MAX_RESIDUAL] = energies <= batch.targets[:, None]
    if settings.by_code_length:
        bits = _bits(device, batch, energies, settings, n_planes, n_channels)
        best = xp.argmin(xp.where(sizes <= sizes[:, None], bits[:, None, :], xp.inf), axis=2)
        rules[Stop.CODE_LENGTH] = (bits > xp.take_along_axis(bits, best, axis=1) + PATIENCE_BITS) & (sizes > 2 * best)
    ends = {settings.n_atoms - (batch.own is not None): Stop.LEAST_SQUARES, settings.n_nonzero: Stop.N_NONZERO}
    rules[ends.get(n_steps, Stop.OUT_OF_ROOM)] = xp.broadcast_to(sizes == n_steps, energies.shape)

    are_met = xp.reshape(xp.stack(list(rules.values()), axis=2), (energies.shape[0], -1))
    earliest = xp.argmax(xp.astype(are_met, xp.uint8), axis=1)
    size, rule = earliest // len(rules), earliest % len(rules)
    rows, is_cut_back = device.arange(0, energies.shape[0]), np.zeros(1, bool)
    if settings.by_code_length:
        last, size = size, best[rows, size]
        is_cut_back = to_host(size != last)
    kept = energies[rows, size]
    stop = np.array(list(rules), np.uint8)[to_host(xp.astype(rule, xp.uint8))]
    stop[is_cut_back & (stop < Stop.OUT_OF_ROOM)] = Stop.CODE_LENGTH
    return size, kept, stop


def _bits(device: Device, batch: Batch, energies: Tensor, settings: Settings, n_planes: int, n_channels: int) -> Tensor:
    """`data_bits` and `subset_bits` after each step."""
    xp, sizes = device.xp, np.arange(energies.shape[1])
    counts = device.zeros((1, 1), xp.float64) + batch.values.shape[1]
    total = n_planes * (counts if batch.observed is None else xp.sum(batch.observed, axis=1, keepdims=True))
    inside = device.put(n_planes * sizes, xp.float64)
    outside = total - inside
    share = xp.minimum(xp.clip(energies / energies[:, :1], exact_share(settings.precision)), outside / total)
    bits = outside * xp.log2(share * total / outside) + inside * xp.log2((1 - share) * total / inside)
    bits = xp.where((inside > 0) & (outside > 0), (n_channels * bits + xp.log2(total)) / 2, 0.0)
    return bits + device.put(np.array([subset_bits(size, settings.n_atoms) for size in sizes.tolist()]))
