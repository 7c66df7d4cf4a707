"""Store small models, results and output files with their answers, as fixtures of one format version.

Run it with the release that writes that version: `python tests/stored/record.py tests/stored/version_N`.
"""

import contextlib
import json
import pickle
import sys
import tempfile
from pathlib import Path

import numpy as np
import pandas as pd
from click.testing import CliRunner
from scipy import sparse

import sparsuit
from sparsuit.cli import main

NAMES = list("abcdefgh")
PATHWAYS = {"first": ["a", "b", "absent"], "second": ["b", "c", "d"]}
NETWORK = [("a", "b"), ("b", "c"), ("e", "absent")]
METHODS = "predict", "predict_proba", "decision_function", "transform", "assess"
RESULT_FIELDS = (
    *("coef", "sparse", "support", "order", "n_nonzero", "residual_norm", "stop_reason", "path", "blocks", "groups"),
    *("complexity", "probability", "noise", "prediction_error", "method"),
)


def plain(value):
    """In JSON's types, so that the answers depend on no library."""
    if sparse.issparse(value):
        return plain(value.toarray())
    if isinstance(value, dict):
        return {str(key): plain(each) for key, each in value.items()}
    if isinstance(value, list | tuple):
        return [plain(each) for each in value]
    if isinstance(value, complex):
        return [value.real, value.imag]
    if isinstance(value, sparsuit.Affinity):
        return [value.kind, value.n_nonzero, value.whitening, value.ridge, value.affine]
    return plain(value.tolist()) if hasattr(value, "tolist") else value


def answers(stored, X):
    """All that a user can ask of it."""
    if isinstance(stored, sparsuit.Structure):
        bound = stored.bind(len(NAMES), NAMES)
        found = {"blocks": bound.blocks(), "bands": bound.bands(), "n_features": stored.n_features}
        found |= {"coding_length": bound.coding_length([0, 1]), "complexity": bound.complexity([0, 1, 5])}
        return plain(found | {name: getattr(bound, name) for name in ("names", "unmatched") if hasattr(bound, name)})
    if not hasattr(stored, "get_params"):
        return plain({name: getattr(stored, name) for name in RESULT_FIELDS if hasattr(stored, name)})
    X = pd.DataFrame(X, columns=NAMES) if hasattr(stored, "feature_names_in_") else np.array(X)
    found = {name: getattr(stored, name) for name in dir(stored) if name.endswith("_") and not name.startswith("_")}
    if getattr(stored, "affinity", None) != "precomputed":
        found |= {name: getattr(stored, name)(X) for name in METHODS if hasattr(stored, name)}
    found |= {name: getattr(stored, name)() for name in ("summary", "get_support") if hasattr(stored, name)}
    return plain(found)


def structures():
    return {
        "unstructured": sparsuit.Unstructured(8),
        "labels": sparsuit.Groups(list("xxyyzz") + [None] * 2),
        "pathways": sparsuit.Groups(PATHWAYS, singletons=True),
        "bound_pathways": sparsuit.Groups(PATHWAYS).bind(8, NAMES),
        "blocks": sparsuit.Blocks([[0, 1], [1, 2, 3]], costs=[1, 2]),
        "line": sparsuit.Line(8),
        "grid": sparsuit.Grid((2, 4)),
        "edges": sparsuit.Graph([(0, 1), (1, 5)]),
        "network": sparsuit.Graph(NETWORK),
        "tree": sparsuit.Tree([-1, 0, 0, 1, 1, 2, 2, 3]),
        "wavelet_tree": sparsuit.WaveletTree(8),
        "random_field": sparsuit.RandomField(sparsuit.Grid((2, 4))),
    }


def estimators(X, y, points):
    frame, classes = pd.DataFrame(X, columns=NAMES), np.array(["low", "middle", "high"])[np.digitize(y, [-1, 1])]
    return {
        "regressor": sparsuit.StructuredRegressor(PATHWAYS, keep=["h"], cv=3).fit(frame, y),
        "two_outputs": sparsuit.StructuredRegressor().fit(X, np.column_stack([y, -y + X[:, 4]])),
        "binary": sparsuit.StructuredClassifier(sparsuit.Graph(NETWORK)).fit(frame, y > 0),
        "multinomial": sparsuit.StructuredClassifier(sparsuit.Line(8), class_weight="balanced").fit(X, classes),
        "coder": sparsuit.OMPCoder(X[:10], 2).fit(X),
        "linear_clusters": sparsuit.SubspaceClustering(reject_outliers=True).fit(points),
        "affine_clusters": sparsuit.SubspaceClustering(2, affine=True).fit(pd.DataFrame(points + 1, columns=NAMES)),
        "precomputed": sparsuit.SubspaceClustering(2, affinity="precomputed").fit((points @ points.T) ** 2),
    }


def results(X, y):
    signals = np.column_stack([y, X[:, 5]])
    return {
        "omp": sparsuit.omp(X, signals, 3, path=True),
        "complex_omp": sparsuit.omp(X, y * (1 + 2j), 2),
        "struct_omp": sparsuit.struct_omp(X, y, sparsuit.Groups(list("xxyyzzww")), path=True),
        "recovery": sparsuit.recover(X, signals, sparsuit.Line(8)),
    }


def write_outputs(folder, X, y, points):
    """Each command's result in each format. What it printed as JSON is the answer."""
    lines = {
        "cluster": "cluster points.csv --clusters 2 --scores",
        "select": "select table.csv --target y",
        "recover": "recover X.npy y.npy",
        "code": "code X.npy signals.npy --atoms 2",
    }
    printed = {}
    with tempfile.TemporaryDirectory() as scratch, contextlib.chdir(scratch):
        pd.DataFrame(points[::3], columns=NAMES).rename(index="point {}".format).to_csv("points.csv")
        pd.DataFrame(X, columns=NAMES).assign(y=y).to_csv("table.csv", index=False)
        np.save("X.npy", X), np.save("y.npy", y * (1 + 2j)), np.save("signals.npy", points[:3])
        for name, line in lines.items():
            printed[name] = json.loads(CliRunner().invoke(main, [*line.split(), "--json"]).stdout)["result"]
            for suffix in ".csv", ".npz", ".mat":
                CliRunner().invoke(main, [*line.split(), "--out", str(folder / f"{name}{suffix}")])
    return printed


def record(folder):
    rng = np.random.default_rng(0)
    X = rng.standard_normal((40, 8)).round(2)
    y = 2 * X[:, 0] - X[:, 1] + 0.3 * rng.standard_normal(40)
    points = sparsuit.datasets.union_of_subspaces(2, 2, 8, 15, noise=0.01)[0]
    folder.mkdir()
    found = {}
    for name, stored in (structures() | estimators(X, y, points) | results(X, y)).items():
        (folder / f"{name}.pkl").write_bytes(pickle.dumps(stored))
        found[name] = answers(stored, points[::6])
    whole = {"X": points[::6].tolist(), "pickles": found, "outputs": write_outputs(folder, X, y, points)}
    (folder / "answers.json").write_text(json.dumps(whole) + "\n")


if __name__ == "__main__":
    record(Path(sys.argv[1]).resolve())
