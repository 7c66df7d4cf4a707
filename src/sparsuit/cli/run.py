"""What every command does around its work: check destinations, report, write, and fail in one line."""

import contextlib
import functools
import importlib.util
import json
from collections.abc import Callable, Collection, Mapping
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import click

PATH = click.Path(path_type=Path)


def hardware_options(work: Callable[..., None]) -> Callable[..., None]:
    """`--scheduler` and `--device`. The command gets them as `hardware`, the library's arguments."""

    @click.option("--scheduler", metavar="ADDRESS", help="Work on this Dask cluster, such as tcp://host:8786.")
    @click.option("--device", metavar="NAME", help="Work on a GPU: cuda or cuda:N.")
    @functools.wraps(work)
    def connected(run: Run, scheduler: str | None, device: str | None, **own: Any) -> None:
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
        from sparsuit.io.formats import split_source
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
            from matplotlib import rc_context
            from matplotlib.figure import Figure

            from sparsuit.io.write import atomic

            with rc_context({"text.parse_math": False}), atomic(self.plot) as scratch:  # a $ in a name is text
                draw(figure := Figure((9, 5), layout="constrained"))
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
