import imagecodecs
import nibabel
import numpy as np
import pytest
import tifffile
from numpy.testing import assert_allclose, assert_array_equal
from PIL import Image, ImageCms, ImageOps

from sparsuit import io
from tests.commands import run

PROFILE = ImageCms.ImageCmsProfile(ImageCms.createProfile("sRGB")).tobytes()
RAMP = np.add.outer(np.arange(24), np.arange(30)) + 60


pytestmark = pytest.mark.usefixtures("in_empty_folder")


def noisy(rng, shape, level, dtype):
    return (level * (1 + 0.1 * rng.standard_normal(shape))).astype(dtype)


def assert_denoised(clean, given, level):
    assert (clean.shape, clean.dtype) == (given.shape, given.dtype)
    assert np.abs(clean / level - 1).mean() < 0.04  # it was 0.08


@pytest.mark.parametrize(
    ("shape", "dtype", "level", "options"),
    [
        ((40, 50, 3), "u2", 200, {"photometric": "rgb", "compression": "lzw"}),
        ((3, 40, 50), "u2", 30000, {"photometric": "rgb", "planarconfig": "separate"}),
        ((40, 50), "f8", 1e-9, {}),
        ((40, 50), "u4", 3e9, {"byteorder": ">"}),
        ((40, 50), "i2", -1000, {}),
        ((3, 40, 50), "f4", 1, {"photometric": "minisblack"}),
        ((40, 50, 6), "u2", 900, {"photometric": "minisblack", "planarconfig": "contig"}),
        ((8, 2, 40, 50), "u2", 900, {"imagej": True, "metadata": {"axes": "ZCYX", "spacing": 2.5}}),
        ((8, 40, 50), "u1", 100, {"ome": True, "metadata": {"axes": "ZYX", "PhysicalSizeZ": 2.5}}),
    ],
)
def test_a_tiff_goes_out_as_it_came(rng, shape, dtype, level, options):
    given, scale = noisy(rng, shape, level, dtype), (33550, "d", 3, (30.0, 30.0, 0.0), True)
    tifffile.imwrite("i.tif", given, resolution=(4, 5), resolutionunit="centimeter", extratags=[scale], **options)
    run("denoise i.tif --plot p.png")
    with tifffile.TiffFile("i.tif") as before, tifffile.TiffFile("i-denoised.tif") as after:
        assert_denoised(after.asarray(), given, level)
        assert (after.series[0].axes, after.imagej_metadata) == (before.series[0].axes, before.imagej_metadata)
        assert after.ome_metadata == before.ome_metadata
        for name in "photometric", "resolution", "resolutionunit":
            assert getattr(after.pages[0], name) == getattr(before.pages[0], name)
        assert after.pages[0].tags[33550].value == (30, 30, 0)


def test_a_stack_that_pillow_saved():
    pages = [Image.fromarray(RAMP.astype(np.uint8) + at) for at in range(3)]
    pages[0].save("s.tif", save_all=True, append_images=pages[1:])
    assert_array_equal(io.read_image("s.tif"), pages)
    assert io.read_table("s.tif", rows="first").image_shape == RAMP.shape


@pytest.mark.parametrize("n_channels", [2, 3, 4])
def test_a_deep_colour_png_keeps_its_depth_and_profile(rng, n_channels):
    given = noisy(rng, (40, 50, n_channels), 200, np.uint16)
    Image.new("RGBA"[:n_channels].replace("RG", "LA") if n_channels == 2 else "RGBA"[:n_channels], (50, 40)).save(
        "like.png", icc_profile=PROFILE, dpi=(300, 300)
    )
    io.write_image("i.png", given, np.uint16, like="like.png")
    assert_array_equal(imagecodecs.imread("i.png"), given)
    run("denoise i.png")
    clean, n_colours = imagecodecs.imread("i-denoised.png"), n_channels - (n_channels != 3)
    assert_denoised(clean[..., :n_colours], given[..., :n_colours], 200)
    assert_array_equal(clean[..., n_colours:], given[..., n_colours:])
    with Image.open("i-denoised.png") as image:
        assert (image.info["icc_profile"], round(image.info["dpi"][0])) == (PROFILE, 300)


