"""Apply the stopping rules to whole traces."""

import numpy as np

from sparsuit._runtime.devices import Device, Tensor
from sparsuit.pursuit.code_length import PATIENCE_BITS, subset_bits
from sparsuit.pursuit.device.batch import Batch, Trace
from sparsuit.pursuit.engine import Settings, exact_share
from sparsuit.pursuit.result import Stop

# A step is sound if it loses less precision than this, and lowers the energy by more than rounding could.
_MAX_SPREAD, _OF_SIGNAL, _OF_RESIDUAL = 1e6, 1e-22, 1e-14
_GO_ON = 255


def find_stops(
    device: Device, batch: Batch, trace: Trace, settings: Settings, *, n_planes: int, n_channels: int
) -> tuple[Tensor, Tensor, Tensor]:
    """For each signal: how many atoms it keeps, the energy that they leave, and its `Stop`."""
    xp, n_steps, first = device.xp, trace.atoms.shape[1], batch.energies[:, None]
    sizes, energies = device.arange(0, n_steps + 1), xp.concat([first, trace.energies], axis=1)
    before = energies[:, :-1]
    is_sound = before - trace.energies > _OF_SIGNAL * first * trace.spreads + _OF_RESIDUAL * before
    is_sound &= trace.spreads < _MAX_SPREAD
    if settings.positive:
        is_sound &= xp.all((trace.coef > 0) | (sizes[1:] > sizes[1:, None]), axis=2)

    rules = {
        Stop.UNSOUND: ~xp.concat([xp.isfinite(first), is_sound], axis=1),
        Stop.EXACT_FIT: energies <= exact_share(settings.precision) * first,
        Stop.MAX_RESIDUAL: energies <= batch.targets[:, None],
        Stop.N_NONZERO: sizes == (settings.n_nonzero or -1),
    }
    if settings.by_code_length:
        bits = _bits(device, batch, energies, settings, n_planes, n_channels)
        best = xp.argmin(xp.where(sizes <= sizes[:, None], bits[:, None, :], xp.inf), axis=2)
        rules[Stop.CODE_LENGTH] = (bits > xp.take_along_axis(bits, best, axis=1) + PATIENCE_BITS) & (sizes > 2 * best)
    rules[Stop.LEAST_SQUARES] = sizes == settings.n_atoms - (batch.own is not None)
    rules[Stop.OUT_OF_ROOM] = sizes == n_steps
    stops = device.zeros(energies.shape, xp.uint8) + _GO_ON
    for stop, is_met in reversed(rules.items()):
        stops = xp.where(is_met, int(stop), stops)

    size = xp.argmax(xp.astype(stops != _GO_ON, xp.uint8), axis=1, keepdims=True)
    stop = xp.take_along_axis(stops, size, axis=1)
    if settings.by_code_length:
        last, size = size, xp.take_along_axis(best, size, axis=1)
        stop = xp.where((size != last) & (stop < int(Stop.OUT_OF_ROOM)), int(Stop.CODE_LENGTH), stop)
    return size[:, 0], xp.take_along_axis(energies, size, axis=1)[:, 0], stop[:, 0]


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
