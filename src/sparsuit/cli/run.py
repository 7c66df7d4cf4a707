"""What every command does around its work: check destinations, report, write, and fail in one line."""

import contextlib
import functools
import importlib.util
import json
from collections.abc import Callable, Collection, Mapping
from dataclasses import dataclass, field
from pathlib import Path
from typing import TYPE_CHECKING, Any

import click

if TYPE_CHECKING:
    from sparsuit.io import Table

PATH = click.Path(path_type=Path)
transpose_option = click.option("--transpose", is_flag=True, help="The file has samples in columns.")
header_option = click.option(
    "--header/--no-header", default=None, help="Whether a table has a header; by default guessed."
)


def hardware_options(work: Callable[..., None]) -> Callable[..., None]:
    """`--scheduler` and `--device`. The command gets them as `hardware`, the library's arguments."""

    @click.option("--scheduler", metavar="ADDRESS", help="Work on this Dask cluster, such as tcp://host:8786.")
    @click.option("--device", metavar="NAME", help="Work on a GPU: cuda or cuda:N.")
    @functools.wraps(work)
    def connected(run: "Run", scheduler: str | None, device: str | None, **own: Any) -> None:
        with _client(scheduler) if scheduler else contextlib.nullcontext() as client:
            work(run, hardware={"n_jobs": run.n_jobs, "client": client, "device": device}, **own)

    return connected


def _client(scheduler: str) -> Any:
    if not importlib.util.find_spec("distributed"):
        raise ValueError("--scheduler needs Dask; install sparsuit's dask extra")
    return importlib.import_module("distributed").Client(scheduler, set_as_default=False)


@dataclass
class Run:
    out: Path | None
    plot: Path | None
    as_json: bool
    n_jobs: int | None
    facts: dict[str, Any] = field(default_factory=dict)

    def check(self, *sources: str | Path | None, suffixes: Collection[str] | None = None) -> None:
        """Refuse a bad destination before any work."""
        from sparsuit.io.read import split_source
        from sparsuit.io.write import TABLE_SUFFIXES, check_destination

        inputs = [split_source(source)[0] for source in sources if source]
        if self.out:
            check_destination(self.out, suffixes or TABLE_SUFFIXES, inputs)
        if self.plot:
            check_destination(self.plot, (".png", ".pdf", ".svg", ".jpg"), inputs + ([self.out] if self.out else []))

    def say(self, line: str, **facts: Any) -> None:
        """A line of the summary, and the same for `--json`."""
        click.echo(line, err=True)
        self.facts |= facts

    def read(self, source: str, **options: Any) -> "Table":
        from sparsuit.io import read_table

        table = read_table(source, **options)
        self.say(
            "; ".join([f"Read {source}: {table.values.shape[0]:,} x {table.values.shape[1]:,}", *table.notes]) + "."
        )
        return table

    def numbers(self, table: "Table") -> Any:
        """The table's values, saying which columns are not among them."""
        if table.text:
            self.say(f"Left out as text: {', '.join(table.text)}.", left_out=list(table.text))
        if table.values.shape[1] == 0:
            raise ValueError("the table has no column of numbers")
        return table.values

    def finish(
        self, columns: Mapping[str, Any], draw: Callable[[Any], object], matrix: Callable[[], Any] | None = None
    ) -> None:
        """Write the result. `matrix` gives it as one array, for a `.npy` file."""
        from sparsuit.io.write import write_csv, write_table

        if self.out:
            write_table(self.out, columns, matrix=matrix() if matrix and self.out.suffix.lower() == ".npy" else None)
            self.say(f"Wrote {self.out}.")
        elif self.as_json:
            self.facts["result"] = columns
        self.close(draw)  # first, since a reader of standard output may leave early
        if not (self.out or self.as_json):
            with click.open_file("-", "w", encoding="utf-8") as stdout:
                write_csv(stdout, columns)

    def close(self, draw: Callable[[Any], object]) -> None:
        if self.plot:
            from matplotlib.figure import Figure

            from sparsuit.io.write import atomic

            draw(figure := Figure((9, 5), layout="constrained"))
            with atomic(self.plot) as scratch:
                figure.savefig(scratch, dpi=130, bbox_inches="tight")
            self.say(f"Drew {self.plot}.")
        if self.as_json:
            click.echo(
                json.dumps(
                    self.facts,
                    default=lambda value: [value.real, value.imag] if isinstance(value, complex) else value.tolist(),
                )
            )


def command(work: Callable[..., None]) -> click.Command:
    """A command with the common options. It gets them as a `Run`, before its own."""

    @functools.wraps(work)
    def guarded(out: Path | None, plot: Path | None, as_json: bool, jobs: int | None, **own: Any) -> None:
        try:
            work(Run(out, plot, as_json, jobs), **own)
        except BrokenPipeError:
            raise  # click leaves quietly
        except Exception as error:
            cause = str(error).strip().partition("\n")[0]
            raise click.ClickException(
                cause if isinstance(error, ValueError | OSError) else f"{type(error).__name__}: {cause}"
            ) from error

    made = click.command()(guarded)
    made.params += [
        click.Option(["--out"], type=PATH, metavar="FILE", help="Where to write the result."),
        click.Option(["--plot"], type=PATH, metavar="FILE", help="Draw it to a .png, .pdf, .svg or .jpg file."),
        click.Option(
            ["--json", "as_json"], is_flag=True, help="Print the summary as JSON, with the result unless --out has it."
        ),
        click.Option(["--jobs"], type=int, help="Threads; by default every core."),
    ]
    return made


def names_or_numbers(names: list[str] | None, count: int) -> list[str]:
    return names or [str(number) for number in range(count)]


def _single_column(source: str, table: "Table", n_rows: int) -> Any:
    """The one column in a file of labels or targets."""
    columns = (
        [*table.text.values(), *(table.values if table.values.shape[0] == 1 < n_rows else table.values.T)]
        if min(table.values.shape) <= 1
        else []
    )
    if len(columns) != 1 or len(columns[0]) != n_rows:
        raise ValueError(
            f"{source} must have one column of {n_rows} values, but is {table.values.shape[0]} x "
            f"{table.values.shape[1] + len(table.text)}"
        )
    return columns[0]


def take_column(table: "Table", source: str, column: str) -> tuple[Any, "Table"]:
    """A column of the table, another array in the same file, or a file of its own."""
    from sparsuit.io import read_table
    from sparsuit.io.read import split_source

    path = split_source(source)[0]
    if table.has(column) or not (split_source(column)[0].is_file() or path.suffix.lower() in (".mat", ".npz")):
        return table.take(column)
    other = column if split_source(column)[0].is_file() else f"{path}:{column}"
    found = read_table(other)
    values = _single_column(other, found, table.values.shape[0])
    if table.row_names and found.row_names and table.row_names != found.row_names:
        places = {name: at for at, name in enumerate(found.row_names)}
        if missing := [name for name in table.row_names if name not in places]:
            raise ValueError(f"{other} has no row named {missing[0]!r}")
        values = values[[places[name] for name in table.row_names]]
    return values, table
