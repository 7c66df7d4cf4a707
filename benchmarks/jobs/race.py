"""Run one job and its peers in turn, and make its row."""

import time
import tracemalloc
from collections.abc import Callable
from typing import NamedTuple

import numpy as np
from common import timed
from scipy import sparse
from threadpoolctl import threadpool_limits

HEADER = "| Job | sparsuit | Peak memory | Peer's time over ours | Floor |\n| --- | --- | --- | --- | --- |"
#: How a peer's answer stands to ours.
AS_GOOD, PEER_WORSE, OURS_WRONG = "", " †", " **disagrees**"
#: The paper's algorithm, given no more budget than the truth needs, spent some of it on wrong features.
OVERSPENT = " ‡"
# Rounds go on for this long, and in each a short call is repeated for the second time, so that it is warm.
_SECONDS, _TURN_SECONDS = 1.5, 0.02
# A call that takes longer is not repeated.
_LONG_SECONDS = 4.0


class Peer(NamedTuple):
    name: str
    run: Callable  # returns its answer and its seconds
    judge: Callable  # from our answer and its own, one of the verdicts above
    share: float = 1.0  # a slow peer does only this share of the job, and its time is scaled up
    floor: float | None = 2.0  # None for a baseline, which does not do the same job


class Job(NamedTuple):
    ours: Callable
    peers: list[Peer]
    threads: int | None = 1
    memory: Callable | None = None  # the peak in bytes, where Python's allocator does not see it


class Row(NamedTuple):
    line: str
    answers_hold: bool


def peer(name, call, judge, **options):
    return Peer(name, lambda: timed(call), judge, **options)


def dense(matrix):
    return matrix.toarray() if sparse.issparse(matrix) else np.asarray(matrix)


def equal(ours, theirs, tolerance=1e-8, share=1.0):
    """Whether at least this share of the columns agree. Rounding can turn a near tie in a few."""
    ours, theirs = dense(ours), dense(theirs)
    gaps = np.abs(ours - theirs).max(axis=0) / np.abs(ours).max()
    return AS_GOOD if np.mean(gaps < tolerance) >= share else OURS_WRONG


def by_loss(loss, *, ratio=1.1, margin=0.0):
    """A judge for methods whose answers differ. Losses within this ratio and margin are level."""

    def judge(ours, theirs):
        ours, theirs = loss(ours), loss(theirs)
        return (
            OURS_WRONG if ours > ratio * theirs + margin else PEER_WORSE if theirs > ratio * ours + margin else AS_GOOD
        )

    return judge


def measure(name, prepare):
    job = prepare()
    with threadpool_limits(job.threads):
        runs = [lambda: timed(job.ours), *(each.run for each in job.peers)]
        answers, best = map(list, zip(*(run() for run in runs), strict=True))
        verdicts = [each.judge(answers[0], answer) for each, answer in zip(job.peers, answers[1:], strict=True)]
        del answers
        if job.memory:
            peak = job.memory(job.ours)
        else:  # a long job gets its second timing here, in case its first had to compile
            peak, seconds = timed(lambda: traced_peak(job.ours))
            best[0] = min(best[0], seconds)
        start = time.perf_counter()
        while time.perf_counter() - start < _SECONDS and min(best) < _LONG_SECONDS:
            for at, run in enumerate(runs):
                repeats = 0 if best[at] > _LONG_SECONDS else min(1 + int(_TURN_SECONDS / best[at]), 20)
                best[at] = min([best[at], *(run()[1] for _ in range(repeats))])

    ratios = [seconds / each.share / best[0] for each, seconds in zip(job.peers, best[1:], strict=True)]
    standings = sorted(zip(ratios, verdicts, job.peers, strict=True), key=lambda each: each[0])
    cells = "; ".join(f"{each.name} {_rounded(ratio)}{verdict}" for ratio, verdict, each in standings)
    floors = [(ratio >= each.floor, verdict) for ratio, verdict, each in standings if each.floor]
    is_short = any(not is_met and verdict != PEER_WORSE for is_met, verdict in floors)
    floor = "**short**" if is_short else "met" if floors and all(is_met for is_met, _ in floors) else ""
    memory = "" if peak is None else f"{_rounded(peak / 1e6)} MB"
    line = f"| {name} | {_duration(best[0])} | {memory} | {cells} | {floor} |"
    return Row(line, OURS_WRONG not in verdicts)


def traced_peak(call):
    tracemalloc.start()
    call()
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    return peak


def _rounded(value):
    return f"{float(f'{value:.2g}' if value < 1 or value > 20 else f'{value:.3g}'):,g}"


def _duration(seconds):
    scale, unit = (1, "s") if seconds >= 1 else (1e3, "ms") if seconds >= 1e-3 else (1e6, "µs")
    return f"{_rounded(seconds * scale)} {unit}"
