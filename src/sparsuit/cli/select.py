"""`sparsuit select`."""

from typing import Any

import click

from sparsuit.cli.features import Features
from sparsuit.cli.outcomes import Outcome, events_in, likely_event, outcome_of
from sparsuit.cli.run import Run, command
from sparsuit.cli.tables import Reader, drop_option, no_value, reading_options, row_names, starts_with_row_numbers

# The summary names this many credible sets, and this many features if none is selected.
_NAMED_SETS, _NAMED_FEATURES = 10, 3


@command
@click.argument("source", metavar="TABLE")
@click.option(
    "--target", required=True, metavar="COLUMN", help="What to predict: a column, an array in TABLE, or a file."
)
@click.option("--classify/--regress", default=None, help="By default, text or two distinct values are classes.")
@click.option("--counts", is_flag=True, help="The target is a count, perhaps overdispersed.")
@click.option("--exposure", metavar="COLUMN", help="What a count is in proportion to. It implies --counts.")
@click.option(
    "--event", metavar="COLUMN[=VALUE]", help="The target is a time, which ended in the event where this is 1."
)
@click.option("--strata", metavar="COLUMN", help="With --event, sets of rows that each have their own baseline hazard.")
@click.option("--weights", metavar="COLUMN", help="Each row's relative weight.")
@click.option("--groups", metavar="FILE", help="A .gmt file, pairs of a feature and its group, or one label a feature.")
@click.option("--network", metavar="FILE", help="Pairs of features, a .sif file, or an adjacency table.")
@click.option("--keep", multiple=True, metavar="COLUMN", help="A covariate that always stays in. May be repeated.")
@click.option("--factor", multiple=True, metavar="COLUMN", help="Numbers that are only codes. May be repeated.")
@drop_option
@click.option(
    "--fdr", type=click.FloatRange(0, 1, min_open=True, max_open=True), help="Allow this share of false picks."
)
@click.option("--cv", type=click.IntRange(2), metavar="FOLDS", help="Choose the list's size by cross-validation.")
@click.option(
    "--background/--no-background", default=True, help="Without it, the model is of the chosen features alone."
)
@click.option("--score/--no-score", default=True, help="The held-out score takes five more fits.")
@click.option("--predict", metavar="FILE", help="Write predictions for this table's rows, in place of the features.")
@reading_options("The file has samples in columns. GCT and GEO files are known to.")
def select(run: Run, transpose: bool | None, header: bool | None, rows: Any, **given: Any) -> None:
    """Choose the features, groups or pathways that predict a column, and say how sure each is.

    \b
    Examples:
      sparsuit select prostate.csv --target lpsa --keep age
      sparsuit select genes.csv --target status --groups pathways.gmt --fdr 0.1
      sparsuit select patients.csv --target time --event died --predict new.csv
    """
    source, kind = given["source"], _kind_asked(given)
    run.check(*(given[name] for name in ("source", "target", "groups", "network", "predict")))
    reader = Reader(run, transpose, header, rows)
    features, outcome, kept = _read(reader, given, kind)
    new = given["predict"] and _read_new(reader, given, features)

    X, names = features.X, features.names
    options = {"keep": kept, "fdr": given["fdr"], "background": given["background"], "n_jobs": run.n_jobs}
    model = outcome.estimator(_structure(given, features), cv=given["cv"] and outcome.folds(given["cv"]), **options)
    model.fit(X, outcome.y, **outcome.extras)
    first = features.order.index(0) if starts_with_row_numbers(features.numbers) else None
    if first is not None and first not in kept and model.inclusion_probability_[first] > 0.5:
        raise ValueError(
            f"{features.numbers.describe_place(0)} predicts the target, but only counts the rows; --drop it if it is "
            "an ID, or --keep it if it is a measurement"
        )
    _report(run, given, model, outcome, names)
    if given["score"] and (scores := outcome.held_out(model, X, 5, run.n_jobs)):
        run.say(f"Held out: {', '.join(f'{name} {value:.3f}' for name, value in scores.items())}.", held_out=scores)

    def draw(figure: Any) -> None:
        from sparsuit import plot

        plot.inclusion(model, names=names, ax=figure.subplots())

    if new:
        run.say(f"Predicted the rows of {given['predict']}, by the model of {source}.")
        run.finish({"name": row_names(new[0].numbers)} | outcome.predictions(model, new[0].X, new[1]), draw)
    else:
        run.finish(_result(model, outcome, names), draw, lambda: model.coef_)


def _kind_asked(given: dict[str, Any]) -> str | None:
    if given["groups"] and given["network"]:
        raise ValueError("give --groups or --network, not both")
    if given["fdr"] and given["cv"]:
        raise ValueError("give --fdr or --cv, not both")
    if given["strata"] and not given["event"]:
        raise ValueError("--strata needs --event")
    asked = {"class": given["classify"], "count": given["counts"] or given["exposure"], "time": given["event"]}
    if len(kinds := [kind for kind in asked if asked[kind]]) > 1:
        raise ValueError("give only one of --classify, --counts and --event")
    return kinds[0] if kinds else None if given["classify"] is None else "amount"


