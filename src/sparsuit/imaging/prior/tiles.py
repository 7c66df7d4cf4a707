"""An image's groups of similar patches, found and filtered a tile at a time.

An image is float32, (n_planes, *sides), in deviations of its noise.
"""

import functools
import itertools
import math
from collections.abc import Callable, Iterable
from typing import Any, NamedTuple

import numpy as np

from sparsuit._runtime.chunks import run_chunks
from sparsuit._runtime.compiler.across import RUN
from sparsuit._runtime.compiler.lanes import WIDTH, padded, padded_zeros
from sparsuit._runtime.types import Array
from sparsuit.imaging.prior.matching import LARGEST, OUTSIDE, RUNS_AT_ONCE, Window, match
from sparsuit.imaging.prior.shrinkage import Patch, make_workspace, shrink

# A tile's sides, for signals, images and volumes: small enough for the cache, and for threads to share a small image.
_TILES = {1: (16384,), 2: (64, 256), 3: (16, 32, 64)}
# Kaiser's parameter for the taper, as in BM3D. It hides the patches' edges.
_TAPER = 2.0
# Rough seconds for one pixel of one member. They only decide whether threads are worth starting.
_SECONDS = 1e-9


class Grouping(NamedTuple):
    side: int  # of a patch
    size: int  # members of a group
    reach: int  # how far from the reference they may lie
    step: int  # between references
    handicap: float  # added to a member's mean squared difference, times log(1 + its distance)


class _Tile(NamedTuple):
    box: tuple[Any, ...]  # of the image: all that its groups can touch
    inside: tuple[Any, ...]  # where that lies in the tile's copy
    shape: tuple[int, ...]  # of the copy, which has a margin where the image ends
    references: Array


