import gzip
import sys

import h5py
import numpy as np
import pandas as pd
import pytest
import scipy.io
from numpy.testing import assert_array_equal
from scipy import sparse
from scipy.io import arff
from sklearn.datasets import load_svmlight_file

from sparsuit import io

VALUES = [[1.5, 2, -3], [4, 5.25, 600], [7, 8, 9]]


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


@pytest.mark.parametrize(
    ("name", "cause"),
    [("a.xls", "Excel"), ("a.rds", "R data"), ("a.dta", "Stata"), ("a.pkl", "pickle"), ("a.vcf.gz", "genotype")],
)
def test_a_known_format_that_is_not_read_is_named(tmp_path, name, cause):
    (tmp_path / name).write_text("1,2\n3,4\n")
    with pytest.raises(ValueError, match=f"{cause}.* does not read; "):
        io.read_table(tmp_path / name)


@pytest.mark.parametrize(("name", "module"), [("a.parquet", "pyarrow.parquet"), ("a.h5ad", "anndata")])
def test_an_absent_extra_is_named(tmp_path, monkeypatch, name, module):
    (tmp_path / name).touch()
    monkeypatch.setitem(sys.modules, module, None)
    with pytest.raises(ValueError, match=f"install sparsuit's {name[2:]} extra$"):
        io.read_table(tmp_path / name)


def test_taking_a_column_leaves_mapped_and_sparse_data_so(tmp_path):
    np.save(tmp_path / "a.npy", VALUES)
    with gzip.open(tmp_path / "a.mtx.gz", "wb") as file:
        scipy.io.mmwrite(file, sparse.coo_array(VALUES))
    (target, mapped), (same, thin) = (io.read_table(tmp_path / name).take("1") for name in ("a.npy", "a.mtx.gz"))
    assert (target.tolist(), same.tolist(), mapped.feature_names()) == ([1.5, 4, 7], [1.5, 4, 7], ["1", "2"])
    assert not mapped.values.flags.writeable
    assert_array_equal(thin.values.toarray(), mapped.values)


def save_as_hdf(path, variables):
    """As MATLAB's version 7.3 lays out arrays, cells, structs and text."""

    def put(group, name, value):
        if isinstance(value, dict):
            item, kind = group.create_group(name), "struct"
            for field in value:
                put(item, field, value[field])
        elif isinstance(value, str):
            item, kind = group.create_dataset(name, data=np.array([list(map(ord, value))], "u2").T), "char"
        elif value.dtype == object:
            parts = group.file.require_group("#refs#")
            references = [put(parts, str(len(parts)), each).ref for each in value]
            item, kind = group.create_dataset(name, data=np.array([references], h5py.ref_dtype)), "cell"
        else:
            item, kind = group.create_dataset(name, data=value.T), "double"
        item.attrs["MATLAB_class"] = np.bytes_(kind)
        return item

    with h5py.File(path, "w", userblock_size=512) as file:
        for name, value in variables.items():
            put(file, name, value)


@pytest.mark.parametrize("save", [scipy.io.savemat, save_as_hdf])
def test_cells_and_structs(tmp_path, save):
    path, X, views = tmp_path / "m.mat", np.array(VALUES), np.empty(2, object)
    views[:] = [X, X[:, :2]]
    save(path, {"X": views, "y": X[:, :1]})
    with pytest.raises(ValueError, match=r"several arrays.* X\{1\} \(3 x 3\), X\{2\} \(3 x 2\)"):
        io.read_table(path)
    for name in "X{2}", "X.2":
        assert_array_equal(io.read_matrix(f"{path}:{name}"), X[:, :2])
    save(path, {"data": {"fea": X, "gnd": np.array(["ill", "well", "ill"], object), "about": "a test"}})
    assert_array_equal(io.read_matrix(path), X)
    assert io.read_table(f"{path}:gnd").take("1")[0].tolist() == ["ill", "well", "ill"]


@pytest.fixture
def cube(rng):
    return np.cumsum(rng.random((20, 6, 5)), axis=0)


def test_a_cube_is_cut_as_asked_or_refused(tmp_path, cube, rng):
    np.save(path := tmp_path / "c.npy", cube)
    with pytest.raises(ValueError, match=r"120 pixels in 5 bands \(--rows pixels\), a stack of 20 images"):
        io.read_table(path)
    pixels, first, last = (io.read_table(path, rows=rows) for rows in ("pixels", "first", "last"))
    assert (pixels.map_shape, first.image_shape, last.image_shape) == ((20, 6), (6, 5), (20, 6))
    for found, expected in (pixels.values[7], cube[1, 1]), (first.values[2], cube[2]), (last.values[2], cube[..., 2]):
        assert_array_equal(found, expected.ravel())
    for stack in cube[:, :5], rng.permutation(cube):  # square images; unrelated ones
        np.save(path := tmp_path / f"{stack.size}.npy", stack)
        assert "--rows pixels" in io.read_table(path).notes[0]
        assert len(io.read_matrix(path)) == 20


