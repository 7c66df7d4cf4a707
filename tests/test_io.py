import h5py
import numpy as np
import openpyxl
import pytest
import scipy.io
from numpy.testing import assert_allclose, assert_array_equal
from PIL import Image
from scipy import sparse

from sparsuit import io

CLEAN = "größe,b,c\n1.5,2,-3\n4,5.25,6e2\n7,8,9\n"
VALUES = [[1.5, 2, -3], [4, 5.25, 600], [7, 8, 9]]


@pytest.fixture
def read(tmp_path):
    def read_text(text, encoding="utf-8", **options):
        (tmp_path / "t.csv").write_bytes(text.encode(encoding))
        return io.read_table(tmp_path / "t.csv", **options)

    return read_text


@pytest.mark.parametrize(
    ("text", "encoding"),
    [
        (CLEAN.replace(",", ";").replace(".", ","), "utf-8"),
        (CLEAN.replace(",", "\t"), "utf-16"),
        (CLEAN.replace(",", "   "), "utf-8"),
        (CLEAN.replace(",", " , "), "utf-8"),
        (CLEAN, "utf-8-sig"),
        (CLEAN.replace("\n", "\r\n"), "cp1252"),
        (CLEAN.replace("\n", "\r"), "utf-8"),
        (CLEAN.replace("\n", "\n\n"), "utf-8"),
        (CLEAN.replace("\n", "\n,,\n"), "utf-8"),
        (CLEAN.replace("\n", ",\n"), "utf-8"),
        (CLEAN.replace("1.5", '"1,5"').replace("5.25", '"5,25"'), "utf-8"),
        (CLEAN.replace("-", "\N{MINUS SIGN}"), "utf-8"),
        ("Results, March 2024\n\n" + CLEAN, "utf-8"),
        ("Results,,\n" + CLEAN, "utf-8"),
    ],
)
def test_tables_as_people_save_them(read, text, encoding):
    table = read(text, encoding)
    assert (table.values.tolist(), table.column_names, table.row_names) == (VALUES, ["größe", "b", "c"], None)


def test_an_accent_far_into_a_large_file(read):
    names = read("name,a\n" + "".join(f"sample {at},1\n" for at in range(100_000)) + "Müller,2\n", "cp1252").row_names
    assert names[-1] == "Müller"


def test_a_heading_broken_over_lines_costs_no_row(read):
    assert read(CLEAN.replace("b,", '"weight\n(kg)",')).values.tolist() == VALUES


def test_no_header_and_a_header_of_numbers(read):
    assert read(CLEAN.partition("\n")[2]).values.tolist() == VALUES
    assert read(CLEAN.replace("größe,b,c", "0,1,2")).values.tolist() == VALUES
    assert read(CLEAN.replace("größe,b,c", "400,410,420"), header=True).values.tolist() == VALUES


@pytest.mark.parametrize(
    ("header", "names"),
    [
        ("who,a,b", ["x", "NA", "z"]),
        ('"a","b"', ["1", "2", "3"]),
        (",a,b", ["0", "1", "2"]),
        ("id,a,b", ["007", "8", "9"]),
    ],
)
def test_names_are_never_features(read, header, names):
    table = read(header + "\n" + "".join(f"{name},{at},0.5\n" for at, name in enumerate(names)))
    assert (table.row_names, table.column_names, table.values[:, 0].tolist()) == (names, ["a", "b"], [0, 1, 2])


def test_a_row_of_totals_is_left_out_and_named(read):
    table = read("who,a\nx,1\ny,2\nTotal,3\n")
    assert (table.values.tolist(), table.notes[0]) == ([[1], [2]], "left out the last row, 'Total'")


def test_missing_cells_and_text_columns(read):
    table = read("a,kind,b\n1,x,\nNA,y,4\n5,x,?\n7,y,8\n")
    assert_array_equal(table.values, [[1, np.nan], [np.nan, 4], [5, np.nan], [7, 8]])
    assert table.text["kind"].tolist() == list("xyxy")


@pytest.mark.parametrize("padding", [0, 200])
@pytest.mark.parametrize(
    ("row", "place"),
    [("1,2", "column 3"), ("1,2,3,4", "column 4"), ("1,oops,3", r"column 2 \(b\): 'oops'"), ("oops,2,3", "column 1")],
)
def test_a_bad_row_is_located(read, padding, row, place):
    with pytest.raises(ValueError, match=rf"t\.csv, line {5 + padding}, {place}"):
        read(CLEAN + "1,2,3\n" * padding + row + "\n4,5,6\n7,8,9\n")


def test_commas_that_could_mean_two_things(read):
    assert read("a\tb\n1,234.5\t2\n3\t4\n").values[0, 0] == 1234.5
    with pytest.raises(ValueError, match="could mark decimals or thousands"):
        read("a\tb\n1,234\t2\n3\t4\n")


def test_a_workbook(tmp_path):
    book = openpyxl.Workbook()
    sheet = book.create_sheet("data")
    for row in [["Title"], [], ["a", "b", "c"], *VALUES]:
        sheet.append(row)
    book.save(tmp_path / "b.xlsx")
    assert io.read_matrix(f"{tmp_path}/b.xlsx:data").tolist() == VALUES


