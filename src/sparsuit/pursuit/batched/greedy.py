"""One step of a pursuit: choose an atom, change the fit, and decide whether to go on."""

from typing import NamedTuple

import numpy as np

from sparsuit._runtime.compiler.jit import inline, routine
from sparsuit._runtime.compiler.rows import set_scaled
from sparsuit._runtime.types import Array, Record
from sparsuit.pursuit.batched.screen import BARRED, Screen, beats, fresh_slack, next_rival, nominate, refresh
from sparsuit.pursuit.code_length import Stage, data_bits, exact_share, is_far_behind, is_hopeless, scattered_bits
from sparsuit.pursuit.dictionary import PEAKS, ROUNDING, Dictionary
from sparsuit.pursuit.least_squares import (
    Fit,
    append,
    drop,
    is_independent,
    keep_accurate,
    move_to_end,
    probe,
    weighted_energy,
)
from sparsuit.pursuit.request import SHORTEST_CODE, Request
from sparsuit.pursuit.result import Stop

# Correlations below this share of the fit's size are rounding.
_NOISE = 4e-15

PROGRESS = np.dtype(
    [
        ("signal", np.int64),  # its place in the answers
        ("scale", np.float64),  # what it was divided by
        ("energy", np.float64),  # before any fit
        ("target", np.float64),  # the residual energy at which to stop
        ("n_observed", np.int64),
        ("n_atoms", np.int64),
        ("pending", np.int64),  # the next column of an atom that is partly in, or -1
        ("nominee", np.int64),  # the best atom, where peaks have found it; else -1
        ("moved", np.int64),  # how many columns the last change involved
        ("divisor_change", np.float64),  # the sign of that change's effect on the screen's divisor
        ("fewest_bits", np.float64),
        ("best_share", np.float64),  # of the energy, left by the fit with the fewest bits
        ("best_size", np.int64),
        ("best_columns", np.int64),
    ]
)


class Answers(NamedTuple):
    """Fixed-width results. Entry 0 of the second axis is the answer; entry k is the path at k atoms."""

    atoms: Array  # (n_signals, n_entries, capacity)
    coef: Array  # (n_signals, n_entries, capacity, n_planes, n_channels)
    sizes: Array  # (n_signals, n_entries)
    residual_norm: Array
    stop: Array


class Pursuit(NamedTuple):
    """All that belongs to one signal."""

    fit: Fit
    screen: Screen
    feasible: Array  # the last coefficients that were all positive
    progress: Record


@inline
def advance(dictionary: Dictionary, request: Request, pursuit: Pursuit, answers: Answers) -> bool:
    """Add or drop one column, which the screen must then follow. False when the pursuit is over."""
    fit, progress = pursuit.fit, pursuit.progress
    if progress.pending >= 0:
        _add_pending(dictionary, request, pursuit)
    elif request.positive and _has_negative(fit):
        _drop_first_to_vanish(request, pursuit)
    else:
        atom = _choose(dictionary, request, pursuit)
        if atom < 0 and dictionary.form == PEAKS:  # only a whole screen can tell that no atom is left
            answers.stop[progress.signal] = Stop.UNSOUND
            return False
        if atom < 0:
            return _finish(dictionary, request, pursuit, answers, Stop.LEAST_SQUARES)
        if request.positive:
            set_scaled(pursuit.feasible, fit.coef[0], 1.0, fit.state.size + 1)
        progress.n_atoms += 1
        if len(dictionary.norms) == dictionary.stride:
            _add(request, pursuit, atom)
        else:
            progress.pending = atom
            _add_pending(dictionary, request, pursuit)
    keep_accurate(dictionary, fit)
    if progress.pending >= 0 or (request.positive and _has_negative(fit)):
        return True
    return carry_on(dictionary, request, pursuit, answers)


