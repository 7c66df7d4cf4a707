"""PNG, JPEG and the other formats that Pillow reads. It has only 8 bits for colours, so libpng takes deeper PNGs."""

import io
import re
import struct
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np
from PIL import ExifTags, Image, ImageOps, PngImagePlugin

from sparsuit._runtime.types import Array
from sparsuit.io.picture import Picture

# A PNG starts with 8 bytes of signature and a header of 25, which holds the depth and then the kind of colour.
_PNG_HEADER_END, _PNG_DEPTH = 33, 24
_PNG_COLOUR_CHUNKS = b"gAMA", b"cHRM", b"sRGB", b"cICP"
# Pillow's default of 75 would add more error than denoising leaves.
_JPEG_QUALITY = 95
# After the width and the height comes the highest level.
_PPM_OF_16_BITS = re.compile(rb"P[36](?:(?:\s|#.*+)++[0-9]++){2}(?:\s|#.*+)++(?!255\s)[0-9]{3}")


def read_photo(path: Path) -> Picture:
    data = path.read_bytes()
    with Image.open(io.BytesIO(data)) as file:  # given a path, Pillow can scramble a rotated TIFF
        if getattr(file, "n_frames", 1) > 1 and file.format != "MPO":
            raise ValueError(f"{path} holds several frames; save them as a TIFF stack, or each as a file of its own")
        if file.format == "PPM" and file.mode == "RGB" and _PPM_OF_16_BITS.match(data):
            raise ValueError(f"{path} is a PPM with more than 8 bits a colour; convert it to TIFF or PNG")
        orientation, info, is_png = file.getexif().get(ExifTags.Base.Orientation, 1), file.info, file.format == "PNG"
        is_cmyk = file.mode == "CMYK"
        if is_png and data[_PNG_DEPTH] == 16 and (data[_PNG_DEPTH + 1] or file.has_transparency_data):
            import imagecodecs

            pixels = upright(imagecodecs.png_decode(data), orientation, 0)
        else:
            pixels = _pixels(ImageOps.exif_transpose(file))
    dpi: Any = info.get("dpi") and tuple(map(float, info["dpi"]))[:: -1 if is_turned(orientation) else 1]
    details = {"png": _colour_chunks(data)} if is_png else {}
    picture = Picture.of(pixels, has_opacity=not is_cmyk)
    return replace(picture, is_cmyk=is_cmyk, profile=info.get("icc_profile"), dpi=dpi, details=details)


def _pixels(image: Image.Image) -> Array:
    if image.mode.startswith("I"):
        pixels = np.asarray(image)
        return pixels.astype(np.uint16) if 0 <= pixels.min() <= pixels.max() < 2**16 else pixels
    if image.mode in ("F", "CMYK"):
        return np.asarray(image)
    colours = "L" if image.mode in ("1", "L", "LA") else "RGB"
    return np.asarray(image.convert(colours + "A" * image.has_transparency_data))


def is_turned(orientation: int) -> bool:
    """Whether this Exif or TIFF orientation swaps width and height."""
    return orientation > 4


def upright(pixels: Array, orientation: int, row_axis: int) -> Array:
    pixels = np.swapaxes(pixels, row_axis, row_axis + 1) if is_turned(orientation) else pixels
    flips = {2: [1], 3: [0, 1], 4: [0], 6: [1], 7: [0, 1], 8: [0]}.get(orientation, [])
    return np.flip(pixels, tuple(row_axis + axis for axis in flips))


def _colour_chunks(png: bytes) -> dict[bytes, bytes]:
    chunks, at = {}, _PNG_HEADER_END
    while (kind := png[at + 4 : at + 8]) not in (b"IDAT", b""):
        (length,) = struct.unpack_from(">I", png, at)
        chunks[kind] = png[at + 8 : at + 8 + length]
        at += length + 12  # its length, its kind and its checksum
    return {kind: chunk for kind, chunk in chunks.items() if kind in _PNG_COLOUR_CHUNKS}


def as_rgb(picture: Picture) -> Picture:
    """For formats that hold no inks. The profile describes inks, so it goes."""
    if not picture.is_cmyk:
        return picture
    highest = np.iinfo(picture.pixels.dtype).max
    light = (highest - picture.pixels[..., :3]) * (1 - picture.pixels[..., 3:4] / highest)
    return replace(picture, pixels=np.rint(light).astype(picture.pixels.dtype), is_cmyk=False, profile=None)


def write_photo(path: Path, picture: Picture, name: str | Path) -> None:
    """`name` is the file's name for the user."""
    is_jpeg = path.suffix in (".jpg", ".jpeg")
    picture = picture if is_jpeg else as_rgb(picture)
    pixels = picture.pixels.reshape(picture.pixels.shape[:2]) if picture.pixels.shape[2:] == (1,) else picture.pixels
    if picture.axes.removesuffix("S") not in ("YX", "XY") or pixels.shape[2:] > (4,):
        raise ValueError(f"{name} cannot hold an array of shape {pixels.shape}; use .tif or .npy")
    is_deep = pixels.dtype == np.uint16 and (path.suffix == ".png" or (path.suffix == ".pgm" and pixels.ndim == 2))
    if pixels.dtype != np.uint8 and not is_deep:
        raise ValueError(f"{name} cannot hold {pixels.dtype} pixels; use .tif or .npy")
    if picture.has_opacity and path.suffix not in (".png", ".webp", ".gif"):
        raise ValueError(f"{name} cannot hold the image's opacity; use .png or .tif")
    chunks = PngImagePlugin.PngInfo()
    for kind, chunk in picture.details.get("png", {}).items():
        chunks.add(kind, chunk)
    options: dict[str, Any] = {"quality": _JPEG_QUALITY, "lossless": True}  # each format takes those that it knows
    options |= {"icc_profile": picture.profile, "pnginfo": chunks}
    options |= {"dpi": picture.dpi} if picture.dpi else {}
    if is_deep and pixels.ndim == 3:
        import imagecodecs

        Image.new("L", (1, 1)).save(
            stub := io.BytesIO(), "PNG", **options
        )  # Pillow writes the chunks, and libpng the rest
        extras = stub.getvalue()[_PNG_HEADER_END : stub.getvalue().rindex(b"IDAT") - 4]
        data = bytes(imagecodecs.png_encode(np.ascontiguousarray(pixels)))
        path.write_bytes(data[:_PNG_HEADER_END] + extras + data[_PNG_HEADER_END:])
    elif picture.is_cmyk:
        Image.frombytes("CMYK", pixels.shape[1::-1], pixels.tobytes()).save(path, **options)
    else:
        Image.fromarray(pixels.astype(np.int32) if is_deep and path.suffix == ".pgm" else pixels).save(path, **options)
