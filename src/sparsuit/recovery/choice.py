"""One score, one choice."""

from collections.abc import Iterable

from sparsuit.recovery.estimate import CLEAR_BITS, SOLVED, Estimate, Scored, lead
from sparsuit.recovery.task import Task

#: A candidate that claims to divide the squared error by more than this is tested again, if it has a way.
BOLD = 3.0


def choose(task: Task, candidates: Iterable[Estimate]) -> Scored:
    """Each in turn replaces the last that it predicts better than, by that one's head start.

    A conclusive one ends the list.
    """
    scored = []
    for estimate in candidates:
        scored.append(task.score(estimate))
        if estimate.is_conclusive or scored[-1].error < SOLVED or task.cancelled[0]:
            break
    while True:
        best = _winner(scored)
        trusted = min((each.error for each in scored if each.estimate.validate is None), default=0.0)
        if best.estimate.validate is None or BOLD * best.error >= trusted:
            return best
        tested = Scored(best.estimate._replace(validate=None), best.estimate.validate(best))
        scored = [tested if each is best else each for each in scored]


def _winner(scored: list[Scored]) -> Scored:
    best = scored[0]
    for each in scored[1:]:
        # A doubtful support, chosen for its fit, flatters its score.
        needed = CLEAR_BITS if each.estimate.method == "pursuit" else best.estimate.head_start
        if lead(each, best) > (0 if each.estimate.is_conclusive else needed):
            best = each
    return best
