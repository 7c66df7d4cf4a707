"""Draw the manual's illustrations, from generated data."""

import re
from pathlib import Path

import numpy as np
from matplotlib import pyplot
from matplotlib.figure import Figure
from PIL import Image, ImageDraw, ImageFont

import sparsuit

OUT = Path(__file__).parent / "img"


def recovery() -> None:
    text = Image.new("1", (120, 40))
    ImageDraw.Draw(text).text((5, 2), "sparsuit", 1, ImageFont.load_default(30))
    truth = np.asarray(text) * np.random.default_rng(0).uniform(0.6, 1, (40, 120))
    count = int(2.2 * np.count_nonzero(truth))
    A, grid = sparsuit.imaging.random_sampling(truth.shape, count), sparsuit.Grid(truth.shape)
    y = A @ truth.ravel()
    found = {
        f"Truth: {np.count_nonzero(truth)} nonzeros, {count} measurements": truth,
        "OMP, told the sparsity": sparsuit.omp(A, y, np.count_nonzero(truth)).coef,
        "StructOMP, told the complexity": sparsuit.struct_omp(
            A, y, grid, budget=grid.complexity(truth.ravel() > 0)
        ).coef,
        "recover, told nothing": sparsuit.recover(A, y, grid).coef,
    }
    figure = Figure((13, 1.45), layout="constrained")
    for ax, (title, image) in zip(figure.subplots(1, 4), found.items(), strict=True):
        ax.imshow(np.abs(image).reshape(truth.shape), cmap="Greys", vmin=0, vmax=1)
        ax.set(xticks=[], yticks=[])
        ax.set_title(title, fontsize=10)
    figure.savefig(OUT / "recovery.png", dpi=90)


def graphs() -> None:
    X, y = sparsuit.datasets.union_of_subspaces(4, 4, 10, 40, noise=0.15)
    figure = Figure((11, 3.8), layout="constrained")
    for ax, kind in zip(figure.subplots(1, 3), ("omp", "neighbors", "ridge"), strict=True):
        model = sparsuit.SubspaceClustering(4, affinity=kind, refine=False).fit(X)
        accuracy = sparsuit.metrics.clustering_accuracy(y, model.labels_)
        sparsuit.plot.affinity(model.affinity_matrix_, y, ax=ax).set_title(f"{kind}: {accuracy:.0%} right")
    figure.savefig(OUT / "graphs.png", dpi=80, bbox_inches="tight")


def gallery() -> None:
    """Run each page's example, and save the figure that it draws."""
    pyplot.switch_backend("agg")
    for page in sorted(OUT.with_name("gallery").glob("*.md")):
        for example in re.findall(r"```python\n(.*?)```", page.read_text(encoding="utf-8"), re.DOTALL):
            exec(compile(example, page.name, "exec"), {})
            pyplot.savefig(page.with_suffix(".png"), dpi=80)
            pyplot.close("all")


if __name__ == "__main__":
    recovery()
    graphs()
    gallery()
