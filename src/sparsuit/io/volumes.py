"""TIFF and NIfTI: any depth, any number of axes, and a place in the world."""

from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np

from sparsuit._runtime.memory import check_fits
from sparsuit.io.photos import is_turned, read_photo, upright
from sparsuit.io.picture import Picture, rounded

# GeoTIFF's scale, tie points, transform and keys; GDAL's metadata and its mark for no data.
_GEOGRAPHIC_TAGS = 33550, 33922, 34264, 34735, 34736, 34737, 42112, 42113
_ORIENTATION_TAG, _PROFILE_TAG, _NO_DATA_TAG = 274, 34675, 42113
_UNITS_PER_INCH = {2: 1.0, 3: 2.54}  # inches; centimetres


def read_tiff(path: Path) -> Picture:
    import tifffile

    with tifffile.TiffFile(path) as file:
        series = [each for each in file.series if not each.keyframe.is_reduced] or file.series
        page = series[0].keyframe
        kind = tifffile.PHOTOMETRIC(page.photometric).name.lower()
        if page.bitspersample == 1 and file.is_shaped:  # an array of truth values, which TIFF would show inverted
            return Picture(series[0].asarray() * np.uint8(255), series[0].axes)
        if kind not in ("minisblack", "miniswhite", "rgb", "separated", "palette") or page.bitspersample == 1:
            return read_photo(path)
        if any(each.shape != series[0].shape or each.dtype != series[0].dtype for each in series):
            raise ValueError(f"{path} holds images of different sizes or depths; save each as a file of its own")
        check_fits(path, (len(series), *series[0].shape))
        pixels, axes = series[0].asarray(), series[0].axes
        if len(series) > 1:
            pixels, axes = np.stack([pixels, *(each.asarray() for each in series[1:])]), "Q" + axes
        if kind == "palette" and not file.is_imagej:  # ImageJ's palette only tints measurements
            return read_photo(path)
        tags, description = page.tags, page.description if file.is_imagej or file.is_ome else None
        orientation, profile = int(tags.valueof(_ORIENTATION_TAG, 1)), tags.valueof(_PROFILE_TAG)
        no_data = tags.valueof(_NO_DATA_TAG)
        resolution = tuple(page.resolution)[:: -1 if is_turned(orientation) else 1]
        geography = [
            (tag.code, tag.dtype, tag.count, tag.value, True) for tag in tags.values() if tag.code in _GEOGRAPHIC_TAGS
        ]
    if "S" in axes:
        pixels, axes = np.moveaxis(pixels, axes.index("S"), -1), axes.replace("S", "") + "S"
    if kind == "miniswhite":
        pixels = 2**page.bitspersample - 1 - pixels if pixels.dtype.kind == "u" else -pixels
    details = {"resolution": resolution, "resolutionunit": page.resolutionunit, "extratags": geography}
    details |= {"description": description.encode(), "metadata": None} if description else {}
    details |= {"photometric": "rgb" if kind == "rgb" else "minisblack"} if kind != "separated" else {}
    details |= {"planarconfig": "separate"} if page.planarconfig == 2 and "S" in axes else {}
    scale = _UNITS_PER_INCH.get(page.resolutionunit)
    return Picture(
        upright(pixels, orientation, axes.index("Y")),
        axes,
        has_opacity=bool(page.extrasamples) and (page.extrasamples[-1] != 0 or (kind, pixels.shape[-1]) == ("rgb", 4)),
        is_cmyk=kind == "separated",
        profile=profile and bytes(profile),
        dpi=(resolution[0] * scale, resolution[1] * scale) if scale else None,
        no_data=None if no_data is None else float(no_data),
        details={"tiff": details},
    )


def write_tiff(path: Path, picture: Picture) -> None:
    import tifffile

    pixels, has_colours = picture.pixels, picture.axes.endswith("S") and picture.pixels.shape[-1] > 1
    n_colours = picture.colours.shape[-1]
    options: dict[str, Any] = {
        "photometric": "separated" if picture.is_cmyk else "rgb" if n_colours == 3 else "minisblack",
        "planarconfig": "contig" if has_colours else None,
        "iccprofile": picture.profile,
        "metadata": {"axes": picture.axes} if "Y" in picture.axes and picture.axes.rstrip("S").endswith("YX") else {},
    }
    options |= {"resolution": picture.dpi, "resolutionunit": "inch"} if picture.dpi else {}
    options |= picture.details.get("tiff", {})
    if picture.has_opacity:
        n_own = {"separated": 4, "rgb": 3, "minisblack": 1}[options["photometric"]]
        options["extrasamples"] = ["unspecified"] * (n_colours - n_own) + ["unassalpha"]
    if options["planarconfig"] == "separate" and has_colours:
        pixels = np.moveaxis(pixels, -1, -3)
        options["metadata"] = options["metadata"] and {"axes": picture.axes.replace("YXS", "SYX")}
    tifffile.imwrite(path, pixels, **options)


def read_nifti(path: Path) -> Picture:
    """In the file's own order of axes, and in its units: stored integers are scaled as its header says."""
    import nibabel

    image: Any = nibabel.load(path, mmap=False)
    check_fits(path, image.shape)
    pixels = np.asarray(image.dataobj)
    if pixels.dtype.names:
        raise ValueError(f"{path} is a NIfTI file of colours, which sparsuit does not read")
    axes = ("XYZ" + "T" * pixels.ndim)[: pixels.ndim]
    return Picture(pixels.astype(pixels.dtype.newbyteorder("="), copy=False), axes, details={"nifti": image})


def on_grid_of(mask: Picture, picture: Picture, path: Path) -> Picture:
    """A NIfTI mask with its voxels in the picture's order. An identity affine says nothing of its place."""
    from nibabel.orientations import io_orientation, ornt_transform

    own, other = mask.details.get("nifti"), picture.details.get("nifti")
    if own is None or other is None or np.array_equal(own.affine, np.eye(4)):
        return mask
    turned = own.as_reoriented(ornt_transform(io_orientation(own.affine), io_orientation(other.affine)))
    if not np.allclose(turned.affine, other.affine, atol=1e-2):
        raise ValueError(f"{path} lies elsewhere in space than the image, by their affines; resample it first")
    return replace(mask, pixels=np.asarray(turned.dataobj))


def write_nifti(path: Path, picture: Picture) -> None:
    import nibabel

    if (given := picture.details.get("nifti")) is None:
        nibabel.save(nibabel.Nifti1Image(picture.pixels, np.eye(4), dtype=picture.pixels.dtype), path)
        return
    slope, intercept = given.dataobj.slope, given.dataobj.inter
    is_scaled = (slope, intercept) != (1, 0)
    if is_scaled:
        picture = replace(picture, pixels=rounded((picture.pixels - intercept) / slope, given.get_data_dtype()))
    image = type(given)(picture.pixels, given.affine, given.header, dtype=picture.pixels.dtype)
    image.header.set_slope_inter(slope, intercept)
    nibabel.save(image, path)
