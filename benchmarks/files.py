"""Reading a large table, beside pandas."""

import tempfile
from pathlib import Path

import numpy as np
import pandas as pd
from common import header, race, row

from sparsuit import io

if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as folder:
        path = Path(folder, "table.csv")
        values = np.random.default_rng(0).standard_normal((210_000, 100))
        np.savetxt(path, values, "%.6f", ",", header=",".join(f"c{at}" for at in range(100)), comments="")
        assert np.array_equal(io.read_matrix(path), pd.read_csv(path))
        ours, theirs = race(lambda: io.read_matrix(path), lambda: pd.read_csv(path), rounds=3)
        header("CSV, MB", "sparsuit, s", "pandas, s")
        row(path.stat().st_size // 10**6, ours, theirs)