def test_array_files(tmp_path):
    np.save(tmp_path / "a.npy", VALUES)
    np.savez(tmp_path / "two.npz", first=VALUES, second=np.eye(2), labels=[1, 2, 3])
    sparse.save_npz(tmp_path / "s.npz", sparse.csr_array(VALUES))
    scipy.io.savemat(tmp_path / "m.mat", {"X": sparse.csc_array(VALUES), "y": [1, 2, 3], "note": "text"})
    with h5py.File(tmp_path / "h.mat", "w", userblock_size=512) as file:
        file.create_dataset("X", data=np.transpose(VALUES)).attrs["MATLAB_class"] = np.bytes_("double")
    for name in ("a.npy", "two.npz:first", "s.npz", "m.mat", "h.mat"):
        assert_array_equal(sparse.csr_array(io.read_matrix(f"{tmp_path}/{name}", transpose=True)).toarray().T, VALUES)
    assert not io.read_matrix(tmp_path / "a.npy").flags.owndata
    with pytest.raises(ValueError, match=r"first \(3 x 3\), second \(2 x 2\)"):
        io.read_matrix(tmp_path / "two.npz")


@pytest.mark.parametrize("name", ["p.npy", "p.npz"])
def test_nothing_is_unpickled(tmp_path, name):
    (np.save if name == "p.npy" else np.savez)(tmp_path / name, np.array([[{}, {}]] * 2))
    with pytest.raises(ValueError, match=name):
        io.read_matrix(tmp_path / name)


@pytest.mark.parametrize(
    "size", ["coordinate real general\n9000000000 9000000000 1\n1 1 1", "array real general\n9000000 9000000\n1"]
)
def test_a_small_file_that_declares_a_huge_matrix(tmp_path, size):
    (tmp_path / "huge.mtx").write_text(f"%%MatrixMarket matrix {size}\n")
    with pytest.raises(ValueError, match="the limit is half the memory"):
        io.read_matrix(tmp_path / "huge.mtx")


@pytest.mark.parametrize("suffix", [".csv", ".xlsx", ".npy", ".npz", ".mat", ".mtx"])
@pytest.mark.parametrize("content", [b"", bytes(range(256))])
def test_broken_files_are_named(tmp_path, suffix, content):
    (tmp_path / f"broken{suffix}").write_bytes(content)
    with pytest.raises(ValueError, match=f"broken{suffix}"):
        io.read_matrix(tmp_path / f"broken{suffix}")


def test_a_folder_of_mixed_images(tmp_path):
    Image.new("L", (6, 4), 100).save(tmp_path / "a.png")
    Image.fromarray(np.full((4, 6), 100 * 257, np.uint16)).save(tmp_path / "b.png")
    Image.new("RGB", (12, 12), (100, 100, 100)).save(tmp_path / "c.JPG")
    (tmp_path / "Thumbs.db").write_bytes(b"\0")
    table = io.read_table(tmp_path)
    assert_allclose(table.values, np.full((3, 24), 100), atol=1)
    assert table.notes == ["skipped 1 file(s) that are not images", "resized 1 image(s) to 6 x 4"]


@pytest.mark.parametrize(
    ("kind", "text"),
    [
        ("groups", "x\nx\ny\n"),
        ("groups", "gene,set\na,x\nb,x\nc,y\n"),
        ("groups", "x\ta\nx\tb\ny\tc\n"),
        ("groups", "0 x\n1 x\n2 y\n"),
        ("graph", "from,to\nb,a\n"),
        ("graph", "0 1\n"),
        ("tree", "parent\n-1\n0\n-1\n"),
    ],
)
def test_structure_files(tmp_path, kind, text):
    (tmp_path / "s.txt").write_text(text)
    structure = io.read_structure(f"{kind}:{tmp_path}/s.txt", 3, list("abc")).bind(3, list("abc"))
    links = (structure.blocks().T @ structure.blocks()).toarray()
    assert (links > 0).tolist() == [[True, True, False], [True, True, False], [False, False, True]]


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


def test_public_files(data_folder):
    raw = data_folder / "raw"
    shapes = {
        "ORL_32x32.mat": (400, 1024),
        "colon.mat": (62, 2000),
        "prostate.csv": (97, 9),
        "wine.csv": (178, 14),
        "matrix.mtx": (240, 80),
        "testfile15.mat:x_1_10": (1, 10),
    }
    assert {name: io.read_matrix(f"{raw}/{name}").shape for name in shapes} == shapes
    assert_array_equal(io.read_matrix(f"{raw}/cars1_truth.mat:x"), np.load(data_folder / "hopkins155.npz")["cars1/X"])
    stiffness = io.read_matrix(raw / "lund_a.mtx")
    assert ((stiffness != stiffness.T).nnz, stiffness.nnz) == (0, 2449)
    assert len(io.read_gmt(raw / "h.all.v7.0.symbols.gmt")["HALLMARK_P53_PATHWAY"]) == 200


def test_a_graph_file_of_one_column_is_not_taken_for_groups(tmp_path):
    (tmp_path / "edges.txt").write_text("a\nb\nc\n")
    with pytest.raises(ValueError, match="two features on each line"):
        io.read_structure(f"graph:{tmp_path / 'edges.txt'}", 3, ["a", "b", "c"])
