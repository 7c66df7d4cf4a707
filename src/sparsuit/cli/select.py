"""`sparsuit select`."""

from typing import Any

import click

from sparsuit.cli.run import Run, command, header_option, names_or_numbers, take_column, transpose_option


@command
@click.argument("source", metavar="TABLE")
@click.option(
    "--target", required=True, metavar="COLUMN", help="What to predict: a column, an array in TABLE, or a file."
)
@click.option("--groups", metavar="FILE", help="A .gmt file, pairs of a feature and its group, or one label a feature.")
@click.option("--network", metavar="FILE", help="Pairs of features that are linked.")
@click.option("--keep", multiple=True, metavar="COLUMN", help="A covariate that always stays in. May be repeated.")
@click.option("--drop", multiple=True, metavar="COLUMN", help="A column to leave out. May be repeated.")
@click.option("--classify/--regress", default=None, help="By default, text or two distinct values are classes.")
@click.option(
    "--cv", type=click.IntRange(2), metavar="FOLDS", help="Choose the size by cross-validation, not code length."
)
@transpose_option
@header_option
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

    y, table = take_column(run.read(source, **reading), source, target)
    for column in drop:
        table = table.take(column)[1]
        run.say(f"Left out {column}, as asked.")
    X, names = run.numbers(table), names_or_numbers(table.column_names, table.values.shape[1])
    _check_complete(source, X, y, names, target)
    if unknown := [name for name in keep if name not in names]:
        raise ValueError(f"--keep {unknown[0]} is not a column of numbers in {source}")
    structure = None
    if groups or network:
        structure = io.read_structure(
            f"groups:{groups}" if groups else f"graph:{network}", len(names), table.column_names
        ).bind(len(names), names)
    if classify is None:
        classify = y.dtype.kind in "US" or len(np.unique(y)) == 2
    folds = cv and (StratifiedKFold if classify else KFold)(cv, shuffle=True, random_state=0)
    estimator = StructuredClassifier if classify else StructuredRegressor
    model = estimator(structure, keep=[names.index(name) for name in keep], cv=folds, n_jobs=run.n_jobs)
    model.fit(X, np.unique(y, return_inverse=True)[1] if classify else y)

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


def _check_complete(source: str, X: Any, y: Any, names: list[str], target: str) -> None:
    import numpy as np

    gaps = np.flatnonzero(y == "" if y.dtype.kind == "U" else ~np.isfinite(y))
    places: Any = np.argwhere(~np.isfinite(X)) if isinstance(X, np.ndarray) else []
    if len(gaps) or len(places):
        row, column = (gaps[0], target) if len(gaps) else (places[0][0], names[places[0][1]])
        raise ValueError(
            f"{source} has no value in data row {row + 1}, column {column}; fill it, or remove the row or the column"
        )
