import bz2
import gzip
import lzma

import numpy as np
import openpyxl
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from openpyxl.chart import BarChart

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


@pytest.mark.parametrize(
    ("cells", "values"),
    [
        ("$51,234.50|$7|-$1,200", [51234.5, 7, -1200]),
        ("2 329,67|12,5|1 000", [2329.67, 12.5, 1000]),
        ("2\N{NO-BREAK SPACE}329,67 €|1.234,5|1.000", [2329.67, 1234.5, 1000]),
        ("1'234.5|12,34,567|1.5D+02", [1234.5, 1234567, 150]),
        ("(1.5)|2.5-|\N{FULLWIDTH DIGIT THREE}", [-1.5, -2.5, 3]),
        ("12%|7.5 %|#DIV/0!", [0.12, 0.075, np.nan]),
        ("TRUE|false|.", [1, 0, np.nan]),
        ("1|#WERT!|.a", [1, np.nan, np.nan]),
        ("(1+2j)|3-4i|5", [1 + 2j, 3 - 4j, 5]),
    ],
)
def test_numbers_as_people_write_them(read, cells, values):
    table = read("a\tb\n" + "".join(f"0\t{cell}\n" for cell in cells.split("|")))
    assert_allclose(table.values[:, 1], values)


def test_a_decimal_comma_far_into_a_file_decides_the_points_above_it(read):
    table = read("a\tb\n" + "1.234\t2\n" * 300 + "1.000\t2,5\n")
    assert (table.values[0].tolist(), table.values[-1].tolist()) == ([1234, 2], [1000, 2.5])
    with pytest.raises(ValueError, match="could mark decimals or thousands"):
        read("a;b\n1.234;2\n987;3\n")


@pytest.mark.parametrize(
    ("text", "values"),
    [
        ("y\n1,5\n2,25\n", [1.5, 2.25]),
        ("1,5\n2\n3,5\n", [1.5, 2, 3.5]),
        ("10,38\n8,02\n", [10.38, 8.02]),
        ("y\n1 234\n56\n", [1234, 56]),
    ],
)
def test_one_column_is_not_torn_in_two(read, text, values):
    assert read(text).values.tolist() == [[value] for value in values]
    assert read("kind\ntype 1\ntype 2\ntype 1\n").text["kind"].tolist() == ["type 1", "type 2", "type 1"]


@pytest.mark.parametrize(
    "text",
    [
        CLEAN.replace("c\n", "c\nkg,mg/L,%\n"),
        "Body,,Blood\n" + CLEAN,
        CLEAN.replace("c\n", "c\n-,-,-\n"),
        CLEAN.replace("7,8", "#9.61,1,2\n7,8"),
        CLEAN + "End time:,12:00,\n",
        CLEAN + "\nDilution factor,10,\n",
        "sep=,\n" + CLEAN,
        "Exported:,2024-01-05\nPoints:,3\n\n" + CLEAN,
        "# made by a script, in March, 2024\n# " + CLEAN,
        CLEAN.replace("7,8", "# a remark\n7,8"),
        CLEAN.replace("7,8", "größe,b,c\n7,8"),
        CLEAN + "Total,15.25,606\nSD,3,4\n\nSource: our lab\n",
        "\n,,,\n" + "".join(f",{line}\n" for line in CLEAN.splitlines()),
        "```\n" + CLEAN + "```\n",
    ],
)
def test_what_stands_around_a_table(read, text):
    table = read(text)
    assert (table.values.tolist(), table.column_names, table.text) == (VALUES, ["größe", "b", "c"], {})


@pytest.mark.parametrize("foot", ["Mean,2,3\nSD,1,1\n", "All,10,14\n", "\n,2.5,3.5\n", "Subtotal,3,5\n"])
def test_summaries_below_named_rows(read, foot):
    assert read("who,a,b\nw,1,2\nx,2,3\ny,3,4\nz,4,5\n" + foot).row_names == list("wxyz")


@pytest.mark.parametrize(
    "text",
    ["id,a,b\nx,1,2\ny,3,4\n\nTable 2,,\nid,2020,2021\nx,5,6\n", "a,b,,c\n1,2,,7\n3,4,,\n5,6,,\n7,9,,\n"],
)
def test_two_tables_are_not_joined(read, text):
    with pytest.raises(ValueError, match="second table"):
        read(text)


