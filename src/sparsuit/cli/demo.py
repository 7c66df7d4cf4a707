"""`sparsuit demo`."""

import os
import time
import warnings
from collections.abc import Callable
from pathlib import Path
from typing import Any

import click

from sparsuit.cli.run import Run, command


@command
def demo(run: Run) -> None:
    """Do the three jobs on real data that needs no download, beside the classic methods.

    It draws sparsuit-demo.png in the current folder, unless that exists or cannot be written.

    \b
    Example:
      sparsuit demo --plot demo.png
    """
    if run.plot is None and not (default := Path("sparsuit-demo.png")).exists() and os.access(".", os.W_OK):
        run.plot = default
    run.check()
    run.say("The first run also compiles the kernels, which takes about half a minute.")
    rows = [_code()]
    truth, images, row = _recover()
    digits, labels, last = _cluster()
    rows += [row, last]
    headings = ("job", "measure", "sparsuit", "classic", "classic_method")
    run.facts["result"] = columns = dict(zip(headings, map(list, zip(*rows, strict=True)), strict=True))

    def draw(figure: Any) -> None:
        from sparsuit import plot

        figure.set_size_inches(13, 3.6)
        panels = figure.subplots(1, 4)
        titles = "Original", f"Classic OMP, 30% sampled: {row[3]} dB", f"sparsuit, 30% sampled: {row[2]} dB"
        for ax, image, title in zip(panels, (truth, *images), titles, strict=False):
            ax.imshow(image, cmap="gray", vmin=0, vmax=255)
            ax.set(title=title, xticks=[], yticks=[])
        plot.montage(digits, labels, (8, 8), ax=panels[3]).set_title(f"Digits, no labels: {last[2]}% right")

    if run.out:
        run.finish(columns, draw)
        return
    for job, measure, ours, theirs, method in [] if run.as_json else rows:
        click.echo(f"{job}\n    {measure}: sparsuit {ours}, {method} {theirs}")
    run.close(draw)


def _timed(call: Callable[[], Any]) -> float:
    start = time.perf_counter()
    call()
    return time.perf_counter() - start


def _code() -> tuple[Any, ...]:
    import numpy as np
    import pywt.data
    from sklearn.linear_model import orthogonal_mp

    from sparsuit import datasets, omp

    patches = pywt.data.ascent().reshape(64, 8, 64, 8).transpose(1, 3, 0, 2).reshape(64, -1) + 0.0
    patches, dictionary = patches[:, np.ptp(patches, axis=0) > 8], datasets.overcomplete_dct()
    ours = min(_timed(lambda: omp(dictionary, patches, 8, progress=False)) for _ in range(2))
    with warnings.catch_warnings(action="ignore", category=RuntimeWarning):
        theirs = _timed(lambda: orthogonal_mp(dictionary, patches, n_nonzero_coefs=8, precompute=True))
    return (
        f"Code {patches.shape[1]:,} patches of a photograph by 8 atoms each",
        "milliseconds",
        round(1e3 * ours, 1),
        round(1e3 * theirs, 1),
        "scikit-learn",
    )


def _recover() -> tuple[Any, list[Any], tuple[Any, ...]]:
    import numpy as np
    import pywt.data

    from sparsuit import imaging, omp
    from sparsuit.imaging.wavelets.transform import ImageBasis

    truth = pywt.data.camera().reshape(128, 4, 128, 4).mean(axis=(1, 3))
    A, basis = imaging.random_sampling(truth.shape, int(0.3 * truth.size)), ImageBasis(truth.shape, 1, "sym4")
    y = A @ truth.ravel()
    classic = omp(basis.under(A), y, len(y) // 5, progress=False).coef
    images = [basis.synthesise(classic)[..., 0], imaging.reconstruct(A, y, truth.shape)]
    theirs, ours = (round(float(20 * np.log10(255 / np.sqrt(np.mean((image - truth) ** 2)))), 1) for image in images)
    return (
        truth,
        images,
        (
            "Recover a photograph from 30% as many measurements as pixels",
            "PSNR in dB",
            ours,
            theirs,
            "OMP in the same wavelets",
        ),
    )


def _cluster() -> tuple[Any, Any, tuple[Any, ...]]:
    from sklearn.datasets import load_digits

    from sparsuit import SubspaceClustering, metrics

    X, y = load_digits(return_X_y=True)
    models = SubspaceClustering(10), SubspaceClustering(10, affinity="omp", refine=False)
    found = [model.fit_predict(X) for model in models]
    ours, theirs = (round(100 * metrics.clustering_accuracy(y, labels), 1) for labels in found)
    return X, found[0], (f"Cluster {len(X):,} handwritten digits", "accuracy in %", ours, theirs, "SSC-OMP")
