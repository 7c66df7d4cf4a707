"""What the commands on images share: reading one, naming the result, writing it, and drawing both."""

from collections.abc import Callable
from pathlib import Path
from typing import Any

from sparsuit.cli.run import Run


def name_result(run: Run, source: str | Path, ending: str, *others: str | Path | None, suffix: str = "") -> None:
    """Without --out, it is written beside the source, and never over a file."""
    from sparsuit.io.formats import reading, split_source
    from sparsuit.io.images import IMAGE_SUFFIXES
    from sparsuit.io.write import ending_of

    path = split_source(source)[0]
    with reading(path):  # an absent or foreign file is named before the name of the result is
        cut = len(path.name) - len(ending_of(path))
    if run.out is None:
        run.out = path.with_name(f"{path.name[:cut]}-{ending}{suffix or path.name[cut:]}")
        if run.out.exists():
            raise ValueError(f"{run.out} exists already; name the result with --out")
    run.check(source, *others, suffixes=(*IMAGE_SUFFIXES, ".npy"))


def read(run: Run, image: Path, ending: str, *others: str | Path | None) -> Any:
    from sparsuit.io.images import read_picture

    name_result(run, image, ending, *others)
    picture = read_picture(image)
    count = len(picture.parts())
    apart = f", as {count} separate images" if count > 1 else ""
    run.say(f"Read {image}: {' x '.join(map(str, picture.pixels.shape))}, {picture.pixels.dtype}{apart}.")
    return picture


def solved(run: Run, solve: Callable[[], list[Any]]) -> list[Any]:
    """The images of some reconstructions. Their noise, their error and any warning go in the summary."""
    import warnings

    import numpy as np

    with warnings.catch_warnings(record=True, action="always", category=RuntimeWarning) as caught:
        images, noises, errors = zip(*solve(), strict=True)
    noise, error = float(np.median(noises)), float(max(errors))
    run.say(f"Noise: {noise:.3g}. Error on held-out measurements: {error:.1%}.", noise=noise, held_out_error=error)
    for warning in (caught or [])[:1]:
        run.say(f"Warning: {warning.message}.", warning=str(warning.message))
    return list(images)


def finish(run: Run, given: Any, result: Any, title: str, *, dtype: Any = None) -> None:
    """With a `dtype`, the result is not in the units of what was given."""
    import numpy as np

    from sparsuit.io.images import write_picture

    assert run.out is not None
    write_picture(run.out, result, dtype or given.pixels.dtype)
    run.say(f"Wrote {run.out}.", out=str(run.out))

    def draw(figure: Any) -> None:
        before, after = (_middle_image(each) for each in (given, result))
        for ax, shown, name in zip(figure.subplots(1, 2), (before, after), ("Given", title), strict=True):
            model = shown if dtype else after
            scaled = np.nan_to_num((shown - np.nanmin(model)) / (np.nanmax(model) - np.nanmin(model) or 1))
            ax.imshow(np.clip(scaled, 0, 1), cmap="gray", vmin=0, vmax=1)
            ax.set(title=name, xticks=[], yticks=[])

    run.close(draw)


def _middle_image(picture: Any) -> Any:
    """One image of a stack or a volume, in grey or in three colours."""
    import numpy as np

    sides = zip(picture.axes, picture.colours.shape[:-1], strict=False)
    image = picture.colours[tuple(slice(None) if axis in "YX" else side // 2 for axis, side in sides)]
    image = np.abs(image) if np.iscomplexobj(image) else image
    return np.atleast_2d(image + 0.0 if image.shape[-1] == 3 else image.mean(axis=-1))
