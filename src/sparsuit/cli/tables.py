"""Read a command's tables, and say what was read and what was left out."""

import re
from collections.abc import Callable, Collection
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any

import click

from sparsuit.cli.run import Run

if TYPE_CHECKING:
    from sparsuit.io import Table

# Fewer rows than this count up by chance.
_LEAST_NUMBERED_ROWS = 10
# Under these headings, a count is a measurement.
_MEASURED_COUNT = re.compile(
    r"x|(?i:t|(time|day|week|month|year|hour|age|step|cycle|frame|period"
    r"|dose|concentration|depth|distance)s?([ _.(].*)?)"
)

drop_option = click.option("--drop", multiple=True, metavar="COLUMN", help="A column to leave out. May be repeated.")


def reading_options(transposed: str) -> Callable[[Callable[..., None]], Callable[..., None]]:
    """The fields of a `Reader`. `transposed` is the help for `--transpose`."""
    options = [
        click.option("--transpose/--no-transpose", default=None, help=transposed),
        click.option("--header/--no-header", default=None, help="Whether a table has a header; by default found."),
        click.option(
            "--rows",
            type=click.Choice(["pixels", "pixels-bands-first", "first", "last"]),
            help="Of a 3-D array: a row for each pixel of a cube, or for each index of its first or last axis.",
        ),
    ]

    def add(work: Callable[..., None]) -> Callable[..., None]:
        for option in reversed(options):
            work = option(work)
        return work

    return add


@dataclass
class Reader:
    run: Run
    transpose: bool | None
    header: bool | None
    rows: Any
    dropped: Collection[str] = ()  # before the table was turned

    def read(self, source: str, *, labels: str | None = None, drop: Collection[str] = (), **options: Any) -> Table:
        """With samples in rows. The shape of `labels` can decide how an array of three dimensions is read.

        A file that is turned loses the samples that `drop` names, since they are its columns.
        """
        from sparsuit.io.companions import rows_for_labels
        from sparsuit.io.cubes import Cube
        from sparsuit.io.read import read_stored

        table = read_stored(source, transpose=bool(self.transpose), header=self.header, **options)
        if isinstance(table, Cube):
            self.rows = self.rows or (rows_for_labels(table, source, labels) if labels else None)  # for later files too
            table = table.as_table(self.rows)
        is_turned = table.samples_in_columns if self.transpose is None else self.transpose
        samples = [name for name in drop if is_turned and name in (table.column_names or ())]
        for name in samples:
            table = table.without(name)
            self.run.say(f"Left out {name!r}, as asked.")
        self.dropped = samples or self.dropped
        table = table.transposed() if is_turned else table
        size = f"{table.values.shape[0]:,} x {table.values.shape[1]:,}" + (" once transposed" if is_turned else "")
        size += f", and {len(table.text):,} column(s) of text" if table.text else ""
        self.run.say("; ".join([f"Read {source}: {size}", *table.notes]) + ".")
        return table

    def take(self, table: Table, source: str, column: str, role: str) -> tuple[Any, Table]:
        """The labels or the target, and the table without them."""
        import numpy as np

        from sparsuit.io.cells import same_spelling
        from sparsuit.io.companions import take_column

        (values, description, id_column), table = take_column(table, source, column)
        if id_column is not None:
            self.run.say(f"Left out {id_column!r}, which names the rows.")
        self.run.say(f"{role.capitalize()}: {description}.", **{role: description})
        if values.dtype.kind in "UO":
            spelling = same_spelling(values.tolist(), keeps_codes=True)
            for given, usual in [pair for pair in spelling.items() if pair[0] != pair[1]][:5]:
                self.run.say(f"Took {given!r} for {usual!r}.")
            values = np.array([spelling[label] for label in values.tolist()])
        return values, table

    def features(self, table: Table, drop: Collection[str]) -> Table:
        """The table without its dropped and its empty columns, saying that its text is left out too."""
        self.numbers(table := self.trimmed(table, drop))
        return table

    def without_row_numbers(self, table: Table) -> Table:
        if not starts_with_row_numbers(table):
            return table
        self.run.say(f"Left out {table.describe_place(0)}, which only numbers the rows.")
        return table.without(table.feature_names()[0])

    def trimmed(self, table: Table, drop: Collection[str]) -> Table:
        """The table without its dropped and its empty columns."""
        import numpy as np

        from sparsuit.io.table import listed

        for description, column in [(table.describe(column), column) for column in drop if column not in self.dropped]:
            table = table.without(column) if table.has(column) else table
            self.run.say(f"Left out {description}, as asked.")
        may_have_gaps = not table.is_array and isinstance(table.values, np.ndarray)
        if may_have_gaps and len(empty := np.flatnonzero(np.isnan(table.values).all(axis=0))):
            self.run.say(f"Left out as empty: {listed(list(map(table.describe_place, empty.tolist())))}.")
            table = table.select(np.delete(np.arange(table.values.shape[1]), empty))
        return table

    def numbers(self, table: Table) -> Any:
        """The table's values, saying which columns are not among them."""
        from sparsuit.io.table import listed

        if table.text:
            self.run.say(f"Left out as text: {listed(list(table.text))}.", left_out=list(table.text))
        if table.values.shape[1] == 0:
            raise ValueError("the table has no column of numbers")
        return table.values

    def report(self, source: str, before: Table, after: Table) -> Table:
        """`after`, saying what lining it up with another table has left out."""
        for note in after.notes if after is not before else ():
            self.run.say(f"In {source}, {note}.")
        return after


def starts_with_row_numbers(table: Table) -> bool:
    from sparsuit._runtime.checks import dense
    from sparsuit.io.headings import counts_rows

    if table.is_array or table.values.shape[0] < _LEAST_NUMBERED_ROWS or table.values.shape[1] < 2:
        return False
    return counts_rows(dense(table.values[:, :1]).ravel()) and not _MEASURED_COUNT.fullmatch(table.feature_names()[0])


def row_names(table: Table) -> list[str]:
    return table.row_names or [str(number) for number in range(table.values.shape[0])]


def check_complete(source: str, table: Table, *, allows_gaps: bool = False) -> None:
    """Raise at the first cell that holds no finite number, in the file's own terms."""
    import numpy as np
    from scipy import sparse

    entries = table.values.tocoo() if sparse.issparse(table.values) else None
    values = table.values if entries is None else entries.data
    with np.errstate(all="ignore"):
        if values.dtype.kind not in "fc" or np.isfinite(values.sum()):
            return
    if len(places := np.argwhere(np.isinf(values) if allows_gaps else ~np.isfinite(values))):
        first = tuple(places[0])
        row, column = first if entries is None else (entries.row[first], entries.col[first])
        raise no_value(source, table, row, table.describe_place(column), is_infinite=np.isinf(values[first]))


def no_value(source: str, table: Table, row: int, column: str, *, is_infinite: bool = False) -> ValueError:
    name = f" ({table.row_names[row]})" if table.row_names else ""
    return ValueError(
        f"{source} has {'an infinite' if is_infinite else 'no'} value in data row {row + 1}{name}, {column}; "
        "fill it, or remove the row or the column"
    )
