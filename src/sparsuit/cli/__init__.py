"""The `sparsuit` command: arguments in, files and a summary out.

Commands import the library only when they run, so that `--help` is instant.
"""

import atexit
import gc

import click

from sparsuit import __version__
from sparsuit.cli.cluster import cluster
from sparsuit.cli.demo import demo
from sparsuit.cli.images import deblur, denoise, enlarge, inpaint
from sparsuit.cli.learn import learn
from sparsuit.cli.scans import ct, mri
from sparsuit.cli.select import select
from sparsuit.cli.signals import code, recover


@click.group(
    commands=[cluster, recover, select, code, learn, denoise, inpaint, deblur, enlarge, mri, ct, demo],
    context_settings={"help_option_names": ["-h", "--help"]},
)
@click.version_option(__version__)
def main() -> None:
    """Sparse coding, structured recovery and subspace clustering, with nothing to tune.

    Data is a text table, .xlsx, Parquet, .npy, .npz, .mat, .mtx, .h5ad, GCT,
    a GEO series matrix, ARFF, libsvm, a cube, or a folder of images.
    FILE:NAME picks an array or a worksheet. Start with: sparsuit demo
    """


def start() -> None:
    """The process's entry. Looking for garbage among freshly imported libraries is a fifth of a short run."""
    gc.set_threshold(200_000)
    atexit.register(gc.freeze)
    main()
