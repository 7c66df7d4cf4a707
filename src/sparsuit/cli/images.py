"""`sparsuit denoise`, `inpaint`, `deblur` and `enlarge`."""

import math
from collections.abc import Callable
from pathlib import Path
from typing import Any

import click

from sparsuit.cli.pictures import finish, read, solved
from sparsuit.cli.run import PATH, Run, command

_NOISE = click.option(
    "--noise", type=click.FloatRange(0), help="The deviation of white noise, in grey levels; by default estimated."
)


@command
@click.argument("image", type=PATH)
@_NOISE
@click.option("--fast", is_flag=True, help="Nearly half the time, for 0.2 to 0.9 dB.")
def denoise(run: Run, image: Path, noise: float | None, fast: bool) -> None:
    """Remove the noise from an image, a stack or a volume. Without --out, it writes IMAGE-denoised beside it.

    \b
    Example:
      sparsuit denoise noisy.png --out clean.png
    """
    picture = read(run, image, "denoised")
    import numpy as np

    from sparsuit import imaging

    cleaned, levels, is_missing = picture.colours + np.float64(0), [], picture.is_missing
    options: dict[str, Any] = {"channel_axis": -1, "n_jobs": run.n_jobs}
    for part in picture.parts():
        given, is_known = picture.colours[part], ~is_missing[part]
        whole = imaging.inpaint(given, observed=is_known, **options) if not is_known.all() else given
        levels.append(imaging.estimate_noise(whole, channel_axis=-1) if noise is None else noise)
        cleaned[part] = np.where(is_known, imaging.denoise(whole, noise, fast=fast, **options), given)
    level = float(np.median(levels))
    run.say(f"Noise: {level:.3g}" + (", estimated." if noise is None else "."), noise=level)
    finish(run, picture, picture.with_colours(cleaned), "Denoised")


@command
@click.argument("image", type=PATH)
@click.option(
    "--mask",
    type=PATH,
    help="An image that is white where pixels are to be filled. By default, the transparent or NaN ones.",
)
def inpaint(run: Run, image: Path, mask: Path | None) -> None:
    """Fill the missing pixels of an image. Without --out, it writes IMAGE-inpainted beside it.

    \b
    Example:
      sparsuit inpaint photo.png --mask scratches.png --out mended.png
    """
    picture = read(run, image, "inpainted", mask)
    import numpy as np

    from sparsuit import imaging
    from sparsuit.io.masks import read_mask

    is_missing = picture.is_missing
    if mask is not None:
        is_missing |= read_mask(mask, picture)[..., None]
    elif picture.opacity is not None:
        is_missing |= picture.opacity[..., None] == 0
    if not is_missing.any():
        raise ValueError("no pixel is marked as missing; give --mask, with white where pixels are to be filled")
    run.say(f"Filling {is_missing.mean():.1%} of the pixels.", missing=is_missing.mean())
    filled = picture.colours + np.float64(0)
    for part in picture.parts():
        filled[part] = imaging.inpaint(
            picture.colours[part], observed=~is_missing[part], channel_axis=-1, n_jobs=run.n_jobs
        )
    finish(run, picture, picture.with_colours(filled, keeps_opacity=mask is not None), "Inpainted")


def _kernel_options(work: Callable[..., None]) -> Callable[..., None]:
    width = click.FloatRange(0, 100, min_open=True)
    work = click.option("--disc", type=width, metavar="RADIUS", help="The blur is a defocus of this many pixels.")(work)
    work = click.option("--gaussian", type=width, metavar="WIDTH", help="The blur is Gaussian, of this deviation.")(
        work
    )
    return click.option("--kernel", metavar="FILE", help="The blur's kernel, as an image or an array.")(work)


@command
@click.argument("image", type=PATH)
@_kernel_options
@_NOISE
def deblur(run: Run, image: Path, noise: float | None, **blur: Any) -> None:
    """Undo a known blur. Without --out, it writes IMAGE-deblurred beside it.

    \b
    Example:
      sparsuit deblur shaken.png --kernel psf.png --plot both.png
    """
    if not any(blur.values()):
        raise ValueError("name the blur with --kernel, --gaussian or --disc")
    _sharpen(run, image, 1, noise, blur, "Deblurred")


@command
@click.argument("image", type=PATH)
@click.option("--factor", type=click.IntRange(2, 8), default=2, show_default=True, help="For each side.")
@_kernel_options
@_NOISE
def enlarge(run: Run, image: Path, factor: int, noise: float | None, **blur: Any) -> None:
    """Give an image more pixels. A blur is in the new ones. Without --out, it writes IMAGE-enlarged beside it.

    \b
    Example:
      sparsuit enlarge small.png --factor 3 --out large.png
    """
    _sharpen(run, image, factor, noise, blur, "Enlarged")


def _sharpen(run: Run, image: Path, factor: int, noise: float | None, blur: dict[str, Any], title: str) -> None:
    if sum(each is not None for each in blur.values()) > 1:
        raise ValueError("give only one of --kernel, --gaussian and --disc")
    picture = read(run, image, title.lower(), blur["kernel"])
    import numpy as np

    from sparsuit import imaging

    model, parts = picture.enlarged(factor) if factor > 1 else picture, picture.parts()
    given = np.where(picture.is_missing, np.nan, picture.colours)
    kernel = _kernel(given[parts[0]].ndim - 1, **blur)
    options: dict[str, Any] = {"channel_axis": -1, "noise": noise, "n_jobs": run.n_jobs}
    images = solved(run, lambda: [imaging.enlarge(given[part], factor, kernel, **options) for part in parts])
    colours = np.empty(model.colours.shape, given.dtype if np.iscomplexobj(given) else float)
    for part, found in zip(parts, images, strict=True):
        colours[part] = found
    finish(run, picture, model.with_colours(np.where(model.is_missing, model.colours, colours)), title)


def _kernel(n_sides: int, kernel: str | None, gaussian: float | None, disc: float | None) -> Any:
    import numpy as np

    from sparsuit.io.scans import read_array

    if kernel is not None:
        values = read_array(kernel)
        is_grey_in_colour = values.ndim > n_sides and (values[..., 1:3] == values[..., :1]).all()
        return np.array(values[..., 0] if is_grey_in_colour else values, ndmin=n_sides)
    if not (width := gaussian or disc):
        return None
    reach = math.ceil(3.5 * width if gaussian else width)  # a Gaussian has under a thousandth beyond
    radii = np.linalg.norm(np.indices((2 * reach + 1,) * n_sides) - reach, axis=0)
    return np.exp(-0.5 * (radii / width) ** 2) if gaussian else np.clip(width + 0.5 - radii, 0, 1)