@pytest.mark.parametrize("above", ["Scans,32\nResolution,4\n\n", "# Created by\n# rows: 3\n"])
def test_settings_are_no_header(read, above):
    table = read(above + "1.5,2\n4,5.25\n7,8\n".replace(",", "," if "," in above else " "))
    assert (table.column_names, len(table.values)) == (None, 3)


def test_spaces_inside_aligned_headings(read):
    assert read("weight (kg)   height (cm)\n  61.5   170\n  80   182\n").column_names == ["weight (kg)", "height (cm)"]


def test_a_total_with_no_label_and_a_level_named_average(read):
    assert read("a,b\n1.5,2\n2,3\n4,4\n7.5,9\n").values.tolist() == [[1.5, 2], [2, 3], [4, 4]]
    assert len(read("quality,a\ngood,1\naverage,2\ngood,3\ngood,4\naverage,5\n").values) == 5
    assert read("gene,a\nMYC,1\nTP53,2\nMAX,3\n").row_names == ["MYC", "TP53", "MAX"]


def spectra(rng, top, *, scale=1, side=lambda at: []):
    rows = [top, *([*side(at), *(scale * rng.random(8)).round(3)] for at in range(20))]
    return "".join(",".join(map(str, row)) + "\n" for row in rows)


@pytest.mark.parametrize("corner", [None, "", "who", "octane"])
def test_a_header_of_wavelengths(read, rng, corner):
    wavelengths = [str(400.5 + 2 * at) for at in range(8)]
    side = {None: lambda at: [], "octane": lambda at: [80 + at % 3]}.get(corner, lambda at: [f"s{at}"])
    table = read(spectra(rng, [corner] * (corner is not None) + wavelengths, side=side))
    assert (table.column_names[-8:], len(table.values)) == (wavelengths, 20)


def test_a_first_row_that_could_be_either(read, rng):
    text = spectra(rng, range(400, 416, 2), scale=1000)
    with pytest.raises(ValueError, match=r"line 1 \(400, 402, 404, \.\.\.\) could be .* --header or --no-header"):
        read(text)
    assert [len(read(text, header=header).values) for header in (True, False)] == [20, 21]
    with pytest.raises(ValueError, match="--header or --no-header"):
        read("oops,0.5,0.1\n0.2,0.3,0.4\n0.6,0.1,0.3\n")


def test_columns_are_counted_as_in_the_file(read):
    table = read("who,kind,a,,b,label\nx,u,1,,2,lo\ny,u,3,,4,hi\n")
    assert [table.take(column)[0].tolist() for column in ("1", "3", "5", "-1")] == [
        ["x", "y"],
        [1, 3],
        [2, 4],
        ["lo", "hi"],
    ]
    rest = table.without("A").without("2")
    assert (rest.take("-2")[0].tolist(), rest.describe("5")) == ([2, 4], "column 5 ('b')")
    assert read("u,1,2\nu,3,4\nv,5,6\nu,7,9\n", header=False).without("2").feature_names() == ["column 3"]
    with pytest.raises(ValueError, match="columns 1 and 3 are both named 'a'"):
        read("a,b,a\n1,2,3\n").take("a")


@pytest.mark.parametrize("heading", ["GeneID", "Entrez", "patient_id", "Mouse no."])
def test_ids_are_never_features(read, heading):
    table = read(f"{heading},a,b\n7157,1,2\n4193,3,4\n472,5,6\n", transpose=True)
    assert (table.column_names, table.values.shape) == (["7157", "4193", "472"], (2, 3))
    assert list(read("a,sample_id\n0.5,1001\n1.5,1002\n").text) == ["sample_id"]
    assert read("gene,b\n0,1\n1,2\n0,3\n1,4\n").column_names == ["gene", "b"]


def test_data_that_only_looks_like_names_or_settings(read):
    assert read("BID,LIPID,y\n120,45,1\n98,61,0\n77,52,1\n").column_names == ["BID", "LIPID", "y"]
    assert read("NO,O3\n12,5\n48,9\n7,40\n").column_names == ["NO", "O3"]
    assert len(read("no,1.5,2\nyes,0.5,3\nno,2.5,1\nyes,1.0,4\n").values) == 4
    assert len(read("NA,1.5\nNA,0.5\n1,2.5\n3,1.0\n2,0.1\n").values) == 5


@pytest.mark.parametrize("index", [False, True])
def test_a_table_that_is_mostly_gaps_loses_no_value(read, rng, index):
    frame = pd.DataFrame(rng.random((60, 10)).round(3)).add_prefix("x").rename(index="s{}".format)
    frame = frame.mask(rng.random(frame.shape) < 0.85)
    assert_array_equal(read(frame.to_csv(index=index)).values, frame if index else frame.dropna(how="all"))


