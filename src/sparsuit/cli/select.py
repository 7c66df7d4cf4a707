"""`sparsuit select`."""

from typing import Any

import click

from sparsuit.cli.run import Run, command
from sparsuit.cli.tables import Reader, check_complete, drop_option, no_value, reading_options, starts_with_row_numbers


@command
@click.argument("source", metavar="TABLE")
@click.option(
    "--target", required=True, metavar="COLUMN", help="What to predict: a column, an array in TABLE, or a file."
)
@click.option("--groups", metavar="FILE", help="A .gmt file, pairs of a feature and its group, or one label a feature.")
@click.option("--network", metavar="FILE", help="Pairs of features, a .sif file, or an adjacency table.")
@click.option("--keep", multiple=True, metavar="COLUMN", help="A covariate that always stays in. May be repeated.")
@drop_option
@click.option("--classify/--regress", default=None, help="By default, text or two distinct values are classes.")
@click.option(
    "--cv", type=click.IntRange(2), metavar="FOLDS", help="Choose the size by cross-validation, not code length."
)
@reading_options("The file has samples in columns. GCT and GEO files are known to.")
def select(
    run: Run,
    source: str,
    target: str,
    groups: str | None,
    network: str | None,
    keep: tuple[str, ...],
    drop: tuple[str, ...],
    classify: bool | None,
    cv: int | None,
    **reading: Any,
) -> None:
    """Choose the features, groups or pathways that predict a column.

    \b
    Examples:
      sparsuit select prostate.csv --target lpsa --keep age
      sparsuit select genes.csv --target status --groups pathways.gmt
    """
    if groups and network:
        raise ValueError("give --groups or --network, not both")
    run.check(source, target, groups, network)
    import numpy as np
    from sklearn.model_selection import KFold, StratifiedKFold

    from sparsuit import StructuredClassifier, StructuredRegressor, io

    reader = Reader(run, **reading)
    table = reader.read(source, labels=target, as_text=[*drop, *([target] if classify else [])], drop=drop)
    y, table = reader.take(table, source, target, "target")
    table = reader.features(table, drop)
    X, names = table.values, table.feature_names()
    if len(gaps := np.flatnonzero(y == "" if y.dtype.kind == "U" else ~np.isfinite(y))):
        raise no_value(source, table, gaps[0], f"the target, {run.facts['target']}")
    check_complete(source, table)
    kept = [place for column in keep for place in _places(table, column, source)]
    structure = None
    if groups or network:
        structure = io.read_structure(
            f"groups:{groups}" if groups else f"graph:{network}", len(names), table.column_names
        ).bind(len(names), names)
    if classify is None:
        classify = y.dtype.kind in "US" or len(np.unique(y)) == 2
    if classify:
        _check_classes(y, run.facts["target"])
    elif y.dtype.kind == "U":
        raise ValueError(f"--regress needs numbers, but the target, {run.facts['target']}, holds text")
    folds = cv and (StratifiedKFold if classify else KFold)(cv, shuffle=True, random_state=0)
    estimator = StructuredClassifier if classify else StructuredRegressor
    model = estimator(structure, keep=kept, cv=folds, n_jobs=run.n_jobs)
    model.fit(X, np.unique(y, return_inverse=True)[1] if classify else y)
    if model.get_support()[0] and 0 not in kept and starts_with_row_numbers(table):
        raise ValueError(
            f"{table.describe_place(0)} predicts the target, but only counts the rows; --drop it if it is an ID, or "
            "--keep it if it is a measurement"
        )

    if model.unmatched_names_:
        run.say(
            f"{len(model.unmatched_names_):,} name(s) in {groups or network} are not in the table.",
            n_unmatched=len(model.unmatched_names_),
        )
    classes = np.unique(y).tolist() if classify else None
    kind = (
        "a linear model"
        if classes is None
        else f"the log odds of {classes[1]!r}"
        if len(classes) == 2
        else f"{len(classes)} classes"
    )
    run.say(
        f"Chose {len(model.selected_features_)} of {len(names):,} features by "
        f"{'cross-validation' if cv else 'code length'}, for {kind}.",
        intercept=model.intercept_,
        classes=classes,
        groups=model.selected_groups_,
    )
    run.say(
        f"Intercept: {np.round(model.intercept_, 6)}."
        + (f" Groups: {', '.join(map(str, model.selected_groups_))}." if model.selected_groups_ else "")
    )
    summary = model.summary() | {"feature": [names[at] for at in model.selected_features_]}
    columns = {
        f"coef_{classes[int(key[5:])]}" if classes and key.startswith("coef_") else key: each
        for key, each in summary.items()
    }

    def draw(figure: Any) -> None:
        from sparsuit import plot

        plot.selection_path(model, names=names, ax=figure.subplots())

    run.finish(columns, draw, lambda: model.coef_)


def _places(table: Any, column: str, source: str) -> list[int]:
    """For `--keep`. The result names an array's features by their index, so that comes first."""
    if table.column_names is None and column in (names := table.feature_names()):
        return [names.index(column)]
    if not (table.has(column) and table.places(column)):
        raise ValueError(f"--keep {column} is not a column of numbers in {source}")
    return list(table.places(column))


def _check_classes(y: Any, description: str) -> None:
    import numpy as np

    classes = np.unique(y)
    if len(classes) > max(len(y) / 2, 2):
        raise ValueError(
            f"the target, {description}, has {len(classes):,} different values in {len(y):,} rows, such as "
            f"{str(classes[0])!r}, so they are not classes; if they are amounts, write them as plain numbers"
        )
