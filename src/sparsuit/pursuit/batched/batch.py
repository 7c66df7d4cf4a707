"""The kernel that pursues a chunk of signals, a batch at a time.

After each step the screen needs every column's product with one vector. The Gram form combines
rows of the Gram matrix, and finishes one signal before the next. The residual form keeps the
batch in step, so that one matrix product serves all of its signals. The peaks form also keeps it in
step, but has no screen: it searches afresh for each residual's best atom.
"""

import numpy as np

from sparsuit._runtime.compiler.jit import inline, lanes_kernel, routine, view
from sparsuit._runtime.compiler.reference import by_reference
from sparsuit._runtime.compiler.rows import add_row, combine, convert, dot, fill, multiply, set_scaled
from sparsuit._runtime.norms import safe_norm, safe_scale
from sparsuit._runtime.types import Array
from sparsuit.pursuit.batched.greedy import Answers, Pursuit, advance, carry_on
from sparsuit.pursuit.batched.peaks import find_best
from sparsuit.pursuit.batched.screen import BARRED, Screen, follow, fresh_slack
from sparsuit.pursuit.batched.workspace import Signals, Workspace
from sparsuit.pursuit.dictionary import GRAM, GRAM_UNIT, PEAKS, ROUNDING, Dictionary
from sparsuit.pursuit.least_squares import fit_at, reset, write_combination, write_residual
from sparsuit.pursuit.request import Request


@lanes_kernel
def pursue_chunk(
    dictionary: Dictionary, request: Request, signals: Signals, work: Workspace, answers: Answers, cancelled: Array
) -> bool:
    """Write every signal's answer. False if a signal is not finite."""
    dictionary, request, signals = by_reference(dictionary), by_reference(request), by_reference(signals)
    work, answers = by_reference(work), by_reference(answers)
    has_gram, has_peaks = dictionary.form == GRAM, dictionary.form == PEAKS
    for column in range(len(work.first_divisors)):
        work.first_divisors[column] = 1 + work.fits.state[0].ridge if dictionary.norms[column] > 0 else BARRED
    for first in range(0, len(answers.stop), len(work.waiting)):
        n_waiting = min(len(work.waiting), len(answers.stop) - first)
        if cancelled[0] or not _load(dictionary, signals, work, first, n_waiting):
            return cancelled[0]
        is_start = True
        while n_waiting and not cancelled[0]:
            n_active, n_waiting = n_waiting, 0
            for i in range(n_active):
                row = i if is_start else work.waiting[i]
                pursuit = _pursuit_at(work, row, 0 if has_gram else row, has_peaks)
                goes_on = True
                if is_start:
                    _start(dictionary, signals, work, pursuit, first, row)
                    goes_on = carry_on(dictionary, request, pursuit, answers)
                elif has_peaks:
                    pursuit.progress.nominee = work.peaks.searches[i].best
                else:
                    _follow(pursuit, work.products[i], dictionary.product_error)
                while goes_on and not (is_start and has_peaks):
                    goes_on = not cancelled[0] and advance(dictionary, request, pursuit, answers)
                    if not (goes_on and has_gram):
                        break
                    _follow(pursuit, work.products[0], _gram_products(dictionary, pursuit, work))
                if goes_on:
                    _enqueue(dictionary, signals, work, pursuit, row, n_waiting)
                    n_waiting += 1
            if has_peaks:
                find_best(dictionary, work.peaks, work.fits.vector, n_waiting)
            else:
                multiply(dictionary.rough, work.vectors[:n_waiting], work.products[:n_waiting])
            is_start = False
    return True


@view
def _pursuit_at(work: Workspace, row: int, slot: int, has_peaks: bool) -> Pursuit:
    n_channels, (screen_row, screen_slot) = len(work.scratch), (0, 0) if has_peaks else (row, slot)
    correlation = work.correlations[screen_row * n_channels : (screen_row + 1) * n_channels]
    screen = Screen(correlation, work.divisors[screen_slot], work.bounds, work.scratch, work.slacks[slot])
    fit = fit_at(work.fits, row, slot)
    return by_reference(Pursuit(fit, by_reference(screen), work.feasible[slot], work.progress[slot]))