def test_a_ramp_or_an_empty_column_in_a_saved_matrix(tmp_path):
    matrix = np.abs(np.subtract.outer(np.arange(16.0), np.arange(16)))
    matrix[:, 5] = np.nan
    for saved in matrix, np.nan_to_num(matrix, nan=5):
        np.savetxt(tmp_path / "m.txt", saved)
        assert_array_equal(io.read_matrix(tmp_path / "m.txt"), saved)


def test_a_turned_table_keeps_repeated_names_and_rows_of_words(read):
    table = read("gene,s1,s2\nstatus,ill,well\nMYC,1,2\nMYC,3,4\nMYC,5,6\n", transpose=True)
    assert (table.column_names, table.take("status")[0].tolist()) == (["MYC"] * 3, ["ill", "well"])
    spectra = "nm,s1,s2,s3\n400,0.1,0.5,0.2\n402,0.3,0.2,0.9\n404,0.2,0.6,0.1\n406,0.5,0.1,0.3\n"
    assert read(spectra, transpose=True).column_names == ["400", "402", "404", "406"]


def test_a_column_of_numbers_and_words(read):
    text = "chromosome,a\n1,0.5\n1,0.7\n2,0.1\nX,0.2\n"
    with pytest.raises(ValueError, match=r"line 5, column 1 \(chromosome\): 'X' is not a number"):
        read(text)
    assert read(text, as_text=["Chromosome"]).take("1")[0].tolist() == ["1", "1", "2", "X"]
    assert read("a,treatment\n1,None\n2,drug\n3,None\n").text["treatment"].tolist() == ["None", "drug", "None"]


def test_too_many_columns_of_text(read):
    with pytest.raises(ValueError, match="20,000 columns of text, and the limit is 10,000"):
        read(("1" + ",AG" * 20_000 + "\n") * 3)


def test_a_stray_quotation_mark_loses_no_row(read):
    with pytest.raises(ValueError, match="line 3, column 1: a quotation mark"):
        read('size,a\nsmall,1\n",2\n",3\nlarge,4\nhuge,5\n')


@pytest.mark.parametrize("suffix", [".gz", ".bz2", ".xz"])
def test_compressed_text(tmp_path, suffix):
    with {".gz": gzip, ".bz2": bz2, ".xz": lzma}[suffix].open(
        tmp_path / f"t.csv{suffix}", "wt", encoding="cp1252"
    ) as file:
        file.write(CLEAN)
    assert io.read_table(tmp_path / f"t.csv{suffix}").column_names == ["größe", "b", "c"]


@pytest.mark.parametrize("before", ["nothing", "chart", "hidden", "empty", "notes"])
def test_the_table_in_a_workbook_is_found(tmp_path, before):
    book = openpyxl.Workbook()
    first, sheet = book.active, book.create_sheet("data")
    for r, row in enumerate([["a", "b", "c"], *VALUES], 2):
        for c, cell in enumerate(row, 2):
            sheet.cell(r, c, cell)
    for row in {"hidden": [["x", "y"], [1, 2], [3, 4]], "notes": [["About"], ["Made in", 2024]]}.get(before, []):
        first.append(row)
    first.sheet_state = "hidden" if before == "hidden" else "visible"
    book.active = sheet
    if before in ("nothing", "chart"):
        book.remove(first)
    if before == "chart":
        book.create_chartsheet("chart", 0).add_chart(BarChart())
    book.save(tmp_path / "b.xlsx")
    table = io.read_table(tmp_path / "b.xlsx")
    assert (table.values.tolist(), table.column_names, table.row_names) == (VALUES, ["a", "b", "c"], None)


def test_typed_and_stored_numbers_and_formulas_in_a_workbook(tmp_path):
    book = openpyxl.Workbook()
    for row in ["a", "b"], [1.234, 1], ["2,5", 2]:
        book.active.append(row)
    book.save(tmp_path / "b.xlsx")
    assert io.read_matrix(tmp_path / "b.xlsx").tolist() == [[1.234, 1], [2.5, 2]]
    book.active["B3"] = "=B2+1"
    book.save(tmp_path / "b.xlsx")
    with pytest.raises(ValueError, match=r"line 3, column 2: the formula '=B2\+1' has no stored value"):
        io.read_matrix(tmp_path / "b.xlsx")
