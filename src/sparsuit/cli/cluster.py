"""`sparsuit cluster`."""

from typing import Any

import click

from sparsuit.cli.run import (
    Run,
    command,
    hardware_options,
    header_option,
    names_or_numbers,
    take_column,
    transpose_option,
)


@command
@click.argument("data")
@click.option("--clusters", type=click.IntRange(1), help="How many; by default it is found.")
@click.option(
    "--labels", metavar="COLUMN", help='Known labels to score against: a column, an array in DATA, a file, or "folder".'
)
@click.option("--predict", metavar="FILE", help="Label the points of this file instead, by the clusters of DATA.")
@click.option("--scores", is_flag=True, help="Add each point's confidence and outlier score.")
@click.option("--reject-outliers", is_flag=True, help="Label outliers -1.")
@click.option("--seed", default=0, show_default=True)
@transpose_option
@header_option
@hardware_options
def cluster(
    run: Run,
    hardware: dict[str, Any],
    data: str,
    clusters: int | None,
    labels: str | None,
    predict: str | None,
    scores: bool,
    reject_outliers: bool,
    seed: int,
    **reading: Any,
) -> None:
    """Cluster the rows of a table or matrix, or a folder of images, by the subspaces that they lie near.

    \b
    Examples:
      sparsuit cluster faces/ --out labels.csv --plot faces.png
      sparsuit cluster ORL_32x32.mat --clusters 40 --labels gnd
    """
    run.check(data, labels, predict)
    from sparsuit import SubspaceClustering, metrics

    table, known = run.read(data, **reading), None
    if labels is not None:
        known, table = take_column(table, data, labels)
    new = None if predict is None else _aligned(run.read(predict, **reading), table, predict)
    model = SubspaceClustering(clusters, reject_outliers=reject_outliers, random_state=seed, **hardware).fit(
        run.numbers(table)
    )
    found, dimensions, graph = model.labels_, model.dimensions_, model.affinity_[0]
    run.say(
        f"{'Made' if clusters else 'Found'} {model.n_clusters_} clusters, on "
        f"{'affine' if model.affine_ else 'linear'} subspaces of dimension "
        f"{dimensions.min()} to {dimensions.max()}, from the {graph.kind} graph with {graph.n_nonzero} links a point.",
        n_clusters=model.n_clusters_,
        dimensions=dimensions,
        affine=model.affine_,
        affinity=[vars(each) for each in model.affinity_],
    )
    if (found < 0).any():
        run.say(f"Labelled {(found < 0).sum()} empty or outlying point(s) -1.")
    if known is not None:
        accuracy = metrics.clustering_accuracy(known, found)
        run.say(f"Accuracy against {labels}: {accuracy:.1%}.", accuracy=accuracy)

    shown, answers = (table, found) if new is None else (new, model.predict(new.values))
    columns = {"name": names_or_numbers(shown.row_names, len(answers)), "label": answers}
    if scores:
        confidence, outlier_score = (
            (model.confidence_, model.outlier_score_) if new is None else model.assess(new.values)
        )
        columns |= {"confidence": confidence, "outlier_score": outlier_score}

    def draw(figure: Any) -> None:
        from sparsuit import plot

        if shown.image_shape and (len(shown.image_shape) == 2 or shown.image_shape[2:] == (3,)):
            plot.montage(shown.values, answers, shown.image_shape, ax=figure.subplots())
        else:
            plot.affinity(model.affinity_matrix_, found, ax=figure.subplots())

    run.finish(columns, draw)


def _aligned(new: Any, old: Any, source: str) -> Any:
    """The new points with the old ones' columns, in the same order."""
    from dataclasses import replace

    if new.image_shape and old.image_shape and new.image_shape != old.image_shape:
        raise ValueError(f"the images of {source} are {new.image_shape}, but those clustered are {old.image_shape}")
    if not (new.column_names and old.column_names) or new.column_names == old.column_names:
        return new
    if missing := [name for name in old.column_names if name not in new.column_names]:
        raise ValueError(f"{source} has no column {missing[0]!r}")
    return replace(new, values=new.values[:, [new.column_names.index(name) for name in old.column_names]])
