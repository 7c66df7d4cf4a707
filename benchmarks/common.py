"""Timing, data and tables for the benchmarks."""

import argparse
import itertools
import platform
import time
from importlib.metadata import version
from pathlib import Path

import numpy as np
from PIL import Image
from pywt import data as pictures


def arguments(description, sections):
    """Parse the command line: which sections to run, and where the public data is."""
    parser = argparse.ArgumentParser(description=description)
    parser.add_argument("sections", nargs="*", help=f"any of {', '.join(sections)}; by default all")
    parser.add_argument("--data", type=Path, required=True, help="the folder of .npz files (see docs/accuracy.md)")
    parser.add_argument("--cache", type=Path, default=Path("build/benchmarks"), help="for derived features")
    parser.add_argument("--numpy1-python", help="a Python with NumPy 1, SciPy and pcst-fast")
    return parser.parse_args()


def run_sections(description, sections):
    given = arguments(description, sections)
    print(machine())
    for name in given.sections or sections:
        print(f"\n## {name}\n", flush=True)
        sections[name](given)


def machine():
    info = Path("/proc/cpuinfo")
    names = [line for line in info.read_text().splitlines() if "model name" in line] if info.exists() else []
    processor = f"{names[0].partition(':')[2].strip()}, {len(names)} cores" if names else platform.processor()
    versions = ", ".join(f"{name} {version(name)}" for name in ("NumPy", "numba", "scikit-learn"))
    return f"{processor}; Python {platform.python_version()}, {versions}."


def load(folder, name):
    data = np.load(folder / f"{name}.npz")
    return data["X"].astype(float), data["y"]


def face_pairs(folder, n_images, step=1):
    X, y = load(folder, "yaleb")
    rng = np.random.default_rng(0)
    for pair in list(itertools.combinations(range(38), 2))[::step]:
        rows = np.concatenate([rng.permutation(np.flatnonzero(y == person))[:n_images] for person in pair])
        yield X[rows], y[rows]


def foregrounds(folder):
    """Each frame's moving pixels, less the background: (n_frames, 120, 160, 3)."""
    video = np.load(folder / "video.npz")
    frames = video["X"].reshape(-1, *video["image_shape"]).astype(float)
    return (frames - video["background"]) * (video["groundtruth"] == 255)[..., None]


def photograph(name, side):
    return np.asarray(Image.fromarray(getattr(pictures, name)()).resize((side, side), Image.BOX), float)


def timed(call):
    start = time.perf_counter()
    result = call()
    return result, time.perf_counter() - start


def header(*names):
    row(*names)
    row(*["---"] * len(names))


def row(*cells):
    print(
        "| " + " | ".join(f"{cell:.3g}" if isinstance(cell, float) else str(cell) for cell in cells) + " |", flush=True
    )
