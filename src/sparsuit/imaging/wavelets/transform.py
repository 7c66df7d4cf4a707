"""An orthonormal wavelet transform for any size, in the order of `WaveletTree`."""

import math
from typing import Any

import numpy as np
import pywt
from scipy import fft
from scipy.sparse.linalg import LinearOperator

from sparsuit._runtime.operators import Operator
from sparsuit._runtime.types import Array
from sparsuit.imaging.wavelets.filters import join, split
from sparsuit.structures.trees import Tree, WaveletTree

# The coarsest scale has sides of about 2 to this power.
_COARSEST = 2


class WaveletTransform:
    """Where a side is odd, its last sample passes to the next scale unchanged, and one detail is always zero."""

    def __init__(self, tree: WaveletTree) -> None:
        self.tree, wavelet = tree, pywt.Wavelet(tree.wavelet)
        if not wavelet.orthogonal or tree.wavelet == "dmey":
            raise ValueError(f"the wavelet must be orthogonal, such as haar, db4 or sym8, not {tree.wavelet!r}")
        self._filters = np.array([wavelet.dec_lo, wavelet.dec_hi])

    def analyse(self, image: Array) -> Array:
        coef = np.zeros(self.tree.layout, image.dtype)
        for places in reversed(self.tree.places[1:]):
            parts = [image]
            for axis in range(image.ndim):
                parts = [half for part in parts for half in self._split(part, axis)]
            image = parts[0]
            for place, part in zip(places, parts[1:], strict=True):
                coef[place] = part
        coef[self.tree.places[0][0]] = image
        return coef.ravel()

    def synthesise(self, coef: Array) -> Array:
        coef = coef.reshape(self.tree.layout)
        image = coef[self.tree.places[0][0]]
        for scale, places in enumerate(self.tree.places[1:], start=1):
            parts = [image, *(coef[place] for place in places)]
            for axis in reversed(range(image.ndim)):
                side = -(-self.tree.shape[axis] // 2 ** (self.tree.level - scale))
                parts = [self._join(low, high, axis, side) for low, high in zip(parts[::2], parts[1::2], strict=True)]
            image = parts[0]
        return image

    def _split(self, values: Array, axis: int) -> tuple[Array, Array]:
        if values.shape[axis] % 2 == 0:
            return split(values, self._filters, axis)
        even, last = np.split(values, [-1], axis)
        low, high = self._split(even, axis) if even.size else (even, even)
        return np.concatenate([low, last], axis), np.concatenate([high, 0 * last], axis)

    def _join(self, low: Array, high: Array, axis: int, side: int) -> Array:
        if side % 2 == 0:
            return join(low, high, self._filters, axis)
        (low, last), (high, _) = np.split(low, [-1], axis), np.split(high, [-1], axis)
        return np.concatenate([self._join(low, high, axis, side - 1) if side > 1 else low, last], axis)


class ImageBasis:
    """Wavelets in space and cosines across colours, which makes one tree for brightness and one for each tint."""

    def __init__(self, sides: tuple[int, ...], n_colours: int, wavelet: str) -> None:
        tree = WaveletTree(sides, wavelet, level=max(int(math.log2(max(sides))) - _COARSEST, 0))
        self._transform, self.shape = WaveletTransform(tree), (*sides, n_colours)
        self._colours = fft.dct(np.eye(n_colours), norm="ortho")  # brightness, then the tints
        copies, bands = np.arange(n_colours)[:, None], tree.bands()
        parents = np.where(tree.parents < 0, -1, tree.parents + copies * tree.n_features)
        self.structure = (
            tree if n_colours == 1 else Tree(parents.ravel(), bands=(bands + copies * (bands.max() + 1)).ravel())
        )

    def analyse(self, image: Array) -> Array:
        planes = image @ self._colours if len(self._colours) > 1 else image
        return np.concatenate([self._transform.analyse(plane) for plane in np.moveaxis(planes, -1, 0)])

    def synthesise(self, coef: Array) -> Array:
        planes = np.stack(
            [self._transform.synthesise(plane) for plane in coef.reshape(len(self._colours), -1)], axis=-1
        )
        return planes @ self._colours.T if len(self._colours) > 1 else planes

    def under(self, operator: Any) -> LinearOperator:
        """An operator on pixels, as one on coefficients."""
        measure = Operator.of(operator)
        return LinearOperator(
            (measure.shape[0], self.structure.n_features),
            lambda coef: measure.forward(self.synthesise(coef).ravel()),
            lambda values: self.analyse(measure.adjoint(values).reshape(self.shape)),
            dtype=complex if measure.is_complex else float,
        )
