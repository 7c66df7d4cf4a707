"""`sparsuit denoise` and `sparsuit inpaint`."""

from pathlib import Path
from typing import Any

import click

from sparsuit.cli.run import PATH, Run, command


@command
@click.argument("image", type=PATH)
@click.option("--noise", type=click.FloatRange(0), help="Its standard deviation, in grey levels; by default estimated.")
def denoise(run: Run, image: Path, noise: float | None) -> None:
    """Remove white noise from an image, a stack or a volume. Without --out, it writes IMAGE-denoised beside it.

    \b
    Example:
      sparsuit denoise noisy.png --out clean.png
    """
    picture = _read(run, image, None, "denoised")
    import numpy as np

    from sparsuit import imaging

    cleaned, levels, is_missing = np.empty(picture.colours.shape), [], picture.is_missing
    for part in picture.parts():
        given, is_known = picture.colours[part], ~is_missing[part]
        whole = imaging.inpaint(given, observed=is_known, n_jobs=run.n_jobs) if not is_known.all() else given
        levels.append(imaging.estimate_noise(whole) if noise is None else noise)
        cleaned[part] = np.where(is_known, imaging.denoise(whole, levels[-1], n_jobs=run.n_jobs), given)
    level = float(np.median(levels))
    run.say(f"Noise: {level:.3g}" + (", estimated." if noise is None else "."), noise=level)
    _finish(run, picture, picture.with_colours(cleaned), "Denoised")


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
    picture = _read(run, image, mask, "inpainted")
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
    filled = np.empty(picture.colours.shape)
    for part in picture.parts():
        filled[part] = imaging.inpaint(picture.colours[part], observed=~is_missing[part], n_jobs=run.n_jobs)
    _finish(run, picture, picture.with_colours(filled, keeps_opacity=mask is not None), "Inpainted")


def _read(run: Run, image: Path, mask: Path | None, ending: str) -> Any:
    from sparsuit.io.formats import reading
    from sparsuit.io.images import IMAGE_SUFFIXES, read_picture
    from sparsuit.io.write import ending_of

    with reading(image):  # an absent or foreign file is named before the name of the result is
        cut = len(image.name) - len(ending_of(image))
    if run.out is None:
        run.out = image.with_name(f"{image.name[:cut]}-{ending}{image.name[cut:]}")
        if run.out.exists():
            raise ValueError(f"{run.out} exists already; name the result with --out")
    run.check(image, mask, suffixes=(*IMAGE_SUFFIXES, ".npy"))
    picture = read_picture(image)
    if picture.pixels.dtype.kind == "c":
        raise ValueError(f"{image} is complex, and only real images are taken")
    count = len(picture.parts())
    apart = f", as {count} separate images" if count > 1 else ""
    run.say(f"Read {image}: {' x '.join(map(str, picture.pixels.shape))}, {picture.pixels.dtype}{apart}.")
    return picture


def _finish(run: Run, given: Any, result: Any, title: str) -> None:
    import numpy as np

    from sparsuit.io.images import write_picture

    assert run.out is not None
    write_picture(run.out, result, given.pixels.dtype)
    run.say(f"Wrote {run.out}.", out=str(run.out))

    def draw(figure: Any) -> None:
        before, after = (_middle_image(each) for each in (given, result))
        for ax, shown, name in zip(figure.subplots(1, 2), (before, after), ("Given", title), strict=True):
            scaled = np.nan_to_num((shown - np.nanmin(after)) / (np.nanmax(after) - np.nanmin(after) or 1))
            ax.imshow(np.clip(scaled, 0, 1), cmap="gray", vmin=0, vmax=1)
            ax.set(title=name, xticks=[], yticks=[])

    run.close(draw)


def _middle_image(picture: Any) -> Any:
    """One image of a stack or a volume, in grey or in three colours."""
    import numpy as np

    sides = zip(picture.axes, picture.colours.shape[:-1], strict=False)
    image = picture.colours[tuple(slice(None) if axis in "YX" else side // 2 for axis, side in sides)]
    return np.atleast_2d(image + 0.0 if image.shape[-1] == 3 else image.mean(axis=-1))
