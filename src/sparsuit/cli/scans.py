"""`sparsuit mri` and `sparsuit ct`."""

from typing import Any

import click

from sparsuit.cli.pictures import finish, name_result, solved
from sparsuit.cli.run import Run, command

_NOISE = click.option(
    "--noise", type=click.FloatRange(0), help="A measurement's standard deviation; by default estimated."
)


@command
@click.argument("kspace")
@click.option("--maps", metavar="FILE", help="The coils' sensitivities, in the same shape; by default estimated.")
@click.option("--coil-axis", type=int, help="Counted from 0, without axes of length 1; by default the shortest.")
@_NOISE
def mri(run: Run, kspace: str, maps: str | None, coil_axis: int | None, noise: float | None) -> None:
    """Reconstruct an image from Cartesian k-space, which is 0 where it was not measured.

    Frequency zero is in the middle, and a matrix is one coil's. Without --out, it writes KSPACE-image.npy beside it.
    Only a .npy file keeps the phase.

    \b
    Example:
      sparsuit mri scan.mat:kspace --out brain.png
    """
    name_result(run, kspace, "image", maps, suffix=".npy")
    import numpy as np

    from sparsuit import imaging

    samples, sensitivities = _read(run, kspace), None if maps is None else _read(run, maps)
    if samples.ndim not in (2, 3, 4) or not np.iscomplexobj(samples):
        raise ValueError(f"{kspace} must be complex, with two or three sides and perhaps an axis of coils")
    if sensitivities is not None and sensitivities.shape != samples.shape:
        raise ValueError(f"{maps} has shape {sensitivities.shape}, but {kspace} has {samples.shape}")
    if samples.ndim > 2:
        axis = int(np.argmin(samples.shape)) if coil_axis is None else coil_axis
        samples = np.moveaxis(samples, axis, 0)
        sensitivities = None if sensitivities is None else np.moveaxis(sensitivities, axis, 0)
        run.say(f"Coils: {len(samples)}, along axis {axis}.", coils=len(samples))
    else:
        samples, sensitivities = samples[None], None if sensitivities is None else sensitivities[None]
    sizes = np.nan_to_num(np.abs(samples)).sum(axis=0)
    run.say(f"Measured: {np.mean(sizes > 0):.1%}.", measured=np.mean(sizes > 0))
    (image,) = solved(run, lambda: [imaging.from_kspace(samples, sensitivities, noise=noise, n_jobs=run.n_jobs)])
    _finish(run, np.log1p(1e3 * sizes / sizes.max()), image)


@command
@click.argument("sinogram")
@click.option("--angles", metavar="FILE", help="Each view's angle in degrees; by default they divide --span evenly.")
@click.option("--span", type=float, help="In degrees, without the last step's end; by default 180 or 360.")
@click.option("--transpose", is_flag=True, help="The views are the file's columns, as from scikit-image or MATLAB.")
@click.option("--centre", type=float, help="The detector behind the axis, counted from 0; by default estimated.")
@click.option("--positive/--signed", default=None, help="Whether no pixel is negative; by default the views decide.")
@_NOISE
def ct(
    run: Run,
    sinogram: str,
    angles: str | None,
    span: float | None,
    transpose: bool,
    centre: float | None,
    positive: bool | None,
    noise: float | None,
) -> None:
    """Reconstruct a slice from a parallel-beam sinogram of attenuations, with a row for each view.

    Without --out, it writes SINOGRAM-image.npy beside it.

    \b
    Example:
      sparsuit ct views.tif --span 120 --out slice.tif
    """
    name_result(run, sinogram, "image", angles, suffix=".npy")
    import numpy as np

    from sparsuit import imaging
    from sparsuit.io.scans import read_array

    views = _read(run, sinogram).T if transpose else _read(run, sinogram)
    if views.ndim != 2:
        raise ValueError(f"{sinogram} must hold one slice's views as a matrix, but its shape is {views.shape}")
    even = None if span is None else np.arange(len(views)) * span / len(views)
    degrees = even if angles is None else read_array(angles)
    options: dict[str, Any] = {"centre": centre, "positive": positive, "noise": noise, "n_jobs": run.n_jobs}
    (image,) = solved(run, lambda: [imaging.from_sinogram(views, degrees, **options)])
    _finish(run, views, image)


def _read(run: Run, source: str) -> Any:
    from sparsuit.io.scans import read_array

    values = read_array(source)
    run.say(f"Read {source}: {' x '.join(map(str, values.shape))}, {values.dtype}.")
    return values


def _finish(run: Run, shown: Any, image: Any) -> None:
    """TIFF and NIfTI get magnitudes in float32, and formats of 8 bits get them scaled."""
    import numpy as np

    from sparsuit.io.picture import Picture
    from sparsuit.io.write import ending_of

    assert run.out is not None
    ending, axes = ending_of(run.out), "ZYX"[-image.ndim :]
    image = np.abs(image) if np.iscomplexobj(image) and ending != ".npy" else image
    has_floats = ending in (".npy", ".tif", ".tiff", ".nii", ".nii.gz")
    if not has_floats:
        black, white = min(image.min(), 0), image.max()
        run.say(f"Black is {black:.3g}, and white is {white:.3g}.", black=black, white=white)
        image = 255 * (image - black) / (white - black or 1)
    finish(
        run, Picture(shown, axes), Picture(image, axes), "Reconstructed", dtype=np.float32 if has_floats else np.uint8
    )
