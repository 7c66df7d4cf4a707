"""Learn until the error on held-out samples stops falling."""

from dataclasses import replace

from sparsuit._runtime.hardware import Hardware
from sparsuit._runtime.progress import count_step
from sparsuit.learning.learner import REVIEW, WARM_UP, Learner
from sparsuit.learning.samples import Batch, Samples

# The gain is measured over the last third of the samples seen, so slow progress is seen however long the run.
_WINDOW = 1 / 3
# An error below this is rounding in float32.
_EXACT = 1e-6
# Where the held-out samples are this much of the data, they join it for a few last rounds.
_MUCH_HELD_OUT, _LAST_ROUNDS = 0.05, 12
# The last check for dead atoms codes this many batches, and is made again at most this often.
_CHECKED_BATCHES, _MOST_CHECKS = 4, 16


def learn(
    learner: Learner, samples: Samples, tol: float, max_rounds: int, hardware: Hardware
) -> tuple[Learner, float, list[tuple[int, float]]]:
    """The best learner, its held-out error, and the errors against the samples seen."""
    best, least, history = learner, float("inf"), list[tuple[int, float]]()
    for n_rounds in range(1, max_rounds + 1):
        learner = learner.after(_batch_for(learner, samples), hardware)
        count_step()
        # New atoms start a review, so the error is taken when they have had longest to settle.
        if n_rounds < max_rounds and (learner.n_rounds < WARM_UP - REVIEW or learner.n_rounds % REVIEW != REVIEW - 1):
            continue
        history.append((learner.n_seen, error := learner.error(samples.held_out, hardware)))
        if error < least or learner.usual_length != best.usual_length:  # errors at two lengths cannot be compared
            best, least = learner, error
        if error < _EXACT or _has_settled(history, tol):
            break
    if samples.share_held_out > _MUCH_HELD_OUT:
        samples.release()
        for _ in range(min(_LAST_ROUNDS, max_rounds)):
            best = best.after(_batch_for(best, samples), hardware, reviews=False)
    best = best.at_rest()
    for _ in range(_MOST_CHECKS):
        best, before = best.without_useless(samples.draw(_CHECKED_BATCHES * best.batch_size), hardware), best
        if best is before:
            break
    return replace(best, n_rounds=learner.n_rounds, n_seen=learner.n_seen), least, history


def _batch_for(learner: Learner, samples: Samples) -> Batch:
    """At most half of the data. On all of it, the atoms would soon lock on to a few samples each."""
    return samples.draw(min(learner.batch_size, max(samples.n_rows // 2, 2 * len(learner.atoms))))


def _has_settled(history: list[tuple[int, float]], tol: float) -> bool:
    earlier = [error for n_seen, error in history[:-2] if n_seen <= (1 - _WINDOW) * history[-1][0]]
    return bool(earlier) and min(error for _, error in history[len(earlier) :]) > (1 - tol) * min(earlier)