def _read(reader: Reader, given: dict[str, Any], kind: str | None) -> tuple[Features, Outcome, list[int]]:
    """Also the places of the kept features."""
    source, target, drop = given["source"], given["target"], given["drop"]
    as_text = [*drop, *given["factor"], *filter(None, [given["strata"], kind == "class" and target])]
    table = reader.read(source, labels=target, as_text=as_text, drop=drop)
    coded, keep = (
        [table.name_of(each) if table.has(each) and not table.places(each) else each for each in given[option]]
        for option in ("factor", "keep")
    )
    event, _, value = (given["event"] or "").partition("=")
    columns = {}
    for role, column in (given | {"event": event}).items():
        if role in ("target", "event", "exposure", "strata", "weights") and column:
            columns[role], table = _take(reader, table, source, column, role)
    features = Features.of(reader.run, reader.trimmed(table, drop), source, coded)
    events = events_in(columns["event"], event, value or None) if event else None
    roles = {"exposure": "exposure", "strata": "strata", "weights": "sample_weight"}
    extras = {roles[role]: cells for role, cells in columns.items() if role in roles}
    outcome = outcome_of(columns["target"], reader.run.facts["target"], kind, events, extras)
    return features, outcome, [place for column in keep for place in features.places(column, source)]


def _take(reader: Reader, table: Any, source: str, column: str, role: str) -> tuple[Any, Any]:
    import numpy as np

    cells, table = reader.take(table, source, column, role)
    if len(gaps := np.flatnonzero(cells == "" if cells.dtype.kind == "U" else ~np.isfinite(cells))):
        raise no_value(source, table, gaps[0], f"the {role}, {reader.run.facts[role]}")
    if role in ("exposure", "weights") and cells.dtype.kind == "U":
        raise ValueError(f"--{role} needs numbers, but {reader.run.facts[role]} holds text")
    return cells, table


def _read_new(reader: Reader, given: dict[str, Any], features: Features) -> tuple[Features, Any]:
    """Also its exposure, if it has the column."""
    source, exposure = given["predict"], None
    table = reader.read(source, as_text=[*given["drop"], given["target"], *features.factors], drop=given["drop"])
    if given["exposure"] and table.has(given["exposure"]):
        exposure, table = _take(reader, table, source, given["exposure"], "exposure")
    elif given["exposure"]:
        reader.run.say(f"{source} has no exposure, so its predictions are rates.")
    return features.like(table, source), exposure


def _structure(given: dict[str, Any], features: Features) -> Any:
    from sparsuit import io

    if not (given["groups"] or given["network"]):
        return None
    text, names = f"groups:{given['groups']}" if given["groups"] else f"graph:{given['network']}", features.names
    return io.read_structure(text, len(names), None if features.numbers.column_names is None else names).bind(
        len(names), names
    )


def _report(run: Run, given: dict[str, Any], model: Any, outcome: Outcome, names: list[str]) -> None:
    import numpy as np

    from sparsuit.io.table import listed

    if count := len(model.unmatched_names_):
        run.say(f"{count:,} name(s) in {given['groups'] or given['network']} are not in the table.", n_unmatched=count)
    selected, probability = [names[at] for at in model.selected_features_], model.inclusion_probability_
    rule = (
        "cross-validation"
        if given["cv"]
        else f"a false discovery rate of {given['fdr']:g}"
        if given["fdr"]
        else "code length"
    )
    run.say(
        f"Chose {len(selected)} of {len(names):,} features by {rule}, for {outcome.description}.",
        classes=outcome.classes,
        groups=model.selected_groups_,
        intercept=model.intercept_,
        background=model.background_,
    )
    if not selected:
        likeliest = np.argsort(-probability, kind="stable")[:_NAMED_FEATURES]
        run.say(
            f"None stands out. The likeliest: {', '.join(f'{names[at]} ({probability[at]:.2f})' for at in likeliest)}."
        )
    if chances := {str(name): model.group_inclusion_probability_[name] for name in model.selected_groups_}:
        run.say(
            f"Groups: {', '.join(f'{name} ({each:.2f})' for name, each in chances.items())}.", group_probability=chances
        )
    run.facts["credible_sets"] = sets = [[names[at] for at in each] for each in model.credible_sets_]
    for members in [each for each in sets if len(each) > 1][:_NAMED_SETS]:
        run.say(f"One of these {len(members)} has an effect: {listed(members)}.")
    if getattr(model, "loss_", None) == "robust":
        run.say("The noise has heavy tails, so rows that are far off count for less.", loss="robust")
    if given["background"]:
        run.say("The model averages over supports, so other features have small coefficients too; see --no-background.")
    if outcome.kind != "time":
        run.say(f"Intercept: {np.round(np.squeeze(model.intercept_), 6)}.")
    if outcome.kind == "amount" and (event := likely_event(run.facts["target"], names, selected)):
        run.say(f"If the target is a time that may be censored, this model is wrong: add --event {event}.")


def _result(model: Any, outcome: Outcome, names: list[str]) -> dict[str, Any]:
    """The summary, in the file's names. The estimator had only the numbers of the features and of the classes."""
    sets = {at: ", ".join(names[member] for member in each) for each in model.credible_sets_ for at in each}
    summary = model.summary()
    summary["credible_set"] = [sets.get(at, "") for at in summary["feature"]]
    summary["feature"] = [names[at] for at in summary["feature"]]

    def heading(key: str) -> str:
        stem, _, code = key.partition("_")
        return f"{stem}_{outcome.classes[int(code)]}" if outcome.classes and code.isdecimal() else key

    return {heading(key): values for key, values in summary.items()}
