"""Redraw the result figures and the table of both papers, with sparsuit's default methods added."""

import argparse
import time
from pathlib import Path

import first_paper
import second_paper
from matplotlib.figure import Figure


class Page:
    """Where a run's figures go, and how much it repeats."""

    def __init__(self, given):
        self.data, self.out, self.quick = given.data, given.out, given.quick

    def trials(self, full, quick):
        return quick if self.quick else full

    def panels(self, rows, columns, height=3.2):
        self.figure = Figure((min(4.2 * columns, 13), height * rows), layout="constrained")
        return self.figure.subplots(rows, columns)

    def save(self, name):
        self.figure.savefig(self.out / f"{name}.png", dpi=80)


if __name__ == "__main__":
    sections = {each.__name__: each for each in (*first_paper.SECTIONS, *second_paper.SECTIONS)}
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", type=Path, help="the folder that holds yaleb.npz and video.npz")
    parser.add_argument("sections", nargs="*", help=f"any of {', '.join(sections)}; by default all")
    parser.add_argument("--out", type=Path, default=Path("build/papers"), help="for the figures")
    parser.add_argument("--quick", action="store_true", help="few trials")
    given = parser.parse_args()
    given.out.mkdir(parents=True, exist_ok=True)
    for name in given.sections or sections:
        print(f"\n## {name}\n", flush=True)
        start = time.perf_counter()
        sections[name](Page(given))
        print(f"\n({time.perf_counter() - start:.0f} s)", flush=True)
