"""Every example in the manual runs."""

import re
import shlex
from pathlib import Path

import matplotlib
import numpy as np
import pandas as pd
import pytest
import scipy.io
from click.testing import CliRunner
from matplotlib import pyplot
from PIL import Image

from sparsuit import datasets
from sparsuit.cli import main

ROOT = Path(__file__).parents[1]
PAGES = [ROOT / "README.md", *sorted((ROOT / "docs").rglob("*.md"))]


def examples(page, language):
    return re.findall(rf"```{language}\n(.*?)```", page.read_text(encoding="utf-8"), re.DOTALL)


@pytest.mark.parametrize("page", [page for page in PAGES if examples(page, "python")], ids=lambda page: page.name)
def test_python_examples(page):
    matplotlib.use("agg")
    exec(compile("\n".join(examples(page, "python")), page.name, "exec"), {})
    pyplot.close("all")


def test_command_examples(tmp_path, monkeypatch, rng):
    monkeypatch.chdir(tmp_path)
    X, y = datasets.union_of_subspaces(3, 3, 64, 20)
    for at, (point, label) in enumerate(zip(X, y, strict=True)):
        Path(f"faces/{label}").mkdir(parents=True, exist_ok=True)
        Image.fromarray((128 + 200 * point).astype(np.uint8).reshape(8, 8)).save(f"faces/{label}/{at}.png")
    scipy.io.savemat("faces.mat", {"fea": X, "gnd": y})
    scipy.io.savemat("problem.mat", {"A": X, "y": X[:, 0]})
    np.save("new.npy", X[:5]), np.save("atoms.npy", X[5:])
    np.save("cube.npy", X.reshape(6, 10, 64))
    pd.DataFrame(X[:, :4], columns=["outcome", "age", "a", "b"]).to_csv("table.csv", index=False)
    Path("pathways.gmt").write_text("both\t\ta\tb\n")
    Image.fromarray(rng.integers(256, size=(30, 30), dtype=np.uint8)).save("photo.png")
    Image.fromarray(np.eye(30, dtype=bool)).save("holes.png")
    lines = [line for page in PAGES for block in examples(page, "bash") for line in block.splitlines()]
    commands = [shlex.split(line, comments=True)[1:] for line in lines if line.startswith("sparsuit ")]
    assert len(commands) >= 9
    for arguments in commands:
        result = CliRunner().invoke(main, arguments)
        assert result.exit_code == 0, result.output
