"""`sparsuit denoise` and `sparsuit inpaint`."""

from collections.abc import Callable
from pathlib import Path
from typing import Any

import click

from sparsuit.cli.run import PATH, Run, command


@command
@click.argument("image", type=PATH)
@click.option("--noise", type=click.FloatRange(0), help="Its standard deviation, in grey levels; by default estimated.")
def denoise(run: Run, image: Path, noise: float | None) -> None:
    """Remove white noise from an image. Without --out, it writes IMAGE-denoised beside it.

    \b
    Example:
      sparsuit denoise noisy.png --out clean.png
    """

    def clean(pixels: Any, _: Any) -> Any:
        from sparsuit import imaging

        level = imaging.estimate_noise(pixels) if noise is None else noise
        run.say(f"Noise: {level:.3g}" + (", estimated." if noise is None else "."), noise=level)
        return imaging.denoise(pixels, level, n_jobs=run.n_jobs)

    _edit(run, image, None, "denoised", clean, keeps_opacity=True)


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

    def fill(pixels: Any, opacity: Any) -> Any:
        import numpy as np

        from sparsuit import imaging, io

        if mask is not None:
            marks = np.atleast_3d(io.read_image(mask))[..., 0]
            observed = marks <= marks.max() / 2
        else:
            observed = ~np.isnan(pixels) if opacity is None else opacity > 0
        if observed.shape[:2] != pixels.shape[:2]:
            raise ValueError(f"{mask} is {observed.shape}, but {image} is {pixels.shape[:2]}")
        if observed.all():
            raise ValueError("no pixel is marked as missing; give --mask, with white where pixels are to be filled")
        run.say(f"Filling {1 - observed.mean():.1%} of the pixels.", missing=1 - observed.mean())
        return imaging.inpaint(pixels, observed=observed, n_jobs=run.n_jobs)

    _edit(run, image, mask, "inpainted", fill, keeps_opacity=mask is not None)


def _edit(
    run: Run, image: Path, mask: Path | None, ending: str, change: Callable[[Any, Any], Any], *, keeps_opacity: bool
) -> None:
    import numpy as np

    from sparsuit import io
    from sparsuit.io.images import IMAGE_SUFFIXES

    if run.out is None and (default := image.with_stem(f"{image.stem}-{ending}")).exists():
        raise ValueError(f"{default} exists already; name the result with --out")
    run.out = run.out or default
    run.check(image, mask, suffixes=(*IMAGE_SUFFIXES, ".npy"))
    pixels, opacity = (np.load(image, allow_pickle=False) if image.suffix == ".npy" else io.read_image(image), None)
    run.say(f"Read {image}: {' x '.join(map(str, pixels.shape))}, {pixels.dtype}.")
    if image.suffix != ".npy" and pixels.shape[2:] in ((2,), (4,)):
        pixels, opacity = (
            pixels[..., 0] if pixels.shape[2] == 2 else pixels[..., :3],
            pixels[..., 3 if pixels.shape[2] == 4 else 1],
        )
    result = change(pixels, opacity)
    io.write_image(
        run.out, np.dstack([result, opacity]) if keeps_opacity and opacity is not None else result, pixels.dtype
    )
    run.say(f"Wrote {run.out}.", out=str(run.out))

    def draw(figure: Any) -> None:
        for ax, shown, title in zip(
            figure.subplots(1, 2), (pixels, result), ("Given", ending.capitalize()), strict=True
        ):
            ax.imshow(
                np.clip(np.nan_to_num((shown - result.min()) / (np.ptp(result) or 1)), 0, 1),
                cmap="gray",
                vmin=0,
                vmax=1,
            )
            ax.set(title=title, xticks=[], yticks=[])

    run.close(draw)
