"""One step of a pursuit: choose an atom, change the fit, and decide whether to go on."""

from typing import NamedTuple

import numpy as np

from sparsuit._runtime.jit import inline, routine
from sparsuit._runtime.rows import set_scaled
from sparsuit._runtime.types import Array, Record
from sparsuit.pursuit.code_length import PATIENCE_BITS, data_bits, subset_bits
from sparsuit.pursuit.dictionary import ROUNDING, Dictionary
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
from sparsuit.pursuit.result import Stop
from sparsuit.pursuit.screen import BARRED, Screen, beats, fresh_slack, next_rival, nominate, refresh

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
        ("room_change", np.float64),  # the sign of that change's effect on the screen's room
        ("fewest_bits", np.float64),
    ]
)


class Rules(NamedTuple):
    max_atoms: int
    n_choices: int  # atoms in the dictionary, without padding
    by_code_length: bool
    ols: bool
    positive: bool
    exact_share: float  # a residual with less of the signal's energy than this is an exact fit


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
def advance(dictionary: Dictionary, rules: Rules, pursuit: Pursuit, answers: Answers) -> bool:
    """Add or drop one column, which the screen must then follow. False when the pursuit is over."""
    fit, progress = pursuit.fit, pursuit.progress
    if progress.pending >= 0:
        _add_pending(dictionary, rules, pursuit)
    elif rules.positive and _has_negative(fit):
        _drop_first_to_vanish(rules, pursuit)
    else:
        atom = _choose(dictionary, rules, pursuit)
        if atom < 0 and len(dictionary.rounded):  # only a whole screen can tell that no atom is left
            answers.stop[progress.signal] = Stop.UNSOUND
            return False
        if atom < 0:
            return _finish(dictionary, rules, pursuit, answers, Stop.LEAST_SQUARES)
        if rules.positive:
            set_scaled(pursuit.feasible, fit.coef[0], 1.0, fit.state.size + 1)
        progress.n_atoms += 1
        if len(dictionary.norms) == dictionary.stride:
            _add(rules, pursuit, atom)
        else:
            progress.pending = atom
            _add_pending(dictionary, rules, pursuit)
    keep_accurate(dictionary, fit)
    if progress.pending >= 0 or (rules.positive and _has_negative(fit)):
        return True
    return carry_on(dictionary, rules, pursuit, answers)


@inline
def carry_on(dictionary: Dictionary, rules: Rules, pursuit: Pursuit, answers: Answers) -> bool:
    """Take stock between atoms. False, with the answer written, if a stopping rule is met."""
    energy, progress = pursuit.fit.state.energy, pursuit.progress
    n_atoms, signal = progress.n_atoms, progress.signal
    is_hopeless = False
    if rules.by_code_length or answers.sizes.shape[1] > 1:
        is_hopeless = _note_step(dictionary, rules, pursuit, answers)
    if energy <= rules.exact_share * progress.energy:
        stop = Stop.EXACT_FIT
    elif energy <= progress.target:
        stop = Stop.MAX_RESIDUAL
    elif n_atoms >= rules.max_atoms:
        stop = Stop.N_NONZERO
    elif is_hopeless:
        stop = Stop.CODE_LENGTH
    elif n_atoms >= rules.n_choices or (n_atoms >= progress.n_observed and not pursuit.fit.state.ridge):
        stop = Stop.LEAST_SQUARES
    elif n_atoms >= answers.atoms.shape[2]:
        answers.stop[signal] = Stop.OUT_OF_ROOM
        return False
    else:
        return True
    return _finish(dictionary, rules, pursuit, answers, stop)


