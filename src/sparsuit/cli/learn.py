"""`sparsuit learn`."""

from typing import Any

import click

from sparsuit.cli.run import Run, command, hardware_options
from sparsuit.cli.tables import Reader, check_complete, drop_option, reading_options

# Enough patches for a few thousand atoms, shared among the images.
_PATCHES = 300_000


@command
@click.argument("data", nargs=-1, required=True)
@click.option("--atoms", type=click.IntRange(1), required=True, help="How many to learn.")
@click.option("--nonzero", type=click.IntRange(1), help="Atoms in each code; by default found.")
@click.option("--patch", type=click.IntRange(2), metavar="SIDE", help="DATA are images, to cut into square patches.")
@click.option("--positive", is_flag=True, help="Keep atoms and codes non-negative.")
@click.option("--seed", default=0, show_default=True)
@drop_option
@reading_options("The file has samples in columns.")
@hardware_options
def learn(
    run: Run,
    hardware: dict[str, Any],
    data: tuple[str, ...],
    atoms: int,
    nonzero: int | None,
    patch: int | None,
    positive: bool,
    seed: int,
    drop: tuple[str, ...],
    **reading: Any,
) -> None:
    """Learn a dictionary from the rows of a table, or from the patches of images. Empty cells are missing values.

    The result, a .csv or .npy file, has an atom in each row, as `sparsuit code` reads it.

    \b
    Examples:
      sparsuit learn spectra.csv --atoms 64 --out atoms.csv
      sparsuit learn photos/*.png --patch 8 --atoms 256 --out atoms.npy --plot atoms.png
    """
    run.check(*data, suffixes=(".csv", ".npy"))
    if patch is None and len(data) > 1:
        raise ValueError("give one table, or add --patch to cut several images into patches")
    if patch and positive:
        raise ValueError("patches lose their means, so they cannot be coded with --positive")
    import sparsuit

    samples, names, shape = _patches(data, patch, seed) if patch else _rows(Reader(run, **reading), data[0], drop)
    learner = sparsuit.DictionaryLearner(atoms, nonzero, positive=positive, random_state=seed, **hardware).fit(samples)
    run.say(
        f"Learned {atoms:,} atoms from {samples.shape[0]:,} samples. With {learner.n_nonzero_} a sample, "
        f"they leave {learner.error_:.1%} of the held-out samples' norm.",
        n_nonzero=learner.n_nonzero_,
        error=learner.error_,
    )
    names = names or [f"column {number + 1}" for number in range(samples.shape[1])]
    run.finish(
        dict(zip(names, learner.components_.T, strict=True)),
        lambda figure: sparsuit.plot.atoms(learner, shape, ax=figure.subplots()),
        lambda: learner.components_,
    )


def _rows(reader: Reader, source: str, drop: tuple[str, ...]) -> tuple[Any, Any, Any]:
    """The samples, their columns' names, and their shape if they are pictures."""
    table = reader.features(reader.read(source, as_text=list(drop), drop=drop), drop)
    table = reader.without_row_numbers(table)
    check_complete(source, table, allows_gaps=True)
    shape = table.image_shape
    return table.values, table.column_names, shape if shape and (len(shape) == 2 or shape[2:] == (3,)) else None


def _patches(sources: tuple[str, ...], side: int, seed: int) -> tuple[Any, None, Any]:
    """In colour if all the images are."""
    from pathlib import Path

    import numpy as np

    from sparsuit.imaging import patches
    from sparsuit.io.images import read_picture

    pictures = [read_picture(Path(source)) for source in sources]
    images = [picture.colours[part] for picture in pictures for part in picture.parts()]
    in_colour = all(image.shape[-1] == 3 for image in images)
    images = images if in_colour else [image.mean(axis=-1) for image in images]
    count = -(-_PATCHES // len(images))
    rows = np.vstack([patches(image, side, count, random_state=seed) for image in images])
    return rows, None, (side, side, 3) if in_colour else (side, side)
