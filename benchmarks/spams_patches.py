"""The usual patch pipeline around SPAMS: code every 8 x 8 patch, less its mean, and average."""

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view


def centre(image, known):
    columns, masks = (sliding_window_view(each, (8, 8)).reshape(-1, 64).T for each in (image, known))
    means = (columns * masks).sum(axis=0) / masks.sum(axis=0)
    return (columns - means) * masks, masks, means


def average(image, known, estimates):
    side, sums = len(image) - 7, np.zeros((2, *image.shape))
    for values, (i, j) in zip(estimates.reshape(64, side, side), np.ndindex(8, 8), strict=True):
        sums[0, i : i + side, j : j + side] += values
        sums[1, i : i + side, j : j + side] += 1
    return np.where(known & ~known.all(), image, sums[0] / sums[1])