@pytest.mark.parametrize(
    ("mode", "suffix"), [("RGB", "jpg"), ("CMYK", "jpg"), ("RGB", "tif"), ("CMYK", "tif"), ("RGB", "webp")]
)
def test_a_colour_profile_is_kept(mode, suffix):
    Image.new(mode, (30, 20), (10, 80, 150, 40)[: len(mode)]).save(f"i.{suffix}", icc_profile=PROFILE)
    run(f"denoise i.{suffix} --noise 3")
    with Image.open(f"i-denoised.{suffix}") as image:
        assert (image.mode, image.info["icc_profile"]) == (mode, PROFILE)
        assert_allclose(image.getpixel((5, 5)), (10, 80, 150, 40)[: len(mode)], atol=4)


@pytest.mark.parametrize("suffix", ["tif", "png"])
@pytest.mark.parametrize("orientation", range(1, 9))
def test_a_rotated_image_is_read_upright(orientation, suffix):
    image = Image.fromarray((RAMP + np.arange(30)).astype(np.uint8))
    image.getexif()[274] = orientation
    image.save(f"i.{suffix}", exif=image.getexif())
    assert_array_equal(io.read_image(f"i.{suffix}"), ImageOps.exif_transpose(image))


@pytest.mark.parametrize(("name", "shape", "slope"), [("v.nii", (20, 24, 16), 1), ("v.nii.gz", (20, 24, 16, 2), 0.25)])
def test_nifti_keeps_its_place_and_its_scale(rng, name, shape, slope):
    stored, affine = (
        noisy(rng, shape, 1000, np.int16),
        np.array([[0, 2, 0, 5], [-1, 0, 0, 6], [0, 0, 3, 7], [0, 0, 0, 1]]),
    )
    volume = nibabel.Nifti1Image(stored, affine)
    volume.header.set_slope_inter(slope, 0)
    nibabel.save(volume, name)
    assert_array_equal(io.read_image(name), slope * stored)
    run(f"denoise {name} --plot p.png")
    clean = nibabel.load(name.replace("v", "v-denoised"), mmap=False)
    assert_denoised(clean.dataobj.get_unscaled(), stored, 1000)
    assert (clean.dataobj.slope, clean.affine.tolist()) == (slope, affine.tolist())


@pytest.mark.parametrize(
    ("hole", "rest", "corner"),
    [
        ((0, 0, 0, 0), (0, 0, 0, 255), None),
        ((255, 255, 255, 255), (0, 0, 0, 255), (255, 255, 255, 0)),
        ((255, 255, 255, 255), (255, 255, 255, 0), None),
        ((0, 0, 255, 255), (0, 0, 0, 0), None),
        ((0, 255, 0, 255), (0, 0, 0, 255), None),
    ],
)
def test_masks_as_paint_programs_save_them(hole, rest, corner):
    mask, scratched = np.tile(np.uint8(rest), (*RAMP.shape, 1)), RAMP.astype(np.uint8)
    mask[10:12, 4:20], scratched[10:12, 4:20], mask[:4, :4] = hole, 255, corner or rest
    Image.fromarray(mask).save("m.png"), Image.fromarray(scratched).save("i.png")
    assert "4.4% of the pixels" in run("inpaint i.png --mask m.png --out o.png").stderr
    assert_allclose(io.read_image("o.png"), RAMP, atol=2)


