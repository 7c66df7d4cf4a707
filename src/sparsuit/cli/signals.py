"""`sparsuit recover` and `sparsuit code`."""

from typing import Any

import click

from sparsuit.cli.run import Run, command, hardware_options
from sparsuit.cli.tables import Reader, check_complete, reading_options


@command
@click.argument("matrix", metavar="A")
@click.argument("measurements", metavar="Y")
@click.option(
    "--structure",
    "form",
    metavar="FORM",
    help="line, grid:120x160, wavelet:64x64[:db4], groups:FILE, tree:FILE or graph:FILE.",
)
@click.option("--positive", is_flag=True, help="No entry of x is negative.")
@click.option("--noise", type=click.FloatRange(0), help="The noise's standard deviation, if it is known.")
@click.option("--shared-support", is_flag=True, help="The columns of Y are channels with one support.")
@click.option("--real", is_flag=True, help="The signal is real, though the measurements are complex.")
@reading_options("Both files have measurements in columns.")
def recover(
    run: Run,
    matrix: str,
    measurements: str,
    form: str | None,
    positive: bool,
    noise: float | None,
    shared_support: bool,
    real: bool,
    **reading: Any,
) -> None:
    """Estimate x from Y = A x + noise. A and Y have a row for each measurement.

    The result has a row for each feature: name, coef, probability, std and credible_set. Features with one
    number there, other than 0, together hold a nonzero with a probability of 95%.

    \b
    Example:
      sparsuit recover data.mat:A data.mat:y --structure grid:120x160 --plot x.png
    """
    run.check(matrix, measurements, form and form.partition(":")[2])
    import numpy as np

    import sparsuit
    from sparsuit.io.matching import with_rows_of

    reader = Reader(run, **reading)
    table, signals = reader.read(matrix), reader.read(measurements)
    A = reader.numbers(table)
    reader.numbers(signals)
    signals = signals.transposed() if signals.values.shape == (1, A.shape[0]) else signals
    check_complete(matrix, table)
    check_complete(measurements, signals)
    signals = reader.report(measurements, signals, with_rows_of(signals, table, measurements))
    if positive and not real and (np.iscomplexobj(A) or np.iscomplexobj(signals.values)):
        raise ValueError("--positive needs a real signal; if only the measurements are complex, add --real")
    names = table.column_names or [str(number) for number in range(A.shape[1])]
    structure = (
        None
        if form is None
        else sparsuit.io.read_structure(form, len(names), table.column_names).bind(len(names), names)
    )
    fit = sparsuit.recover(
        A,
        signals.values,
        structure,
        positive=positive,
        noise=noise,
        shared_support=shared_support,
        real=real,
        n_jobs=run.n_jobs,
    )
    run.say(
        f"Found {np.mean([len(each) for each in fit.support]):.0f} likely nonzeros of {len(names):,}, and noise "
        f"{fit.noise.mean():.3g}. "
        f"The estimate predicts measurements to within {fit.prediction_error.mean():.1%} "
        f"({', '.join(sorted(set(fit.method)))}).",
        noise=fit.noise,
        prediction_error=fit.prediction_error,
        residual_norm=fit.residual_norm,
        method=fit.method,
        credible_sets=[[[names[at] for at in each] for each in sets] for sets in fit.credible_sets],
    )
    columns: dict[str, Any] = {"name": names}
    for at in range(fit.coef.shape[1]):
        ending = f"_{at}" if fit.coef.shape[1] > 1 else ""
        columns |= {f"coef{ending}": fit.coef[:, at], f"probability{ending}": fit.probability[:, at]}
    for at, sets in enumerate(fit.credible_sets):  # after the others, which keep their places
        ending, numbers = f"_{at}" if fit.coef.shape[1] > 1 else "", np.zeros(len(names), int)
        for number, members in enumerate(sets, 1):
            numbers[members] = number
        columns |= {f"std{ending}": fit.std[:, at], f"credible_set{ending}": numbers}
    shape = getattr(structure, "layout", getattr(structure, "shape", None))
    run.finish(
        columns, lambda figure: sparsuit.plot.recovery(fit, shape, ax=figure.subplots()), lambda: fit.coef.squeeze()
    )


@command
@click.argument("dictionary")
@click.argument("signals")
@click.option("--atoms", type=click.IntRange(1), help="Stop at this many atoms.")
@click.option(
    "--max-residual", type=click.FloatRange(0), help="Stop at this residual norm. With neither, by code length."
)
@click.option("--rule", type=click.Choice(["omp", "ols"]), default="omp", show_default=True)
@click.option("--positive", is_flag=True, help="Keep coefficients above zero.")
@reading_options("Both files have atoms and signals in columns.")
@hardware_options
def code(
    run: Run,
    hardware: dict[str, Any],
    dictionary: str,
    signals: str,
    atoms: int | None,
    max_residual: float | None,
    rule: Any,
    positive: bool,
    **reading: Any,
) -> None:
    """Write each row of SIGNALS as a few rows of DICTIONARY. Empty cells in SIGNALS are missing values.

    The result has a row for each nonzero: name, atom, coef. A .npy file gets the dense codes.

    \b
    Example:
      sparsuit code atoms.npy patches.npy --atoms 8 --out codes.npz
    """
    run.check(dictionary, signals)
    import numpy as np

    import sparsuit
    from sparsuit.io.matching import with_columns_of

    reader = Reader(run, **reading)
    book = reader.read(dictionary)
    table = reader.read(signals, width=None if reader.transpose else book.values.shape[1])
    A = reader.numbers(book).T
    reader.numbers(table)
    check_complete(dictionary, book)
    table = table.transposed() if table.values.shape == (A.shape[0], 1) else table
    table = reader.report(signals, table, with_columns_of(table, book, signals))
    y = table.values.T
    if A.shape[0] != y.shape[0]:
        raise ValueError(
            f"atoms have {A.shape[0]} values, but signals have {y.shape[0]}; if they are in columns, add --transpose"
        )
    observed = ~np.isnan(y) if isinstance(y, np.ndarray) and np.isnan(y.sum()) else None
    fit = sparsuit.omp(
        A, y, atoms, max_residual=max_residual, rule=rule, positive=positive, observed=observed, **hardware
    )
    run.say(
        f"Coded {y.shape[1]:,} signal(s) with {fit.n_nonzero.mean():.3g} atoms each, to a mean residual of "
        f"{fit.residual_norm.mean():.3g}.",
        mean_atoms=fit.n_nonzero.mean(),
        mean_residual=fit.residual_norm.mean(),
    )
    entries = fit.sparse.T.tocoo()
    rows, atom_names = (np.array(each.row_names or range(each.values.shape[0])) for each in (table, book))

    def draw(figure: Any) -> None:
        sizes, residuals = figure.subplots(1, 2)
        sizes.bar(*np.unique(fit.n_nonzero, return_counts=True))
        sizes.set(xlabel="Atoms", ylabel="Signals")
        residuals.hist(fit.residual_norm, bins=30, range=(0, fit.residual_norm.max() or 1))
        residuals.set(xlabel="Residual norm")

    run.finish(
        {"name": rows[entries.row], "atom": atom_names[entries.col], "coef": entries.data}, draw, lambda: fit.coef.T
    )