@inline
def carry_on(dictionary: Dictionary, request: Request, pursuit: Pursuit, answers: Answers) -> bool:
    """Take stock between atoms. False, with the answer written, if a stopping rule is met."""
    energy, progress = pursuit.fit.state.energy, pursuit.progress
    n_atoms, signal = progress.n_atoms, progress.signal
    gives_up = False
    if request.keeps == SHORTEST_CODE or answers.sizes.shape[1] > 1:
        gives_up = _note_step(dictionary, request, pursuit, answers)
    if energy <= exact_share(request.precision) * progress.energy:
        stop = Stop.EXACT_FIT
    elif energy <= progress.target:
        stop = Stop.MAX_RESIDUAL
    elif n_atoms >= request.n_nonzero:
        stop = Stop.N_NONZERO
    elif gives_up:
        stop = Stop.CODE_LENGTH
    elif n_atoms >= request.n_atoms or (n_atoms >= progress.n_observed and not pursuit.fit.state.ridge):
        stop = Stop.LEAST_SQUARES
    elif n_atoms >= answers.atoms.shape[2]:
        answers.stop[signal] = Stop.OUT_OF_ROOM
        return False
    else:
        return True
    return _finish(dictionary, request, pursuit, answers, stop)


@inline
def _choose(dictionary: Dictionary, request: Request, pursuit: Pursuit) -> int:
    """The atom with the best float64 score, left probed; -1 if none correlates with the residual."""
    fit, screen = pursuit.fit, pursuit.screen
    margin = 1 - (screen.correlation.size // dictionary.stride + 8) * ROUNDING  # the bounds' own rounding
    length, size = len(fit.vector), fit.state.size
    recheck_cost = size * size + length * (1 if dictionary.has_exact_gram else size + 1) + 400
    best, best_score, atom, rival, runner_up = -1, 0.0, -1, -1, 0.0
    if dictionary.form == PEAKS:
        atom = pursuit.progress.nominee
        if atom < 0:
            return -1
        screen.divisors[atom] = 1.0
    while True:
        if atom < 0:
            atom, runner_up = nominate(screen, request.positive)
            screen.bounds[atom] = 0  # it is not its own rival
        score = _score(dictionary, request, pursuit, atom)
        if beats(score, atom, best_score, best):
            best, best_score = atom, score
        if runner_up > best_score * margin:
            # Sharpen the screen once its bluntness has cost as much as that would.
            screen.slack.waste += recheck_cost
            is_due = screen.slack.waste > length * (dictionary.stride // 2 + size)
            if is_due and screen.slack.correlation > 4 * fresh_slack(dictionary, fit):
                refresh(dictionary, fit, screen)
                best, best_score, atom, rival = -1, 0.0, -1, -1
                continue
            rival = next_rival(screen, rival + 1, best_score * margin)
            if rival >= 0:
                atom = rival
                continue
            runner_up = 0.0
        if best in (atom, -1):
            return best
        atom = best


@inline
def _score(dictionary: Dictionary, request: Request, pursuit: Pursuit, atom: int) -> float:
    fit, divisors = pursuit.fit, pursuit.screen.divisors
    size = pursuit.progress.energy
    for channel in range(len(fit.coef)):
        size += weighted_energy(fit.coef[channel], fit.lengths, fit.state.size)
    score, column = 0.0, atom
    while column < len(divisors):
        if divisors[column] != BARRED:
            energy = probe(dictionary, fit, column)
            if energy > _NOISE**2 * size * fit.state.length and not (request.positive and fit.shift[0] < 0):
                score += energy / (fit.state.distance if request.ols else fit.state.length)
            elif not (request.positive or is_independent(fit)):  # a span that only grows keeps it inside
                divisors[column] = BARRED
        column += dictionary.stride
    return score


@inline
def _add(request: Request, pursuit: Pursuit, column: int) -> None:
    append(pursuit.fit, column)
    pursuit.screen.divisors[column] = BARRED
    pursuit.progress.moved = pursuit.fit.state.size
    pursuit.progress.divisor_change = -1.0 if request.ols else 0.0


@routine
def _add_pending(dictionary: Dictionary, request: Request, pursuit: Pursuit) -> None:
    """Add the next column of an atom that has one in each plane."""
    progress, column = pursuit.progress, pursuit.progress.pending
    following = column + dictionary.stride
    progress.pending = following if following < len(dictionary.norms) else -1
    probe(dictionary, pursuit.fit, column)
    if is_independent(pursuit.fit):
        _add(request, pursuit, column)
    else:
        pursuit.screen.divisors[column] = BARRED
        progress.moved = 0


@inline
def _has_negative(fit: Fit) -> bool:
    lowest = 1.0
    for i in range(fit.state.size):
        lowest = min(lowest, fit.coef[0, i])
    return lowest <= 0


@routine
def _drop_first_to_vanish(request: Request, pursuit: Pursuit) -> None:
    """Lawson and Hanson's step: go from the feasible point towards the fit, until a coefficient is 0."""
    fit, feasible, coef, size = pursuit.fit, pursuit.feasible, pursuit.fit.coef[0], pursuit.fit.state.size
    position, reach = 0, np.inf
    for i in range(size):
        if coef[i] <= 0:
            crossing = feasible[i] / (feasible[i] - coef[i]) if feasible[i] > 0 else 0.0
            if crossing < reach:
                position, reach = i, crossing
    # Only rounding can undo an atom at once. It stays barred, or it would be chosen for ever.
    if position < size - 1 or feasible[position] > 0:
        pursuit.screen.divisors[fit.support[position]] = 0.0 if request.ols else fit.lengths[position]
    for i in range(size):
        feasible[i] += reach * (coef[i] - feasible[i])
    move_to_end(feasible, position, size - 1)
    drop(fit, position)
    pursuit.progress.n_atoms -= 1
    pursuit.progress.moved = size
    pursuit.progress.divisor_change = 1.0 if request.ols else 0.0


@routine
def _note_step(dictionary: Dictionary, request: Request, pursuit: Pursuit, answers: Answers) -> bool:
    """Extend the path and keep the shortest description. True if a shorter one is past hope."""
    fit, progress = pursuit.fit, pursuit.progress
    n_atoms, sizes = progress.n_atoms, answers.sizes[progress.signal]
    if 0 < n_atoms < len(sizes) and sizes[n_atoms] == 0:
        _write(dictionary, pursuit, answers, n_atoms)
    if request.keeps != SHORTEST_CODE:
        return False
    share = max(fit.state.energy / progress.energy, exact_share(request.precision)) if n_atoms else 1.0
    bits = data_bits(share, fit.state.size, progress.n_observed, len(fit.signal))
    bits += scattered_bits(n_atoms, request.n_atoms)
    if bits < progress.fewest_bits:
        progress.fewest_bits, progress.best_share = bits, share
        progress.best_size, progress.best_columns = n_atoms, fit.state.size
        _write(dictionary, pursuit, answers, 0)
    best = Stage(progress.best_size, progress.best_columns, progress.best_share)
    now = Stage(n_atoms, fit.state.size, share)
    behind = bits - progress.fewest_bits
    if not is_far_behind(best, now, behind):
        return False
    spent = scattered_bits(n_atoms - best.size, request.n_atoms)
    return is_hopeless(best, now, behind, spent, progress.n_observed, len(fit.signal))


@inline
def _finish(dictionary: Dictionary, request: Request, pursuit: Pursuit, answers: Answers, stop: Stop) -> bool:
    signal = pursuit.progress.signal
    if request.keeps != SHORTEST_CODE:
        _write(dictionary, pursuit, answers, 0)
    elif answers.sizes[signal, 0] != pursuit.progress.n_atoms:
        stop = Stop.CODE_LENGTH
    answers.stop[signal] = stop
    return False


@routine
def _write(dictionary: Dictionary, pursuit: Pursuit, answers: Answers, entry: int) -> None:
    """Store the fit in the caller's units, in the order that its atoms were chosen."""
    fit, signal, scale = pursuit.fit, pursuit.progress.signal, pursuit.progress.scale
    atoms, coef = answers.atoms[signal, entry], answers.coef[signal, entry]
    size = 0
    for i in range(fit.state.size):
        column = fit.support[i]
        plane, atom = (0, np.int64(column)) if column < dictionary.stride else divmod(column, dictionary.stride)
        if size == 0 or atoms[size - 1] != atom:
            atoms[size] = atom
            size += 1
            if coef.shape[1] > 1:
                coef[size - 1] = 0
        for channel in range(len(fit.coef)):
            coef[size - 1, plane, channel] = fit.coef[channel, i] * scale / dictionary.norms[column]
    answers.sizes[signal, entry] = size
    if entry == 0:
        answers.residual_norm[signal] = np.sqrt(fit.state.energy) * scale