def test_masks_of_truth_values_of_labels_and_in_another_orientation():
    volume, hole = np.repeat(RAMP[..., None], 6, axis=2).astype(np.uint8), np.zeros((*RAMP.shape, 6), np.uint8)
    hole[3:5, 4:20], hole[8, 4:20], affine = 1, 4, np.diag([2, 2, 2, 1])
    nibabel.save(nibabel.Nifti1Image(np.where(hole, 255, volume).astype(np.uint8), affine), "v.nii")
    nibabel.save(nibabel.Nifti1Image(hole, affine).as_reoriented([[0, -1], [1, 1], [2, 1]]), "m.nii")
    run("inpaint v.nii --mask m.nii --out o.nii")
    assert_allclose(io.read_image("o.nii"), volume, atol=3)
    nibabel.save(nibabel.Nifti1Image(hole, np.diag([3, 2, 2, 1])), "m.nii")
    assert "elsewhere in space" in run("inpaint v.nii --mask m.nii", 1).stderr
    tifffile.imwrite("m.tif", hole[..., 0] > 0), tifffile.imwrite("i.tif", volume[..., 0])
    assert "6.7% of the pixels" in run("inpaint i.tif --mask m.tif").stderr


def test_pixels_with_no_data_are_kept_out_of_denoising(rng):
    given = noisy(rng, (40, 50), 200, np.int16)
    given[:4, :20] = -9999
    tifffile.imwrite("i.tif", given, extratags=[(42113, "s", 0, "-9999", True)])
    run("denoise i.tif")
    clean = tifffile.imread("i-denoised.tif")
    assert_array_equal(clean == -9999, given == -9999)
    assert_denoised(clean[given > 0], given[given > 0], 200)


def test_a_mask_that_could_mean_either_part():
    mask = np.full((*RAMP.shape, 2), 255, np.uint8)
    mask[10, :, 1] = 0
    Image.fromarray(mask).save("m.png"), Image.fromarray(RAMP.astype(np.uint8)).save("i.png")
    assert "either could be the part to fill" in run("inpaint i.png --mask m.png", 1).stderr


@pytest.mark.parametrize(("dtype", "mode"), [(np.uint8, None), (np.uint8, "RGB"), (np.uint16, None)])
def test_a_transparent_colour_marks_the_hole(dtype, mode):
    scratched = RAMP.astype(dtype)
    scratched[10:12, 4:20] = 255
    image = Image.fromarray(scratched)
    (image.convert(mode) if mode else image).save("i.png", transparency=(255,) * 3 if mode else 255)
    run("inpaint i.png --out o.png")
    assert_allclose(np.atleast_3d(io.read_image("o.png"))[..., -1], RAMP, atol=2)


def test_what_a_format_cannot_hold_is_refused(tmp_path):
    tifffile.imwrite("i.tif", RAMP.astype(np.float32))
    assert "cannot hold float32" in run("denoise i.tif --out o.png", 1).stderr
    (tmp_path / "deep.ppm").write_bytes(b"P6\n# a remark\n1 1\n65535\n" + bytes(6))
    assert "more than 8 bits" in run("denoise deep.ppm", 1).stderr
    assert sorted(path.name for path in tmp_path.iterdir()) == ["deep.ppm", "i.tif"]


def test_a_folder_of_mixed_images(tmp_path):
    Image.new("L", (6, 4), 100).save(tmp_path / "a.png")
    Image.fromarray(np.full((4, 6), 100 * 257, np.uint16)).save(tmp_path / "b.png")
    Image.new("RGB", (12, 12), (100, 100, 100)).save(tmp_path / "c.JPG")
    (tmp_path / "Thumbs.db").write_bytes(b"\0")
    (tmp_path / ".ipynb_checkpoints").mkdir()
    Image.new("L", (6, 4)).save(tmp_path / ".ipynb_checkpoints" / "a-checkpoint.png")
    table = io.read_table(tmp_path)
    assert_allclose(table.values, np.full((3, 24), 100), atol=1)
    assert table.notes == [
        "skipped 1 hidden file(s)",
        "skipped 1 file(s) that are not images",
        "resized 1 image(s) to 6 x 4",
    ]
