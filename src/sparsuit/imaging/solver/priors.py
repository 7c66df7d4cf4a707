"""The image's side of a reconstruction: from a flat image and a noise level, a cleaner one."""

from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np

from sparsuit._runtime.types import Array
from sparsuit.imaging.channels import Layout, mixed, n_leading, principal_axes
from sparsuit.imaging.prior.tiles import Grouping, Groups

Prior = Callable[[Array, float], Array]


class Stage(NamedTuple):
    """How a few rounds use the prior. Each stage finds the groups afresh."""

    grouping: Grouping
    refines: bool = False  # whether a pass of Wiener's filter follows the cut of the singular values


# For signals, images and volumes. Over many rounds small groups do as well as large ones. Patches shrink as the level
# falls, and the last stage repeats.
_STAGES = {
    1: (Stage(Grouping(16, 16, 512, 4, 0.4)),),
    2: (
        Stage(Grouping(10, 20, 16, 7, 0.4)),
        Stage(Grouping(8, 20, 16, 5, 0.6)),
        Stage(Grouping(6, 20, 16, 4, 0.8)),
        Stage(Grouping(5, 20, 16, 4, 0.8), refines=True),
    ),
    3: (Stage(Grouping(3, 20, 3, 3, 0.8)),),
}
# The ridge over the edge of the noise, and McWeeny's steps. A sharper cut would lock in early mistakes.
_MARGIN, _STEPS = 1.5, 2
# Wiener's ridge over the noise's own, as in `denoise`.
_WIENER_MARGIN = 2.5


class NonLocal:
    """Shrinks groups of similar patches. With `where`, only those whose reference starts at a true pixel."""

    def __init__(
        self,
        layout: Layout,
        n_jobs: int | None,
        stage_rounds: int,
        stages: tuple[Stage, ...] = (),
        where: Array | None = None,
    ) -> None:
        self._layout, self._n_jobs, self._where, self._n_calls = layout, n_jobs, where, 0
        self._stages, self._stage_rounds = stages or _STAGES[len(layout.sides)], stage_rounds
        self._phase: Array | None = None

    def __call__(self, image: Array, level: float) -> Array:
        index, starts_stage = self._n_calls // self._stage_rounds, self._n_calls % self._stage_rounds == 0
        stage = self._stages[min(index, len(self._stages) - 1)]
        self._n_calls += 1
        planes = self._planes(image, level, starts_stage)
        if starts_stage:
            guide = planes[: n_leading(self._variances)]
            self._groups = Groups(guide, stage.grouping, shift=index, where=self._where, n_jobs=self._n_jobs)
        noise = self._groups.noise_in(planes, _MARGIN * self._groups.noise_edge, n_steps=_STEPS)
        if stage.refines:
            noise = self._groups.noise_in(planes, _WIENER_MARGIN * self._groups.size, pilot=planes - noise)
        removed = self._layout.join(mixed(self._axes.T, noise)).ravel().astype(image.dtype)
        return image - removed * (level if self._phase is None else level * self._phase)

    def _planes(self, image: Array, level: float, adapts: bool) -> Array:
        """Without its smooth phase, along its channels' principal axes, and in units of the level."""
        if adapts and np.iscomplexobj(image):
            self._phase = self._layout.smooth_phase(image).ravel()
        channels = self._layout.split(image if self._phase is None else image * self._phase.conj())
        centred = channels - channels.mean(axis=tuple(range(1, channels.ndim)), keepdims=True)
        scaled = np.multiply(centred, 1 / level, dtype=np.float32)
        if adapts:
            self._axes, self._variances = principal_axes(scaled)
        return mixed(self._axes, scaled)


def from_denoiser(denoiser: Callable[[Array, float], Any], shape: tuple[int, ...], scale: float) -> Prior:
    """A user's, which sees the image in its own shape and units."""

    def prior(image: Array, level: float) -> Array:
        deviation = level * scale * np.sqrt(1 + np.iscomplexobj(image))
        cleaned = np.asarray(denoiser(image.reshape(shape) * scale, float(deviation)))
        if cleaned.shape != shape or not np.isfinite(cleaned).all():
            raise ValueError(f"denoiser must return a finite array of shape {shape}, but gave one of {cleaned.shape}")
        return (cleaned if np.iscomplexobj(image) else cleaned.real).astype(image.dtype).ravel() / scale

    return prior
