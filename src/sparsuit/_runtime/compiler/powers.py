"""Logarithms and powers of two in single precision, as plain arithmetic that LLVM can vectorise."""

import math

import numpy as np

from sparsuit._runtime.compiler.jit import inline

_MANTISSA_BITS = 23
_ROOT_HALF = int(np.float32(math.sqrt(0.5)).view(np.int32))
_LOG = tuple(np.float32(2 / math.log(2) / power) for power in (1, 3, 5, 7))
_EXP = tuple(np.float32(math.log(2) ** power / math.factorial(power)) for power in (1, 2, 3, 4))
_ONE = np.float32(1)


@inline
def log2(value: np.floating) -> np.floating:
    """For a positive float32, to 7 digits: its exponent, plus the series of `2 atanh((m - 1) / (m + 1))`."""
    bits = np.float32(value).view(np.int32)
    exponent = np.int32(np.int32(bits - _ROOT_HALF) >> _MANTISSA_BITS)
    mantissa = np.int32(bits - (exponent << _MANTISSA_BITS)).view(np.float32)
    t = (mantissa - _ONE) / (mantissa + _ONE)
    square = t * t
    return np.float32(exponent) + t * (_LOG[0] + square * (_LOG[1] + square * (_LOG[2] + square * _LOG[3])))


@inline
def exp2(power: np.floating) -> np.floating:
    """For a float32 from -126 to 127, to 4 digits."""
    whole = np.rint(power)
    t = power - whole
    scale = np.int32((np.int32(whole) + 127) << _MANTISSA_BITS).view(np.float32)
    return scale * (_ONE + t * (_EXP[0] + t * (_EXP[1] + t * (_EXP[2] + t * _EXP[3]))))
