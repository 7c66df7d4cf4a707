"""The image's side of a reconstruction: from a flat image and a noise level, a cleaner one."""

from collections.abc import Callable
from typing import Any

import numpy as np

from sparsuit._runtime.types import Array
from sparsuit.imaging.channels import Layout, mixed, n_leading, principal_axes
from sparsuit.imaging.prior.tiles import Grouping, Groups

Prior = Callable[[Array, float], Array]

# For signals, images and volumes. Over many rounds small groups do as well as large ones. Patches shrink
# as the level falls.
_GROUPINGS = {
    1: (Grouping(16, 16, 512, 4, 0.4),),
    2: (
        Grouping(10, 20, 16, 6, 0.4),
        Grouping(8, 20, 16, 5, 0.6),
        Grouping(6, 20, 16, 4, 0.8),
        Grouping(5, 20, 16, 4, 0.8),
        Grouping(5, 20, 16, 3, 0.8),
    ),
    3: (Grouping(3, 20, 3, 3, 0.8),),
}
# Groups are found afresh after so many rounds.
_REGROUP = 3
# The ridge over the edge of the noise, and McWeeny's steps. A sharper cut would lock in early mistakes.
_MARGIN, _STEPS = 1.5, 2


class NonLocal:
    """Shrinks groups of similar patches, found by each of the `groupings` in turn and then by the last again.

    With `where`, only the groups whose reference starts at a true pixel.
    """

    def __init__(
        self, layout: Layout, n_jobs: int | None, groupings: tuple[Grouping, ...] = (), where: Array | None = None
    ) -> None:
        self._layout, self._n_jobs, self._where, self._calls = layout, n_jobs, where, 0
        self._groupings = groupings or _GROUPINGS[len(layout.sides)]
        self._phase: Array | None = None

    def __call__(self, image: Array, level: float) -> Array:
        regroups = self._calls % _REGROUP == 0
        if regroups and np.iscomplexobj(image):
            self._phase = self._layout.smooth_phase(image).ravel()
        channels = self._layout.split(image if self._phase is None else image * self._phase.conj())
        scaled = channels - channels.mean(axis=tuple(range(1, channels.ndim)), keepdims=True)
        scaled = np.multiply(scaled, 1 / level, dtype=np.float32)
        if regroups:
            self._axes, self._variances = principal_axes(scaled)
        planes = mixed(self._axes, scaled)
        if regroups:
            shift, guide = self._calls // _REGROUP, planes[: n_leading(self._variances)]
            grouping = self._groupings[min(shift, len(self._groupings) - 1)]
            self._groups = Groups(guide, grouping, shift=shift, where=self._where, n_jobs=self._n_jobs)
        self._calls += 1
        noise = self._groups.noise_in(planes, _MARGIN * self._groups.noise_edge, n_steps=_STEPS)
        removed = self._layout.join(mixed(self._axes.T, noise)).ravel().astype(image.dtype)
        return image - removed * (level if self._phase is None else level * self._phase)


def from_denoiser(denoiser: Callable[[Array, float], Any], shape: tuple[int, ...], scale: float) -> Prior:
    """A user's, which sees the image in its own shape and units."""

    def prior(image: Array, level: float) -> Array:
        deviation = level * scale * np.sqrt(1 + np.iscomplexobj(image))
        cleaned = np.asarray(denoiser(image.reshape(shape) * scale, float(deviation)))
        if cleaned.shape != shape or not np.isfinite(cleaned).all():
            raise ValueError(f"denoiser must return a finite array of shape {shape}, but gave one of {cleaned.shape}")
        return (cleaned if np.iscomplexobj(image) else cleaned.real).astype(image.dtype).ravel() / scale

    return prior