@routine
def _enqueue(dictionary: Dictionary, signals: Signals, work: Workspace, pursuit: Pursuit, row: int, place: int) -> None:
    """Write the vector whose products with the columns the pursuit needs next."""
    fit, work.waiting[place] = pursuit.fit, row
    if dictionary.form == PEAKS:
        write_residual(dictionary, fit, 0)
        search = work.peaks.searches[place]
        search.row, search.own = row, signals.atoms[pursuit.progress.signal] if len(signals.atoms) else -1
    else:
        write_combination(dictionary, fit, fit.direction, pursuit.progress.moved)
        convert(work.vectors[place], fit.vector, 1.0)


@inline
def _follow(pursuit: Pursuit, products: Array, error: float) -> None:
    if pursuit.progress.moved:
        follow(pursuit.screen, pursuit.fit, products, error, pursuit.progress.divisor_change)


@inline
def _gram_products(dictionary: Dictionary, pursuit: Pursuit, work: Workspace) -> float:
    """Write each column's product with the fit's direction, and return a bound on their error."""
    fit, moved = pursuit.fit, pursuit.progress.moved
    weight = 0.0
    for i in range(moved):
        work.weights[i] = fit.direction[i] * GRAM_UNIT
        weight += abs(fit.direction[i])
    combine(dictionary.rough_gram, fit.support[:moved], work.weights, work.products[0])
    return weight * (dictionary.gram_error + (moved + 2) * ROUNDING)


@routine
def _load(dictionary: Dictionary, signals: Signals, work: Workspace, first: int, count: int) -> bool:
    """Bring a batch to a safe scale and correlate it with every column. False if it is not finite."""
    n_channels, is_masked = len(work.scratch), signals.observed.shape[1] > 0
    if is_masked:
        for row in range(count):
            convert(work.fits.mask[row], signals.observed[first + row], 1.0)
            convert(work.vectors[row], work.fits.mask[row], 1.0)
        multiply(dictionary.rough_squares, work.vectors[:count], work.divisors[:count])

    for row in range(count):
        signal, norm = work.fits.signal[row], 0.0
        for channel in range(n_channels):
            values = signal[channel]
            if len(signals.atoms):
                fill(values, 0)
                add_row(dictionary.columns, signals.atoms[first + row], 1.0, values)
            else:
                convert(values, signals.values[first + row, channel], 1.0)
            for i in range(signals.observed.shape[1]):
                values[i] = values[i] if signals.observed[first + row, i] else 0.0
            channel_norm = safe_norm(values)
            if not np.isfinite(channel_norm):
                return False
            norm = max(norm, channel_norm)
        scale = work.scales[row] = safe_scale(norm)
        for channel in range(n_channels):
            set_scaled(signal[channel], signal[channel], 1 / scale, signal.shape[1])
            convert(work.vectors[row * n_channels + channel], signal[channel], 1.0)

    if len(signals.atoms) and dictionary.form == GRAM:
        for row in range(count):
            products = dictionary.rough_gram[signals.atoms[first + row]]
            set_scaled(work.correlations[row], products, GRAM_UNIT, len(dictionary.norms))
    elif dictionary.form != PEAKS:
        multiply(dictionary.rough, work.vectors[: count * n_channels], work.correlations[: count * n_channels])
    return True


@inline
def _start(dictionary: Dictionary, signals: Signals, work: Workspace, pursuit: Pursuit, first: int, row: int) -> None:
    fit, divisors, progress = pursuit.fit, pursuit.screen.divisors, pursuit.progress
    progress.signal, progress.scale = first + row, work.scales[row]
    progress.target = (signals.max_residual[first + row] / progress.scale) ** 2
    progress.n_atoms, progress.pending, progress.fewest_bits, progress.energy = 0, -1, np.inf, 0.0
    for channel in range(len(fit.signal)):
        progress.energy += dot(fit.signal[channel], fit.signal[channel], fit.signal.shape[1])
    reset(fit, progress.energy)
    slack = pursuit.screen.slack
    slack.correlation, slack.divisor, slack.waste = fresh_slack(dictionary, fit), 0.0, 0

    if len(fit.mask):
        progress.n_observed = int(dot(fit.mask, fit.mask, len(fit.mask)))
        for column in range(len(divisors)):
            least = divisors[column] * (1 - dictionary.product_error) + fit.state.ridge
            divisors[column] = least if divisors[column] > 0 else BARRED
    else:
        progress.n_observed = signals.values.shape[2]
        set_scaled(divisors, work.first_divisors, 1.0, 0 if dictionary.form == PEAKS else len(divisors))
    if len(signals.atoms):
        divisors[signals.atoms[first + row]] = BARRED
        slack.correlation = max(slack.correlation, dictionary.gram_error + ROUNDING)