@pytest.mark.parametrize(("order", "axes"), [("bsq", (2, 0, 1)), ("bil", (0, 2, 1)), ("bip", (0, 1, 2))])
def test_an_envi_cube(tmp_path, cube, order, axes):
    cube.transpose(axes).astype(">f8").tofile(tmp_path / "c.img")
    fields = f"samples = 6\nlines = 20\nbands = 5\ndata type = 5\ninterleave = {order}\nbyte order = 1\n"
    (tmp_path / "c.hdr").write_text(f"ENVI\n{fields}wavelength = {{400, 410, 420, 430, 440}}\n")
    table = io.read_table(tmp_path / "c.hdr")
    assert (table.map_shape, table.column_names[1]) == ((20, 6), "410")
    assert_array_equal(table.values, cube.reshape(-1, 5))


@pytest.mark.parametrize("suffix", ["parquet", "feather"])
def test_arrow_files_keep_their_types(tmp_path, suffix):
    pytest.importorskip("pyarrow")
    frame = pd.DataFrame(
        {
            "a": pd.array([1, None, 3], "Int64"),
            "site": pd.Categorical(list("779")),
            "v": [[1.0, 2], [3.0, 4], [5.0, 6]],
        },
        index=pd.Index(["x", "y", "z"], name="who"),
    )
    getattr(frame, f"to_{suffix}")(tmp_path / f"t.{suffix}")
    table = io.read_table(tmp_path / f"t.{suffix}")
    assert (table.row_names, table.column_names, table.text["site"].tolist()) == (
        list("xyz"),
        ["a", "v_0", "v_1"],
        list("779"),
    )
    assert_array_equal(table.values, [[1, 1, 2], [np.nan, 3, 4], [3, 5, 6]])


@pytest.mark.filterwarnings("ignore")
def test_anndata(tmp_path):
    anndata = pytest.importorskip("anndata")
    cells = pd.DataFrame({"type": pd.Categorical(["T", None, "B"]), "n_counts": [5, 6, 7]}, index=list("xyz"))
    data = anndata.AnnData(
        sparse.csr_matrix(VALUES), cells, pd.DataFrame(index=list("abc")), obsm={"X_pca": np.eye(3, 2)}
    )
    data.write_h5ad(tmp_path / "d.h5ad")
    table = io.read_table(tmp_path / "d.h5ad")
    assert (table.values.toarray().tolist(), table.row_names, table.column_names) == (VALUES, list("xyz"), list("abc"))
    assert [table.take(name)[0].tolist() for name in cells] == [["T", "", "B"], [5, 6, 7]]
    assert_array_equal(io.read_matrix(f"{tmp_path}/d.h5ad:X_pca"), np.eye(3, 2))


@pytest.mark.parametrize(
    "text",
    [
        "#1.2\t\t\t\n2\t2\t\t\nNAME\tDescription\ts1\ts2\nNA\t7157\t1\t2\nMYC\tna\t\t4\n",
        "#1.3\n2\t2\t2\t1\nid\tsize\tsymbol\ts1\ts2\ndose\tna\tna\t5\t10\nNA\t9\tx\t1\t2\nMYC\t8\ty\tNA\t4\n",
        '!Series_title\t"a study"\n\n!Sample_characteristics_ch1\t"dose: 5"\t"sex: F"\n'
        '!Sample_characteristics_ch1\t""\t"dose: 10"\n!series_matrix_table_begin\n"ID_REF"\t"s1"\t"s2"\n'
        '"NA"\t1\t2\n"MYC"\tnull\t4\n!series_matrix_table_end\n',
    ],
)
def test_gct_and_series_matrices(tmp_path, text):
    (tmp_path / "e.txt").write_text(text)
    table = io.read_table(tmp_path / "e.txt")
    assert (table.row_names, table.column_names, table.samples_in_columns) == (["NA", "MYC"], ["s1", "s2"], True)
    assert_array_equal(table.values, [[1, 2], [np.nan, 4]])
    assert "dose" not in text or table.transposed().take("dose")[0].tolist() == [5, 10]
    (tmp_path / "e.txt").write_text(text[: text.rindex("\n", 0, -1)])
    with pytest.raises(ValueError, match=r"declares 2 genes|not whole"):
        io.read_table(tmp_path / "e.txt")