class Groups:
    """Matched on the planes of `guide`. Each `shift` takes other references; `where` keeps those at true pixels."""

    def __init__(
        self, guide: Array, grouping: Grouping, *, shift: int = 0, where: Array | None = None, n_jobs: int | None
    ) -> None:
        sides, self._n_jobs = guide.shape[1:], n_jobs
        self.patch_shape = patch_shape_for(grouping.side, sides)
        self._reach = (*(min(grouping.reach, side) for side in sides[:-1]), -(-grouping.reach // RUN) * RUN)
        within_reach = np.minimum(self._reach, np.subtract(sides, self.patch_shape) + 1)  # of a corner
        self.size = min(grouping.size, int(within_reach.prod()))
        self._tiles = [tile for tile in self._cut(sides, grouping.step, shift, where) if len(tile.references)]
        self._members = self._on_tiles(functools.partial(self._match, guide, grouping.handicap), list)

    @property
    def n_pixels(self) -> int:
        return math.prod(self.patch_shape)

    @property
    def noise_edge(self) -> float:
        """The largest squared singular value of a group of pure noise, by Marchenko and Pastur's law."""
        return (math.sqrt(self.n_pixels) + math.sqrt(self.size)) ** 2

    def noise_in(
        self, image: Array, ridge: float, *, pilot: Array | None = None, n_steps: int = 0, covariances: Any = None
    ) -> Array:
        """The mean over all patches of what `shrinkage.py` takes for noise. `covariances` has one for each plane."""
        noise = np.empty_like(image)
        for at, plane in enumerate(image):
            guess, covariance = (None if each is None else each[at] for each in (pilot, covariances))
            work = functools.partial(self._shrink, plane, guess, float(ridge), n_steps, covariance)
            noise[at] = self._on_tiles(work, functools.partial(self._average, plane.shape))
        return noise

    def _cut(self, sides: tuple[int, ...], step: int, shift: int, where: Array | None) -> Iterable[_Tile]:
        axes = zip(sides, self.patch_shape, self._reach, _TILES[len(sides)], strict=True)
        spans = [_spans(side, own, far, length, min(step, own), shift) for side, own, far, length in axes]
        for parts in itertools.product(*spans):
            corners, box, inside, shape = zip(*parts, strict=True)
            places = np.ix_(*(own - at.start + to.start for own, at, to in zip(corners, box, inside, strict=True)))
            references = np.array(np.ravel_multi_index(places, shape))
            wanted = references.ravel() if where is None else references[where[np.ix_(*corners)]]
            yield _Tile(box, inside, shape, wanted)

    def _on_tiles(self, work: Callable[[int], Any], gather: Callable[[Iterable[Any]], Any]) -> Any:
        n_groups = max((len(tile.references) for tile in self._tiles), default=0)
        seconds = _SECONDS * n_groups * self.size * self.n_pixels
        return run_chunks(
            lambda chunk, _: work(chunk.start),
            len(self._tiles),
            1,
            n_jobs=self._n_jobs,
            seconds_each=seconds,
            gather=gather,
        )

    def _match(self, guide: Array, handicap: float, index: int) -> Array:
        tile = self._tiles[index]
        window = _window((len(guide), *tile.shape), self.patch_shape, self._reach, handicap)
        references = np.resize(tile.references, padded(len(tile.references)))
        members = np.empty((len(references) // WIDTH, self.size, WIDTH), np.int32)
        scratch = padded_zeros(window.handicaps.shape, np.float32), np.empty(len(window.handicaps) + 1, np.int32)
        match(_copy(guide, tile, OUTSIDE), references, window, *scratch, members)
        return members

    def _shrink(
        self, image: Array, pilot: Array | None, ridge: float, n_steps: int, covariance: Array | None, index: int
    ) -> Array:
        tile, shape = self._tiles[index], self._tiles[index].shape
        own, guess = _copy(image, tile, 0), np.zeros(0, np.float32) if pilot is None else _copy(pilot, tile, 0)
        work = make_workspace(self.size, self.n_pixels, pilot is not None, covariance)
        sums = np.zeros((3, len(own)), np.float32)
        groups = self._members[index], len(tile.references)
        shrink(own, guess, *groups, _patch(shape, self.patch_shape), ridge, n_steps, work, sums)
        return sums[:2, : math.prod(shape)].reshape(2, *shape)[:, *tile.inside]

    def _average(self, shape: tuple[int, ...], parts: Iterable[Array]) -> Array:
        sums = np.zeros((2, *shape), np.float32)
        for tile, part in zip(self._tiles, parts, strict=True):
            sums[:, *tile.box] += part
        sums[1] += 1e-20  # a pixel in no group keeps its value
        return np.divide(sums[0], sums[1], out=sums[0])


def patch_shape_for(side: int, sides: tuple[int, ...]) -> tuple[int, ...]:
    """Smaller than asked where a patch could not move."""
    return tuple(min(side, (length + 1) // 2) for length in sides)


@functools.lru_cache(64)
def _spans(
    length: int, side: int, reach: int, tile: int, step: int, shift: int
) -> list[tuple[Array, slice, slice, int]]:
    """Along one axis, for each tile: its references' corners, and the first three fields of a `_Tile`."""
    corners = np.unique([0, *range(shift % step, length - side, step), length - side])
    spans = []
    for own in np.array_split(corners, min(-(-length // tile), len(corners))):
        first, last = own[0] - reach, own[-1] + reach + side
        box = slice(max(first, 0), min(last, length))
        spans.append((own, box, slice(box.start - first, box.stop - first), last - first))
    return spans


def _copy(image: Array, tile: _Tile, fill: float) -> Array:
    """Flat, with spare numbers at the end for the last lanes to overhang."""
    shape = (*image.shape[: -len(tile.shape)], *tile.shape)
    flat = np.full(math.prod(shape) + 2 * WIDTH, fill, np.float32)
    copy: Array = flat[: math.prod(shape)].reshape(shape)
    np.clip(image[..., *tile.box], -LARGEST, LARGEST, out=copy[..., *tile.inside])
    return flat


def _offsets(shape: tuple[int, ...], *ranges: Array) -> Array:
    """The flat offset of each combination of steps along the last axes."""
    strides = np.cumprod((1, *shape[:0:-1]))[: len(ranges)][::-1]
    return np.ravel(sum(steps * stride for steps, stride in zip(np.ix_(*ranges), strides, strict=True)))


@functools.lru_cache(64)
def _window(shape: tuple[int, ...], patch_shape: tuple[int, ...], reach: tuple[int, ...], handicap: float) -> Window:
    pixels, moves = _offsets(shape, *map(np.arange, (shape[0], *patch_shape))), [np.arange(-far, far) for far in reach]
    runs = _offsets(shape, *moves[:-1], moves[-1][::WIDTH])
    distances = np.sqrt(sum(np.square(each) for each in np.ix_(*moves))).ravel()
    n_spare = -len(runs) % RUNS_AT_ONCE
    handicaps = np.pad(handicap * len(pixels) * np.log1p(distances), (0, n_spare * WIDTH), constant_values=np.inf)
    return Window(pixels, np.pad(runs, (0, n_spare)), handicaps.astype(np.float32))


@functools.lru_cache(64)
def _patch(shape: tuple[int, ...], patch_shape: tuple[int, ...]) -> Patch:
    width = max(each for each in range(1, RUN + 1) if patch_shape[-1] % each == 0)
    runs = _offsets(shape, *map(np.arange, patch_shape))[::width].copy()
    taper = functools.reduce(np.multiply.outer, [np.kaiser(side, _TAPER) for side in patch_shape])
    return Patch(runs, width, np.pad(taper.reshape(-1, width), ((0, 0), (0, RUN - width))).astype(np.float32))
