import json

import numpy as np
import pytest
import scipy.io
import tifffile
from numpy.testing import assert_allclose
from PIL import Image
from scipy import ndimage

from sparsuit import imaging
from tests.commands import run
from tests.imaging.pictures import COLOUR, SMALL, psnr
from tests.imaging.test_reconstruct import DISCS, scanned


@pytest.fixture(autouse=True)
def folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


@pytest.mark.parametrize("blur", ["--gaussian 1.2", "--kernel k.csv", "--kernel k.png"])
def test_deblur(blur):
    blurred = ndimage.gaussian_filter(COLOUR, (1.2, 1.2, 0)).round().astype(np.uint8)
    kernel = ndimage.gaussian_filter(np.pad([[1.0]], 4), 1.2, mode="constant")
    Image.fromarray(blurred).save("b.png")
    np.savetxt("k.csv", kernel, delimiter=",")
    Image.fromarray(np.uint8(kernel * 255 / kernel.max() + 0.5)).convert("RGB").save("k.png")
    facts = json.loads(run(f"deblur b.png {blur} --plot p.png --json").stdout)
    with Image.open("b-deblurred.png") as found:
        assert psnr(COLOUR, np.asarray(found)) > psnr(COLOUR, blurred) + 3
    assert facts["noise"] < 1


def test_enlarge_keeps_depth_opacity_and_size_on_paper():
    small = SMALL.reshape(32, 2, 32, 2).mean(axis=(1, 3))
    Image.fromarray(np.uint8(np.dstack([small, np.tri(32) * 255]))).save("s.png", dpi=(100, 100))
    tifffile.imwrite("s.tif", np.uint16([small * 200, small * 100]), resolution=(5, 5), resolutionunit="centimeter")
    run("enlarge s.png")
    run("enlarge s.tif")
    with Image.open("s-enlarged.png") as found, tifffile.TiffFile("s-enlarged.tif") as stack:
        assert found.info["dpi"] == pytest.approx((200, 200), rel=1e-3)
        assert_allclose(np.asarray(found)[::2, ::2, 1], np.tri(32) * 255)
        assert stack.pages[0].resolution == (10, 10)
        assert psnr(SMALL, stack.asarray()[1] / 100) > psnr(SMALL, np.kron(small, np.ones((2, 2)))) + 3


def test_mri_from_numpy_matlab_and_bart(rng):
    kspace, maps = scanned(rng)
    np.save("k.npy", kspace)
    scipy.io.savemat("scan.mat", {"kspace": kspace.transpose(1, 2, 0), "maps": maps.transpose(1, 2, 0)})
    kspace.astype("<c8").transpose(0, 2, 1).tofile("b.cfl")
    with open("b.hdr", "w") as header:
        header.write("# Dimensions\n64 64 1 4 1\n")
    assert "Coils: 4" in run("mri k.npy --plot p.png").stderr
    run("mri scan.mat:kspace --maps scan.mat:maps --out m.tif")
    assert "white is" in run("mri b.cfl --out b.png").stderr
    assert np.load("k-image.npy").dtype.kind == "c"
    assert psnr(DISCS, np.abs(np.load("k-image.npy"))) > 40
    assert psnr(DISCS, tifffile.imread("m.tif")) > 45
    with Image.open("b.png") as found:
        assert np.corrcoef(np.ravel(found), DISCS.ravel())[0, 1] > 0.99


def test_ct():
    angles = np.arange(20) * 9.0
    views = (imaging.tomography((64, 64), angles, n_detectors=64) @ DISCS.ravel()).reshape(20, 64)
    tifffile.imwrite("v.tif", np.float32(views))
    np.savetxt("v.csv", views[::-1].T, delimiter=",")
    np.savetxt("a.txt", angles[::-1])
    run("ct v.tif --plot p.png")
    run("ct v.csv --transpose --angles a.txt --out s.tif")
    assert psnr(DISCS, np.load("v-image.npy")) > 40
    assert psnr(DISCS, tifffile.imread("s.tif")) > 40
    assert "transpose" in run("ct v.csv --angles a.txt --out t.tif", 1).stderr


@pytest.mark.parametrize(
    ("line", "message"),
    [
        ("deblur i.npy", "name the blur"),
        ("deblur i.npy --gaussian 1 --disc 2", "only one of"),
        ("deblur i.npy --kernel i.npy --out i.npy", "would change"),
        ("mri i.npy", "must be complex"),
    ],
)
def test_mistakes_are_named(line, message):
    np.save("i.npy", SMALL)
    assert message in run(line, 1).stderr
