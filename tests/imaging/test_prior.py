"""The compiled prior against its formulas."""

import numpy as np
import pytest
from numpy.lib.stride_tricks import sliding_window_view
from numpy.testing import assert_allclose, assert_array_equal

from sparsuit.imaging.prior import tiles
from sparsuit.imaging.prior.tiles import Grouping, Groups


def by_formula(image, guide, grouping, ridge, pilot, n_steps, covariance):
    shape, sums = (grouping.side,) * image.ndim, np.zeros((2, *image.shape))
    patches, guides, pilots = (sliding_window_view(each, shape) for each in (image, guide, pilot))
    grid = np.array(patches.shape[: image.ndim])
    places = np.indices(grid).reshape(image.ndim, -1).T
    taper = np.prod(np.meshgrid(*[np.kaiser(grouping.side, 2)] * image.ndim), axis=0)
    for reference in places[((places % grouping.step == 0) | (places == grid - 1)).all(axis=1)]:
        near = places[((places - reference >= -grouping.reach) & (places - reference < grouping.reach)).all(axis=1)]
        distances = np.mean((guides[*near.T] - guides[*reference]).reshape(len(near), -1) ** 2, axis=1)
        distances += grouping.handicap * np.log1p(np.linalg.norm(near - reference, axis=1))
        members = near[np.argsort(distances)[: grouping.size]]
        Y, X = (each[*members.T].reshape(grouping.size, -1).T for each in (patches, pilots))
        Y, X = Y - Y.mean(axis=1, keepdims=True), X - X.mean(axis=1, keepdims=True)
        R = ridge * covariance @ np.linalg.inv(X @ X.T + ridge * covariance)
        for _ in range(n_steps):
            R = 3 * R @ R - 2 * R @ R @ R
        weight = taper / (1 + len(R) - R.trace())
        for member, noise in zip(members, (R @ Y).T, strict=True):
            sums[:, *map(slice, member, member + grouping.side, strict=True)] += [weight * noise.reshape(shape), weight]
    return sums[0] / sums[1]


@pytest.mark.parametrize(
    ("shape", "side", "size"),
    [((40, 45), 5, 10), ((37, 30), 3, 22), ((30, 40), 10, 8), ((300,), 12, 6), ((11, 12, 13), 3, 9)],
)
@pytest.mark.parametrize("kind", ["cut", "wiener", "correlated"])
def test_the_groups_are_filtered_by_the_formula(rng, monkeypatch, shape, side, size, kind):
    monkeypatch.setattr(tiles, "_TILES", {1: (100,), 2: (16, 24), 3: (8, 8, 8)})
    image, guide, pilot = 2 * rng.standard_normal((3, 1, *shape), np.float32)
    grouping, n = Grouping(side, size, 8, 3, 0.5), side ** len(shape)
    covariance = 0.6 ** np.abs(np.subtract.outer(*[np.arange(n)] * 2)) if kind == "correlated" else None
    pilot, n_steps = (pilot, 0) if kind == "wiener" else (None, 2)
    found = Groups(guide, grouping, n_jobs=1).noise_in(
        image, 60, pilot=pilot, n_steps=n_steps, covariances=[covariance]
    )
    given = image[0] if pilot is None else pilot[0], n_steps, np.eye(n) if covariance is None else covariance
    expected = by_formula(image[0], guide[0], grouping, 60, *given)
    assert_allclose(found[0], expected, atol=1e-3)


def test_threads_do_not_change_the_answer(rng):
    image = 3 * rng.standard_normal((2, 200, 300), np.float32)
    one, two = (Groups(image, Grouping(6, 20, 8, 4, 0.1), n_jobs=n).noise_in(image, 99, n_steps=2) for n in (1, 2))
    assert_array_equal(one, two)
