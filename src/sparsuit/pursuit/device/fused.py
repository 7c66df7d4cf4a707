"""All the steps of each pursuit in one Triton kernel, for real atoms whose Gram matrix stays in cache.

Correlations never leave the registers. As on the CPU, a rough Gram matrix keeps them, with a bound
on their error, and they are taken again in float64 whenever the bound leaves the best atom in doubt.
"""

import torch
import triton
import triton.language as tl

from sparsuit._runtime.devices import Tensor
from sparsuit.pursuit.device.batch import Atoms, Batch, Trace
from sparsuit.pursuit.device.lockstep import LEAST_DIVISOR
from sparsuit.pursuit.dictionary import GRAM_UNIT, ROUNDING
from sparsuit.pursuit.least_squares import MAX_LOSS
from sparsuit.pursuit.request import Request

_UNIT, _ROUNDING, _MAX_LOSS, _LEAST_DIVISOR = map(tl.constexpr, (GRAM_UNIT, ROUNDING, MAX_LOSS, LEAST_DIVISOR))


def as_torch(array: Tensor) -> Tensor:
    """Triton takes only PyTorch's arrays. CuPy's share their memory with it."""
    return (array if torch.is_tensor(array) else torch.from_dlpack(array)).contiguous()


def bytes_each(atoms: Atoms, n_steps: int) -> int:
    return 8 * (atoms.rows.shape[0] + atoms.rows.shape[1] + 3 * n_steps * (n_steps + 4))


