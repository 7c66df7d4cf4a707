import csv
import os
import stat

import numpy as np
import pytest
import scipy.io

from sparsuit import io


def test_formulas_stay_text_and_numbers_stay_numbers(tmp_path):
    io.write_table(tmp_path / "o.csv", {"=name": ["=1+1", "plain"], "label": [-1, 2]})
    assert (tmp_path / "o.csv").read_text() == "'=name,label\n'=1+1,-1\nplain,2\n"


@pytest.mark.parametrize("source", ["o.npy", "o.npz:label", "o.mat:label", "o.csv"])
def test_results_read_back(tmp_path, source):
    io.write_table(tmp_path / source.partition(":")[0], {"name": ["a", "b"], "label": [3, 4]})
    assert io.read_matrix(f"{tmp_path}/{source}").tolist() == [[3], [4]]


def test_a_failed_write_leaves_the_old_file(tmp_path):
    (tmp_path / "o.csv").write_text("old")
    with pytest.raises(ValueError, match="shorter"):
        io.write_table(tmp_path / "o.csv", {"a": [1, 2], "b": [1]})
    assert [(path.name, path.read_text()) for path in tmp_path.iterdir()] == [("o.csv", "old")]


@pytest.mark.parametrize("name", ["a\r=1+1", "a\n=1+1", "a;=1+1", 'a",=1+1'])
def test_a_name_stays_one_cell(tmp_path, name):
    io.write_table(tmp_path / "o.csv", {"name": [name]})
    for delimiter in ",;":
        with (tmp_path / "o.csv").open(newline="") as file:
            assert list(csv.reader(file, delimiter=delimiter)) == [["name"], [name]]


@pytest.mark.skipif(os.name != "posix", reason="needs file modes")
def test_a_file_keeps_its_mode_and_a_read_only_one_is_kept(tmp_path):
    (path := tmp_path / "o.csv").touch(0o600)
    io.write_table(path, {"a": [1]})
    assert stat.S_IMODE(path.stat().st_mode) == 0o600
    path.chmod(0o444)
    with pytest.raises(ValueError, match="read-only"):
        io.write_table(path, {"a": [2]})
    assert path.read_text() == "a\n1\n"


def test_every_column_is_written_whatever_its_name(tmp_path):
    columns = {name: [at] for at, name in enumerate(["a b", "a-b", "_c", "1", "file", "allow_pickle"])}
    io.write_table(tmp_path / "o.mat", columns), io.write_table(tmp_path / "o.npz", columns)
    stored = scipy.io.loadmat(tmp_path / "o.mat", spmatrix=False)
    assert [stored[name].item() for name in ("a_b", "a_b_2", "x_c", "x1", "file")] == [0, 1, 2, 3, 4]
    with np.load(tmp_path / "o.npz") as arrays:
        assert {name: arrays[name].tolist() for name in arrays} == columns
