import sys

import numpy as np
import pytest
from numpy.testing import assert_array_equal

from sparsuit import imaging
from sparsuit.metrics import relative_error
from tests.imaging.pictures import CAMERA, COLOUR, SMALL, VOLUME, psnr


@pytest.mark.parametrize(
    "image", [CAMERA, COLOUR, VOLUME, np.tile(CAMERA[60], 9), SMALL * np.exp(1j * np.linspace(0, 2, 64))]
)
def test_it_keeps_what_is_known(image, rng):
    observed = rng.random(image.shape[:2] if image is COLOUR else image.shape) < 0.5
    filled = imaging.inpaint(np.where(observed.T, image.T, np.nan).T)
    assert_array_equal(filled, imaging.inpaint(image, observed=observed))
    assert_array_equal(filled[observed], image[observed])
    assert psnr(image, filled) > 27


def test_a_hole_far_larger_than_a_patch():
    ramp, observed = np.add.outer(np.arange(100.0), np.arange(90.0)), np.ones((100, 90), bool)
    observed[30:70, 25:65] = False
    assert relative_error(ramp[~observed], imaging.inpaint(ramp, observed=observed)[~observed]) < 0.05


def test_stripes_go_on_through_a_hole():
    stripes, observed = 100 + 80 * np.sin(np.add.outer(np.arange(80) / 3, np.arange(80) / 2)), np.ones((80, 80), bool)
    observed[35:45, 35:45] = False
    assert np.abs(imaging.inpaint(stripes, observed=observed) - stripes).max() < 8


def test_a_mosaic():
    sensor = imaging.mosaic(COLOUR.shape)
    observed = sensor.rmatvec(np.ones(sensor.shape[0])).reshape(COLOUR.shape)
    alone = np.dstack([imaging.inpaint(COLOUR[..., at], observed=observed[..., at]) for at in range(3)])
    assert psnr(COLOUR, imaging.inpaint(COLOUR, observed=observed)) > psnr(COLOUR, alone) + 5


def test_pieces_leave_no_seams(rng, monkeypatch):
    observed = rng.random(CAMERA.shape) < 0.5
    whole = imaging.inpaint(CAMERA, observed=observed)
    monkeypatch.setattr(sys.modules["sparsuit.imaging.inpaint"], "_PIECES", {2: (50, 32)})
    assert psnr(CAMERA, imaging.inpaint(CAMERA, observed=observed)) > psnr(CAMERA, whole) - 0.3


def test_it_needs_something_to_fill_from():
    with pytest.raises(ValueError, match="no pixel is observed"):
        imaging.inpaint(np.full((9, 9), np.nan))
