"""`sparsuit cluster`."""

from typing import Any

import click

from sparsuit.cli.run import Run, command, hardware_options
from sparsuit.cli.tables import Reader, check_complete, drop_option, reading_options, row_names

# As many as fit on one line of the summary.
_OTHER_COUNTS = 3


@command
@click.argument("data")
@click.option("--clusters", type=click.IntRange(1), help="How many; by default it is found.")
@click.option(
    "--labels", metavar="COLUMN", help='Known labels to score against: a column, an array in DATA, a file, or "folder".'
)
@click.option("--predict", metavar="FILE", help="Label the points of this file instead, by the clusters of DATA.")
@click.option("--scores", is_flag=True, help="Add each point's confidence and outlier score.")
@click.option("--reject-outliers", is_flag=True, help="Label outliers -1.")
@click.option("--spatial/--no-spatial", default=True, help="Whether a cube's neighboring pixels tend to share a label.")
@click.option("--seed", default=0, show_default=True)
@drop_option
@reading_options("The file has samples in columns. GCT and GEO files are known to.")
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
    spatial: bool,
    seed: int,
    drop: tuple[str, ...],
    **reading: Any,
) -> None:
    """Cluster the rows of a table, the pixels of a cube or a folder of images, by the subspaces that they lie near.

    \b
    Examples:
      sparsuit cluster faces/ --out labels.csv --plot faces.png
      sparsuit cluster ORL_32x32.mat --clusters 40 --labels gnd
      sparsuit cluster cube.mat --labels ground_truth.mat
    """
    run.check(data, labels, predict)
    from sparsuit import Grid, SubspaceClustering
    from sparsuit.io.matching import with_columns_of

    reader, known, new = Reader(run, **reading), None, None
    mixed = [*drop, *([labels] if labels else [])]
    table = reader.read(data, labels=labels, as_text=mixed, drop=drop)
    if labels is not None:
        known, table = reader.take(table, data, labels, "labels")
    table = reader.without_row_numbers(reader.features(table, drop))
    check_complete(data, table, allows_gaps=True)
    if predict is not None:
        new = reader.read(predict, as_text=mixed, drop=drop)
        new = reader.report(predict, new, with_columns_of(new, table, predict))
        if new.values.shape[1] != table.values.shape[1]:
            raise ValueError(
                f"{predict} has {new.values.shape[1]:,} features, but {data} has {table.values.shape[1]:,}"
            )
    grid = Grid(table.map_shape) if spatial and table.map_shape else None
    model = SubspaceClustering(clusters, structure=grid, reject_outliers=reject_outliers, random_state=seed, **hardware)
    found = model.fit_predict(table.values)
    _describe(run, model)
    if (found < 0).any():
        run.say(f"Labelled {(found < 0).sum()} empty or outlying point(s) -1.")
    if known is not None:
        _score(run, known, found, labels, is_map=table.map_shape is not None)

    shown, answers = (table, found) if new is None else (new, model.predict(new.values))
    columns = {"name": row_names(shown), "label": answers}
    if scores:
        confidence, outlier_score = (
            (model.confidence_, model.outlier_score_) if new is None else model.assess(new.values)
        )
        columns |= {"confidence": confidence, "outlier_score": outlier_score}

    def draw(figure: Any) -> None:
        from sparsuit import plot

        if shown.image_shape and (len(shown.image_shape) == 2 or shown.image_shape[2:] == (3,)):
            plot.montage(shown.values, answers, shown.image_shape, ax=figure.subplots())
        elif shown.map_shape and len(shown.map_shape) == 2:
            figure.subplots().imshow(answers.reshape(shown.map_shape), cmap="tab20", interpolation="nearest")
        else:
            plot.affinity(model.affinity_matrix_, found, ax=figure.subplots())

    run.finish(columns, draw)


def _describe(run: Run, model: Any) -> None:
    dimensions, graph = model.dimensions_, model.affinity_[0]
    run.say(
        f"{'Made' if model.n_clusters else 'Found'} {model.n_clusters_} clusters, on "
        f"{'affine' if model.affine_ else 'linear'} subspaces of dimension "
        f"{dimensions.min()} to {dimensions.max()}, from the {graph.kind} graph with {graph.n_nonzero} links a point.",
        n_clusters=model.n_clusters_,
        dimensions=dimensions,
        affine=model.affine_,
        affinity=[vars(each) for each in model.affinity_],
    )
    run.say(
        f"Stability: {model.stability_:.2f}, from 0 for one cloud to 1 for clusters beyond doubt.",
        stability=model.stability_,
    )
    if others := list(model.count_scores_.items())[1 : 1 + _OTHER_COUNTS]:
        listed = ", ".join(f"{count} ({score:.0%})" for count, score in others)
        run.say(f"Next best counts, with their scores beside the best's: {listed}.", other_counts=others)


def _score(run: Run, known: Any, found: Any, source: str | None, *, is_map: bool) -> None:
    import numpy as np

    from sparsuit.metrics import clustering_accuracy

    has_label = known != "" if known.dtype.kind == "U" else ~np.isnan(known)
    if not has_label.any():
        raise ValueError(f"{source} holds no label")
    accuracy = clustering_accuracy(known[has_label], found[has_label])
    gaps = "" if has_label.all() else f", without the {(~has_label).sum():,} point(s) that have no label"
    run.say(f"Accuracy against {source}: {accuracy:.1%}{gaps}.", accuracy=accuracy)
    if is_map and 0 in known and (has_class := has_label & (known != 0)).any():
        accuracy = clustering_accuracy(known[has_class], found[has_class])
        run.say(
            f"Without the pixels marked 0, which often means unlabelled: {accuracy:.1%}.", accuracy_without_0=accuracy
        )
