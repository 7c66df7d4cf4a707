"""Convex solvers for recovery. Those with a parameter get the value that the truth likes best."""

import logging

import numpy as np
import pywt
import spgl1
from scipy.sparse.linalg import LinearOperator

from sparsuit import WaveletTree

logging.getLogger("spgl1").setLevel(logging.ERROR)


def in_wavelets(operator, image, wavelet):
    """The real operator on wavelet coefficients, its measurements, the true coefficients, and their tree."""
    tree = WaveletTree(image.shape, wavelet)

    def analyse(pixels):
        return pywt.coeffs_to_array(pywt.wavedecn(pixels.reshape(image.shape), wavelet, "periodization", tree.level))

    truth, places = analyse(image)
    is_complex = operator.dtype.kind == "c"

    def forward(coef):
        pixels = pywt.waverecn(pywt.array_to_coeffs(coef.reshape(image.shape), places), wavelet, "periodization")
        return (operator @ pixels.ravel()).view(float)

    def adjoint(values):
        return analyse(
            (operator.H @ (np.ascontiguousarray(values).ravel().view(complex) if is_complex else values)).real
        )[0].ravel()

    composed = LinearOperator((operator.shape[0] * (1 + is_complex), image.size), forward, adjoint, dtype=float)
    return composed, forward(truth), truth.ravel(), tree


def basis_pursuit(A, y, noise_norm=0.0):
    if not isinstance(A, np.ndarray):  # SPGL1 asks `np.isreal(A).all()`, which needs this of an operator
        A.imag = np.float64(0)
    return spgl1.spgl1(A, y, sigma=noise_norm, iter_lim=3000)[0]