@inline
def _choose(dictionary: Dictionary, rules: Rules, pursuit: Pursuit) -> int:
    """The atom with the best float64 score, left probed; -1 if none correlates with the residual."""
    fit, screen = pursuit.fit, pursuit.screen
    margin = 1 - (screen.correlation.size // dictionary.stride + 8) * ROUNDING  # the bounds' own rounding
    length, size = len(fit.vector), fit.state.size
    recheck_cost = size * size + length * (1 if len(dictionary.gram) else size + 1) + 400
    best, best_score, atom, rival, runner_up = -1, 0.0, -1, -1, 0.0
    if len(dictionary.rounded):
        atom = pursuit.progress.nominee
        if atom < 0:
            return -1
        screen.room[atom] = 1.0
    while True:
        if atom < 0:
            atom, runner_up = nominate(screen, rules.positive)
            screen.bounds[atom] = 0  # it is not its own rival
        score = _score(dictionary, rules, pursuit, atom)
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
def _score(dictionary: Dictionary, rules: Rules, pursuit: Pursuit, atom: int) -> float:
    fit, room = pursuit.fit, pursuit.screen.room
    size = pursuit.progress.energy
    for channel in range(len(fit.coef)):
        size += weighted_energy(fit.coef[channel], fit.lengths, fit.state.size)
    score, column = 0.0, atom
    while column < len(room):
        if room[column] != BARRED:
            energy = probe(dictionary, fit, column)
            if energy > _NOISE**2 * size * fit.state.length and not (rules.positive and fit.shift[0] < 0):
                score += energy / (fit.state.room if rules.ols else fit.state.length)
            elif not (rules.positive or is_independent(fit)):  # a span that only grows keeps it inside
                room[column] = BARRED
        column += dictionary.stride
    return score


@inline
def _add(rules: Rules, pursuit: Pursuit, column: int) -> None:
    append(pursuit.fit, column)
    pursuit.screen.room[column] = BARRED
    pursuit.progress.moved = pursuit.fit.state.size
    pursuit.progress.room_change = -1.0 if rules.ols else 0.0


@routine
def _add_pending(dictionary: Dictionary, rules: Rules, pursuit: Pursuit) -> None:
    """Add the next column of an atom that has one in each plane."""
    progress, column = pursuit.progress, pursuit.progress.pending
    following = column + dictionary.stride
    progress.pending = following if following < len(dictionary.norms) else -1
    probe(dictionary, pursuit.fit, column)
    if is_independent(pursuit.fit):
        _add(rules, pursuit, column)
    else:
        pursuit.screen.room[column] = BARRED
        progress.moved = 0


@inline
def _has_negative(fit: Fit) -> bool:
    lowest = 1.0
    for i in range(fit.state.size):
        lowest = min(lowest, fit.coef[0, i])
    return lowest <= 0


@routine
def _drop_first_to_vanish(rules: Rules, pursuit: Pursuit) -> None:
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
        pursuit.screen.room[fit.support[position]] = 0.0 if rules.ols else fit.lengths[position]
    for i in range(size):
        feasible[i] += reach * (coef[i] - feasible[i])
    move_to_end(feasible, position, size - 1)
    drop(fit, position)
    pursuit.progress.n_atoms -= 1
    pursuit.progress.moved = size
    pursuit.progress.room_change = 1.0 if rules.ols else 0.0


@routine
def _note_step(dictionary: Dictionary, rules: Rules, pursuit: Pursuit, answers: Answers) -> bool:
    """Extend the path and keep the shortest description. True if a shorter one is past hope."""
    fit, progress = pursuit.fit, pursuit.progress
    n_atoms, sizes = progress.n_atoms, answers.sizes[progress.signal]
    if 0 < n_atoms < len(sizes) and sizes[n_atoms] == 0:
        _write(dictionary, pursuit, answers, n_atoms)
    if not rules.by_code_length:
        return False
    share = max(fit.state.energy / progress.energy, rules.exact_share) if n_atoms else 1.0
    bits = data_bits(share, fit.state.size, progress.n_observed, len(fit.signal))
    bits += subset_bits(n_atoms, rules.n_choices)
    if bits < progress.fewest_bits:
        progress.fewest_bits = bits
        _write(dictionary, pursuit, answers, 0)
    return bits > progress.fewest_bits + PATIENCE_BITS and n_atoms > 2 * sizes[0]


@inline
def _finish(dictionary: Dictionary, rules: Rules, pursuit: Pursuit, answers: Answers, stop: Stop) -> bool:
    signal = pursuit.progress.signal
    if not rules.by_code_length:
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