def trace(atoms: Atoms, batch: Batch, request: Request, n_steps: int, floors: Tensor) -> Trace:
    """Take `n_steps` for each signal, or fewer once its energy is down to its floor."""
    (n_atoms, length), n_signals = atoms.rows.shape, batch.values.shape[0]
    table = atoms.gram if request.ols else atoms.rough_gram  # divisors near zero need every digit
    own = batch.numbers if batch.own is None else batch.own
    products = batch.values @ atoms.padded_adjoint
    given = products, batch.values, batch.energies, floors, own, atoms.rows, atoms.gram, table
    inputs = [as_torch(each) for each in given]
    chosen = inputs[0].new_zeros((n_signals, n_steps), dtype=torch.int64)
    coef = inputs[0].new_zeros((n_signals, n_steps, n_steps))
    energies, spreads, weights = inputs[0].new_zeros((3, n_signals, n_steps))
    width, slots = max(triton.next_power_of_2(n_atoms), 128), max(triton.next_power_of_2(n_steps), 8)
    with torch.cuda.device_of(coef):
        _pursue[(n_signals,)](
            *inputs,
            *(chosen, coef, energies, spreads, weights, n_atoms, products.shape[1], length, n_steps, request.ridge),
            HAS_OWN=batch.own is not None,
            OLS=request.ols,
            POSITIVE=request.positive,
            WIDTH=width,
            SLOTS=slots,
            num_warps=min(max(width // (256 if request.ols else 512), slots * slots // 512, 1), 16),
            maxnreg=128,  # more pursuits then share a multiprocessor, and hide each other's loads
        )
    found = chosen, coef, energies, spreads
    return Trace._make(found if torch.is_tensor(floors) else map(atoms.device.xp.from_dlpack, found))


@triton.jit
def _combine(
    table: tl.tensor, row_length: int, columns: tl.tensor, rows: tl.tensor, weights: tl.tensor, count: int
) -> tl.tensor:
    """`weights[:count] @ table[rows[:count], columns]`; in float32 for a rough table."""
    kind: tl.constexpr = tl.float32 if table.dtype.element_ty == tl.int16 else tl.float64
    at_once: tl.constexpr = 4 if table.dtype.element_ty == tl.int16 else 1  # their loads overlap
    total = tl.zeros(columns.shape, kind)
    first = 0
    while first < count:
        for i in tl.static_range(at_once):
            is_row = first + i < count
            start = tl.load(rows + first + i, is_row, 0).to(tl.int32) * row_length
            entries = tl.load(table + start + columns, columns < tl.where(is_row, row_length, 0), 0)
            total += entries.to(kind) * tl.load(weights + first + i, is_row, 0).to(kind)
        first += at_once
    return total


@triton.jit
def _scores(correlation: tl.tensor, POSITIVE: tl.constexpr) -> tl.tensor:
    """A barred atom's correlation is NaN."""
    return tl.where(correlation == correlation, correlation if POSITIVE else tl.abs(correlation), -float("inf"))


@triton.jit(do_not_specialize=["n_atoms", "length", "n_steps"])
def _pursue(
    products: tl.tensor,
    values: tl.tensor,
    first_energies: tl.tensor,
    floors: tl.tensor,
    own: tl.tensor,
    atoms: tl.tensor,
    gram: tl.tensor,
    table: tl.tensor,
    chosen: tl.tensor,
    path: tl.tensor,
    energies: tl.tensor,
    spreads: tl.tensor,
    weights: tl.tensor,
    n_atoms: int,
    stride: int,
    length: int,
    n_steps: int,
    ridge: tl.float64,
    HAS_OWN: tl.constexpr,
    OLS: tl.constexpr,
    POSITIVE: tl.constexpr,
    WIDTH: tl.constexpr,
    SLOTS: tl.constexpr,
) -> None:
    signal = tl.program_id(0).to(tl.int64)
    products, values, at = products + signal * stride, values + signal * length, signal * n_steps
    chosen, weights, path = chosen + at, weights + at, path + at * n_steps
    columns, slots = tl.arange(0, WIDTH), tl.arange(0, SLOTS)
    correlation = tl.load(products + columns, columns < stride, 0).to(tl.float64 if OLS else tl.float32)
    correlation = tl.where(columns < n_atoms, correlation, float("nan"))
    if HAS_OWN:
        correlation = tl.where(columns == tl.load(own + signal), float("nan"), correlation)
    divisors = tl.full([WIDTH], 1, tl.float64) + ridge
    # Row i of `basis` combines the support's atoms into the i-th vector of an orthonormal basis.
    basis, coef = tl.zeros([SLOTS, SLOTS], tl.float64), tl.zeros([SLOTS], tl.float64)
    support = tl.zeros([SLOTS], tl.int32)
    energy, floor = tl.load(first_energies + signal), tl.load(floors + signal)
    trusted_down_to, slack = energy / _MAX_LOSS, tl.sqrt(energy) * _ROUNDING

    step = 0
    while (step < n_steps) & (energy > floor):
        scores = _scores(correlation, POSITIVE)
        if OLS:
            atom = tl.argmax(scores * tl.abs(scores) / tl.maximum(divisors, _LEAST_DIVISOR), 0)
        else:
            contends = scores >= tl.max(scores, 0) - (2 * slack).to(tl.float32)
            tally = tl.sum(tl.where(contends, WIDTH + columns, 0), 0)  # one pass counts them, and names a lone one
            atom = tally - WIDTH
            if tally >= 2 * WIDTH:
                exact = tl.load(products + columns, columns < stride, 0) + correlation * 0  # which keeps the NaNs
                exact -= _combine(gram, stride, columns, chosen, path + (step - 1) * n_steps, step)
                atom = tl.argmax(_scores(exact, POSITIVE), 0)
                correlation, slack = exact.to(tl.float32), tl.sqrt(energy) * _ROUNDING

        cross = tl.load(gram + atom * stride + support, slots < step, 0)
        along = tl.sum(basis * cross[None, :], 1)
        scale = 1 / tl.sqrt(1 - tl.sum(along * along, 0) + ridge)
        direction = tl.where(slots == step, scale, -scale * tl.sum(basis * along[:, None], 0))
        shift = (tl.load(products + atom) - tl.sum(coef * cross, 0)) * scale
        basis = tl.where(slots[:, None] == step, direction[None, :], basis)
        support = tl.where(slots == step, atom, support)
        coef += shift * direction
        energy -= shift * shift
        spread = tl.sum(direction * direction, 0)
        tl.store(chosen + step, atom)
        tl.store(weights + slots, direction, slots < n_steps)
        tl.store(path + step * n_steps + slots, coef, slots < n_steps)
        tl.debug_barrier()

        if energy < trusted_down_to:  # too much has cancelled, so take it from the residual itself
            energy = tl.sum(coef * coef, 0) * ridge
            first = 0
            while first < length:
                entries = first + tl.arange(0, 128)
                residual = tl.load(values + entries, entries < length, 0)
                residual -= _combine(atoms, length, entries, chosen, path + step * n_steps, step + 1)
                energy += tl.sum(residual * residual, 0)
                first += 128
            trusted_down_to = energy / _MAX_LOSS
        tl.store(energies + at + step, energy)
        tl.store(spreads + at + step, spread)
        step += 1

        if (step < n_steps) & (energy > floor):
            change = _combine(table, stride, columns, chosen, weights, step)
            if OLS:
                correlation -= shift * change
                divisors -= change * change
            else:
                correlation -= (shift * _UNIT).to(tl.float32) * change
                error = tl.sqrt(step * spread) * ((step + 6) * _ROUNDING + _UNIT / 2)
                slack += tl.abs(shift) * error + tl.sqrt(energy) * _ROUNDING
            correlation = tl.where(columns == atom, float("nan"), correlation)
        tl.debug_barrier()
