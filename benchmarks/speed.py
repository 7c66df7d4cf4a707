"""Time every solver, estimator and command beside its peers, check the answers, and write the manual's tables."""

import argparse
import importlib
import re
import sys
import warnings
from pathlib import Path

from common import machine
from jobs.race import HEADER, measure

FAMILIES = ("coding", "expression", "structures", "selection", "clustering", "commands", "scale", "gpu")
PAGE = Path(__file__).parents[1] / "docs" / "benchmarks.md"


def run_family(family, given):
    """Print its table as it grows. Return the lines, and whether every answer held."""
    module, lines, held = importlib.import_module(f"jobs.{family}"), [], True

    def say(line):
        print(line, flush=True)
        lines.append(line)

    say(f"{getattr(module, 'machine', machine)()}\n")
    say(HEADER)
    for name, prepare in module.jobs(given.seed):
        if re.search(given.only, name):
            row = measure(name, prepare)
            say(row.line)
            held &= row.answers_hold
    return lines, held


def write(family, lines):
    before, opening, rest = PAGE.read_text().partition(f"<!-- {family} -->\n")
    PAGE.write_text(before + opening + "\n".join(lines) + rest[rest.index("\n<!-- end -->") :])


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("families", nargs="*", help=f"any of {', '.join(FAMILIES)}; by default all but gpu")
    parser.add_argument("--seed", type=int, default=0, help="for the data, and for the shapes that are drawn")
    choice = parser.add_mutually_exclusive_group()
    choice.add_argument("--only", default="", metavar="PATTERN", help="run the rows whose names match")
    choice.add_argument("--write", action="store_true", help="replace those families' tables in docs/benchmarks.md")
    given, all_held = parser.parse_args(), True
    warnings.simplefilter("ignore")
    for family in given.families or FAMILIES[:-1]:
        print(f"\n## {family}\n")
        lines, held = run_family(family, given)
        all_held &= held
        if given.write:
            write(family, lines)
    sys.exit(0 if all_held else "An answer differs from a peer's, or is worse.")


if __name__ == "__main__":
    main()