@pytest.mark.parametrize("labels", ["well well ill", "1 1 0"])
def test_cls(tmp_path, labels):
    (tmp_path / "c.cls").write_text(f"3 2 1\n# ill well\n{labels}\n")
    assert io.read_table(tmp_path / "c.cls").take("1")[0].tolist() == ["well", "well", "ill"]


@pytest.mark.parametrize("rows", ["1.5, 'so é', ?\n0,b,2\n", "{0 1.5, 1 'so é', 2 ?}\n{2 2}\n"])
def test_arff(tmp_path, rows):
    header = "% a test\n@relation r\n@attribute 'my a' real\n@attribute kind {b, 'so é'}\n@attribute c numeric\n@data\n"
    (tmp_path / "t.arff").write_text(header + rows, encoding="utf-8")
    table = io.read_table(tmp_path / "t.arff")
    assert (table.column_names, table.take("2")[0].tolist()) == (["my a", "c"], ["so é", "b"])
    assert_array_equal(sparse.csr_array(table.values).toarray(), [[1.5, np.nan], [0, 2]])


def test_a_bad_arff_row_is_located(tmp_path):
    (tmp_path / "t.arff").write_text("@relation r\n@attribute a {x, y}\n@data\nx\n5%\n")
    with pytest.raises(ValueError, match="line 5: bad nominal value"):
        io.read_table(tmp_path / "t.arff")


def test_libsvm(tmp_path):
    (tmp_path / "a9a").write_text("+1 2:0.5 3:1\n-1\n-1 1:4 # a remark\n")
    labels, table = io.read_table(tmp_path / "a9a").take("1")
    assert (labels.tolist(), table.column_names[0]) == ([1, -1, -1], "feature 1")
    assert table.values.toarray().tolist() == [[0, 0.5, 1], [0, 0, 0], [4, 0, 0]]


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


@pytest.mark.parametrize(
    ("name", "options"),
    [
        ("Carseats.csv", {"index_col": 0}),
        ("prostate.csv", {}),
        ("wine.csv", {"header": None}),
        ("ecoli.data", {"header": None, "sep": r"\s+", "index_col": 0}),
        ("Leukemia_hgu95av2.trim.gct", {"skiprows": 2, "sep": "\t", "index_col": 0}),
    ],
)
def test_public_tables_are_as_pandas_reads_them(data_folder, name, options):
    table, frame = io.read_table(data_folder / "raw" / name), pd.read_csv(data_folder / "raw" / name, **options)
    numbers = frame.select_dtypes("number")
    assert_array_equal(table.values, numbers)
    assert table.column_names == (None if "header" in options else list(numbers.columns))
    assert table.row_names == (list(map(str, frame.index)) if "index_col" in options else None)
    words = [each.tolist() for each in (table.text or table.row_annotations).values()]
    assert words == [column.tolist() for _, column in frame.drop(columns=numbers.columns).items()]


def test_other_public_files_are_as_their_libraries_read_them(data_folder):
    raw = data_folder / "raw"
    iris, records = io.read_table(raw / "iris.arff"), arff.loadarff(raw / "iris.arff")[0]
    for name in records.dtype.names:
        assert_array_equal(iris.take(name)[0].astype(records[name].dtype), records[name])
    (labels, heart), (X, y) = io.read_table(raw / "heart_scale").take("label"), load_svmlight_file(raw / "heart_scale")
    assert ((heart.values != X).nnz, labels.tolist()) == (0, y.tolist())
    assert io.read_table(raw / "Leukemia.cls").take("1")[0].tolist() == ["ALL"] * 24 + ["AML"] * 24
    for name in "lund_a.mtx", "matrix.mtx":
        assert (io.read_matrix(raw / name) != scipy.io.mmread(raw / name, spmatrix=False)).nnz == 0
    for name, key in ("ORL_32x32", "fea"), ("colon", "X"), ("SalinasA_gt", "salinasA_gt"):
        assert_array_equal(
            io.read_matrix(raw / f"{name}.mat"), scipy.io.loadmat(raw / f"{name}.mat", spmatrix=False)[key]
        )
    view = scipy.io.loadmat(raw / "3Sources.mat", spmatrix=False)["X"][1, 0]
    assert_array_equal(io.read_matrix(f"{raw}/3Sources.mat:X{{2}}"), view)
    pixels = io.read_table(raw / "SalinasA_corrected.mat", rows="pixels").values
    assert_array_equal(pixels, np.load(data_folder / "salinas_a.npz")["X"])
