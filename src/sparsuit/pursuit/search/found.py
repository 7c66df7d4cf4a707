"""What the greedy search gives back, from the kernel's arrays."""

from collections.abc import Callable, Iterable
from typing import NamedTuple

import numpy as np

from sparsuit._runtime.chunks import join_parts
from sparsuit._runtime.sets import entries_of
from sparsuit._runtime.types import Array
from sparsuit.pursuit.result import Codes, Outcome, Paths
from sparsuit.pursuit.search.kernels import Answers
from sparsuit.structures.costs import Moves

#: `path(signal, features, sizes)` fits the first `sizes[i]` of one signal's features, and lays the fits end to end.
PathFitter = Callable[[int, Array, Array], Array]


class Found(NamedTuple):
    """An `Outcome`, and how each support was made."""

    outcome: Outcome
    blocks: Array  # for each entry of the codes, the block that brought it
    summaries: Array

    @classmethod
    def of(cls, answers: Answers, count: int, path: PathFitter | None) -> Found:
        """The first `count` answers."""
        summaries = answers.summaries[:count]
        sizes = summaries["size"].copy()
        features = answers.features[: sizes.sum()]
        codes = Codes(sizes, features["unit"].copy(), answers.coef[: len(features)].copy())
        paths = None if path is None else _paths(codes, features, path)
        outcome = Outcome(codes, paths, summaries["residual_norm"].copy(), summaries["stop"].astype(np.uint8))
        return cls(outcome, features["block"].copy(), summaries)

    @classmethod
    def join(cls, parts: Iterable[Found]) -> Found:
        parts = list(parts)
        if len(parts) == 1:
            return parts[0]
        return cls(Outcome.join(part.outcome for part in parts), *join_parts(part[1:] for part in parts))

    def take(self, order: Array) -> Found:
        blocks = self.blocks[entries_of(self.outcome.codes.sizes, order)]
        return Found(self.outcome.take(order), blocks, self.summaries[order])

    def units(self, moves: Moves) -> Array:
        """Of a single signal's support."""
        return self.outcome.codes.atoms if moves.drops_features else np.unique(self.blocks)


def _paths(codes: Codes, features: Array, path: PathFitter) -> Paths:
    """The fits on the features of the first step, of the first two, and so on."""
    steps, n_steps = [codes.take(np.zeros(0, np.int64))], np.zeros(len(codes.sizes), np.int64)
    for signal, start in enumerate(codes.starts()[:-1].tolist()):
        own = features[start : start + codes.sizes[signal]]
        ends = np.flatnonzero(np.diff(own["step"], append=-1)) + 1
        atoms = np.concatenate([own["unit"][:end] for end in [0, *ends]])
        steps.append(Codes(ends, atoms, path(signal, own, ends)))
        n_steps[signal] = len(ends)
    return Paths(n_steps, Codes(*map(np.concatenate, zip(*steps, strict=True))))
