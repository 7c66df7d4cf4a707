"""`sparsuit demo`."""

import os
from pathlib import Path
from typing import Any

import click

from sparsuit.cli.run import Run, command


@command
def demo(run: Run) -> None:
    """Do the main jobs on data that needs no download, each beside a strong classic method.

    It draws sparsuit-demo.png in the current folder, unless that exists or cannot be written.

    \b
    Example:
      sparsuit demo --plot demo.png
    """
    if run.plot is None and not (default := Path("sparsuit-demo.png")).exists() and os.access(".", os.W_OK):
        run.plot = default
    run.check()
    run.say("The first run also compiles the kernels, which takes a minute or two.")
    from sparsuit.cli import demo_jobs  # which loads NumPy, so `--help` must not

    recovered, images = demo_jobs.recover()
    clustered, digits, labels = demo_jobs.cluster()
    rows = [demo_jobs.code(), recovered, clustered, demo_jobs.select(), demo_jobs.learn()]
    run.facts["result"] = columns = {name: [getattr(row, name) for row in rows] for name in demo_jobs.Row._fields}

    def draw(figure: Any) -> None:
        from sparsuit import plot

        figure.set_size_inches(13, 3.6)
        panels = figure.subplots(1, 4)
        titles = "Original", f"Total variation: {recovered.classic} dB", f"sparsuit: {recovered.sparsuit} dB"
        for ax, image, title in zip(panels, images, titles, strict=False):
            ax.imshow(image, cmap="gray", vmin=0, vmax=255)
            ax.set(title=title, xticks=[], yticks=[])
        plot.montage(digits, labels, (8, 8), ax=panels[3]).set_title(f"Digits, no labels: {clustered.sparsuit}% right")

    if run.out:
        run.finish(columns, draw)
        return
    for job, measure, ours, theirs, method in [] if run.as_json else rows:
        click.echo(f"{job}\n    {measure}: sparsuit {ours}, {method} {theirs}")
    run.close(draw)
