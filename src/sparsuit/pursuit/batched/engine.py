"""Run the pursuit kernel over many signals: cut the work into chunks, run again what must be, and gather."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np

from sparsuit._runtime.checks import is_single
from sparsuit._runtime.chunks import INLINE_SECONDS, chunk_size, run_chunks
from sparsuit._runtime.compiler.jit import kernel, read_only
from sparsuit._runtime.compiler.lanes import realigned
from sparsuit._runtime.hardware import Hardware
from sparsuit._runtime.types import Array
from sparsuit.pursuit.batched.batch import pursue_chunk
from sparsuit.pursuit.batched.forms import choose_form
from sparsuit.pursuit.batched.greedy import Answers
from sparsuit.pursuit.batched.workspace import Signals, workspace_for
from sparsuit.pursuit.dictionary import Dictionary, NotFiniteError, with_rough
from sparsuit.pursuit.request import Request
from sparsuit.pursuit.result import Codes, Outcome, Paths, Stop

# A pursuit of unknown length first gets room for this many atoms, then four times more, and so on.
_FIRST_CAPACITY = 64


@dataclass
class _Job:
    """All that a chunk needs but its signals. On a cluster it is sent once."""

    dictionary: Dictionary
    request: Request
    capacity: int
    decode: Callable[[Any], Signals]

    def __call__(self, given: Any, cancelled: Array) -> Outcome:
        return self.pursue(self.dictionary, self.decode(given), self.capacity, cancelled)

    def pursue(self, dictionary: Dictionary, signals: Signals, capacity: int, cancelled: Array) -> Outcome:
        """Run again those that needed more room, or that peaks could not serve."""
        outcome = _pursue_signals(dictionary, signals, self.request, capacity, cancelled)
        if cancelled[0] or outcome.stop.max(initial=0) < Stop.OUT_OF_ROOM:
            return outcome
        parts, order = [outcome], np.arange(len(outcome.stop))
        larger = min(4 * capacity, self.request.most_atoms(signals.values.shape[2]))
        for stop in Stop.OUT_OF_ROOM, Stop.UNSOUND:
            if len(again := np.flatnonzero(outcome.stop == stop)):
                rest = Signals(*(field[again] if len(field) else field for field in signals))
                form, size = (dictionary, larger) if stop == Stop.OUT_OF_ROOM else (self._with_screen, capacity)
                order[again] = sum(len(part.stop) for part in parts) + np.arange(len(again))
                parts.append(self.pursue(form, rest, size, cancelled))
        return Outcome.join(parts).take(order)

    @cached_property
    def _with_screen(self) -> Dictionary:
        return with_rough(self.dictionary, masked=False)

    def __setstate__(self, state: dict[str, Any]) -> None:
        self.__dict__.update(state, dictionary=realigned(state["dictionary"]))


def pursue(
    dictionary: Dictionary,
    read: Callable[[slice], Any],
    decode: Callable[[Any], Signals],
    n_signals: int,
    request: Request,
    hardware: Hardware,
    stored: int = 1,
) -> Outcome:
    """Code the signals `decode(read(chunk))`. `read` only slices; `decode` must be small enough to send."""
    n_jobs, client, _, progress = hardware
    sample = decode(read(slice(0, min(n_signals, 1))))
    _, n_channels, length = sample.values.shape
    most = request.most_atoms(length)
    is_open_ended = request.by_code_length or bool(sample.max_residual.any())
    capacity = min(most, _FIRST_CAPACITY if is_open_ended else 16 * _FIRST_CAPACITY)
    n_steps = min(most, max(length // 8, 4)) if is_open_ended else most
    dictionary, seconds = choose_form(dictionary, sample, request, n_signals, n_steps, n_jobs)
    job = _Job(dictionary, request, capacity, decode)
    if n_signals == 0 or (n_signals == 1 and seconds < INLINE_SECONDS):
        return job.pursue(dictionary, sample, capacity, np.zeros(1, np.bool_))

    entries = capacity + 1 if request.keep_path else 1
    memory = 8 * n_channels * (len(sample.values) * length + 2 * entries * capacity)
    size = chunk_size(
        n_signals,
        seconds_each=seconds,
        bytes_each=memory * (1 + (client is not None)),
        at_least=64,
        is_remote=client is not None,
        stored=stored,
    )
    running = {"n_jobs": n_jobs, "progress": progress, "client": client}
    return run_chunks(job, n_signals, size, seconds_each=seconds, read=read, gather=Outcome.join, **running)


def _pursue_signals(
    dictionary: Dictionary, signals: Signals, request: Request, capacity: int, cancelled: Array
) -> Outcome:
    n_signals, n_channels = len(signals.max_residual), signals.values.shape[1]
    n_planes = len(dictionary.norms) // dictionary.stride
    n_entries = capacity + 1 if request.keep_path else 1
    answers = Answers(
        np.empty((n_signals, n_entries, capacity), np.int32),
        np.empty((n_signals, n_entries, capacity, n_planes, n_channels)),
        np.zeros((n_signals, n_entries), np.int32),
        np.empty(n_signals),
        np.zeros(n_signals, np.uint8),
    )
    work = workspace_for(dictionary, signals, n_planes * capacity, request.precision, request.ridge)
    signals = signals._replace(values=read_only(signals.values))
    if not pursue_chunk(dictionary, request, signals, work, answers, cancelled):
        raise NotFiniteError("a signal's norm is not finite in float64")

    paths = None
    if request.keep_path:
        paths = Paths(np.count_nonzero(answers.sizes[:, 1:], axis=1), _pack(answers, 1, n_entries, request))
        paths = paths._replace(codes=paths.codes._replace(sizes=paths.codes.sizes[paths.codes.sizes > 0]))
    return Outcome(_pack(answers, 0, 1, request), paths, answers.residual_norm, answers.stop)


def _pack(answers: Answers, first: int, last: int, request: Request) -> Codes:
    """Entries `first` up to `last` of every signal, without their padding."""
    sizes = answers.sizes[:, first:last].ravel()
    n_entries = int(sizes.sum())
    codes = Codes(sizes, np.empty(n_entries, np.int32), np.empty((n_entries, *answers.coef.shape[3:])))
    _copy_entries(answers, first, last, codes.atoms, codes.coef.reshape(-1))
    return codes._replace(
        coef=codes.coef.astype(np.float32 if is_single(request.precision) else np.float64, copy=False)
    )


@kernel
def _copy_entries(answers: Answers, first: int, last: int, atoms: Array, coef: Array) -> None:
    per_atom = answers.coef.shape[3] * answers.coef.shape[4]
    at = 0
    for signal in range(len(answers.sizes)):
        for entry in range(first, last):
            size, source = answers.sizes[signal, entry], answers.coef[signal, entry].flat
            for i in range(size):
                atoms[at + i] = answers.atoms[signal, entry, i]
            for i in range(size * per_atom):
                coef[at * per_atom + i] = source[i]
            at += size
