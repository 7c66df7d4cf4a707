import json
import subprocess
import sys
from io import StringIO
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
import scipy.io
from numpy.testing import assert_allclose, assert_array_equal
from PIL import Image

from sparsuit import datasets
from sparsuit.cli import main
from sparsuit.metrics import clustering_accuracy
from tests.commands import run

pytestmark = pytest.mark.usefixtures("in_empty_folder")


def printed(line):
    return pd.read_csv(StringIO(run(line).stdout))


def is_picture(path):
    with Image.open(path) as image:
        return np.asarray(image).std() > 10


@pytest.fixture
def points():
    X, y = datasets.union_of_subspaces(3, 3, 12, 40, noise=0.02)
    frame = (
        pd.DataFrame(X, index=[f"s{at}" for at in range(120)])
        .add_prefix("f")
        .assign(kind=np.array(list("abc"))[y], site="here")
    )
    frame.to_csv("points.csv")
    return frame


def test_cluster_a_table(points):
    found = printed("cluster points.csv --scores --plot p.png")
    assert found.columns.tolist() == ["name", "label", "confidence", "outlier_score"]
    assert (found["name"].tolist(), clustering_accuracy(points["kind"], found["label"])) == (points.index.tolist(), 1)
    assert is_picture("p.png")
    facts = json.loads(run("cluster points.csv --labels kind --json").stdout)
    assert (facts["accuracy"], facts["n_clusters"], facts["left_out"]) == (1, 3, ["site"])


def test_new_points_and_known_labels_are_matched_by_name(points):
    points.iloc[:9, ::-1].to_csv("new.csv")
    points["kind"].iloc[::-1].to_csv("known.csv")
    assert (
        printed("cluster points.csv --predict new.csv --scores")["label"].tolist()
        == printed("cluster points.csv")["label"][:9].tolist()
    )
    assert "100.0%" in run("cluster points.csv --labels known.csv").stderr


def test_cluster_a_folder(rng):
    for person, basis in enumerate(rng.random((2, 3, 10, 10)) ** 3):
        Path(f"faces/p{person}").mkdir(parents=True)
        for shot in range(20):
            Image.fromarray((80 * np.tensordot(rng.random(3), basis, 1)).astype(np.uint8)).save(
                f"faces/p{person}/{shot}.png"
            )
    assert "100.0%" in run("cluster faces --labels folder --out faces/labels.csv --plot m.png").stderr
    assert is_picture("m.png")


@pytest.mark.parametrize("form", ["line", "grid:16x32", "wavelet:16x32"])
def test_recover(form):
    x, A = datasets.strongly_sparse_line(n_nonzero=20), datasets.gaussian_matrix(150, 512)
    scipy.io.savemat("d.mat", {"A": A, "y": A @ x})
    assert_allclose(printed(f"recover d.mat:A d.mat:y --structure {form} --plot x.png")["coef"], x, atol=1e-2)
    assert is_picture("x.png")


def test_recover_a_positive_signal_with_known_noise(rng):
    A = np.exp(-0.5 * ((np.arange(60)[:, None] - np.arange(60)) / 6) ** 2)
    np.savez("d.npz", A=A, y=A[:, 30] + 0.1 * rng.standard_normal(60))
    found = printed("recover d.npz:A d.npz:y --positive --noise 0.1")
    assert list(found) == ["name", "coef", "probability", "std", "credible_set"]
    assert found["coef"].min() >= 0
    assert found["credible_set"][30] == found["credible_set"].max() == 1
    assert "noise 0.1." in run("recover d.npz:A d.npz:y --noise 0.1").stderr


def test_select_pathways(rng):
    frame = pd.DataFrame(rng.standard_normal((150, 8)), columns=["=1+1", *"bcdefg", "age"])
    frame.assign(status=np.where(frame["=1+1"] + frame["b"] > 0, "ill", "well")).to_csv("t.csv", index=False)
    Path("s.gmt").write_text("first\t\t=1+1\tb\tabsent\nsecond\turl\tc\td\n")
    found = printed("select t.csv --target status --groups s.gmt --keep age --plot p.png")
    assert found[["feature", "chosen_as"]].to_numpy().tolist() == [["'=1+1", "first"], ["b", "first"], ["age", "kept"]]
    assert "1 name(s) in s.gmt" in run("select t.csv --target status --groups s.gmt --cv 3").stderr
    assert is_picture("p.png")


@pytest.fixture
def genes(rng):
    frame = pd.DataFrame(rng.standard_normal((60, 4)).round(3), columns=["TP53", "MDM2", "ATM", "MYC"])
    return frame.rename(index="mouse {}".format), (frame["MDM2"] + 0.1 * rng.standard_normal(60)).to_numpy()


def chosen(line):
    return printed(line)["feature"].tolist()


def test_the_target_is_counted_and_named_as_in_the_file(genes):
    frame = genes[0].assign(label=np.where(genes[1] > 0, "high", "low"))
    frame.iloc[3, -1] = frame.iloc[3, -1].upper()
    frame.to_csv("t.tsv", sep="\t")
    for target in "-1", "6", "LABEL":
        assert chosen(f"select t.tsv --target {target}") == ["MDM2"]
        assert "Target: column 6 ('label').\nTook " in run(f"select t.tsv --target {target}").stderr
    frame.to_csv("bare.csv", header=False)
    assert chosen("select bare.csv --target -1 --keep 5 --drop 2") == ["column 3", "column 5"]
    frame.iloc[4, 1] = np.nan
    frame.to_csv("gap.csv", header=False, index=False, na_rep="?")
    assert "1 empty cell(s) count as" in run("select gap.csv --target 1").stderr
    assert "no value in data row 5, the target, column 2;" in run("select gap.csv --target 2", 1).stderr


def test_an_amount_of_money_is_a_number_and_other_text_a_quick_error(genes):
    genes[0].assign(pay=[f"${5e4 + 1e4 * y:,.0f}" for y in genes[1]], note=[f"{y} kg" for y in genes[1]]).to_csv(
        "t.csv"
    )
    found = printed("select t.csv --target pay")
    assert (found["feature"].tolist(), round(found["coef"][0], -3)) == (["MDM2"], 1e4)
    assert "60 different values in 60 rows" in run("select t.csv --target note", 1).stderr


@pytest.fixture
def patients(rng):
    frame = pd.DataFrame(
        {"dose": rng.standard_normal(300).round(3), "site": rng.choice(["east", "west", "north"], 300)}
    )
    frame = frame.assign(ward=np.arange(300) % 3, age=rng.integers(20, 80, 300))
    return frame, (frame["dose"] + (frame["site"] == "west") + (frame["ward"] == 1)).to_numpy()


def test_select_takes_factors_and_predicts_for_a_second_table(patients, rng):
    frame, scores = patients
    frame.assign(y=scores + 0.2 * rng.standard_normal(300)).to_csv("t.csv", index=False)
    result = run("select t.csv --target y --factor ward --fdr 0.1 --json --plot p.png")
    facts = json.loads(result.stdout)
    assert facts["result"]["feature"] == ["dose", "site", "site", "ward", "ward"]
    assert (facts["held_out"]["R^2"] > 0.9, is_picture("p.png")) == (True, True)
    frame[["age", "ward", "site", "dose"]].assign(site=frame["site"].str.upper())[:5].to_csv("new.csv", index=False)
    found = printed("select t.csv --target y --factor ward --predict new.csv --no-score")
    assert np.abs(found["prediction"] - scores[:5]).max() < 0.1
    frame.drop(columns="site").to_csv("new.csv", index=False)
    assert "no column named 'site'" in run("select t.csv --target y --predict new.csv", 1).stderr


def test_select_suggests_survival_and_fits_it(patients, rng):
    frame, scores = patients
    times, ends = rng.exponential(np.exp(-scores)), rng.exponential(1, 300)
    frame.assign(time=np.minimum(times, ends), status=np.where(times < ends, "Dead", "Alive")).to_csv(
        "t.csv", index=False
    )
    assert "add --event status" in run("select t.csv --target time --no-score").stderr
    assert "holds alive, dead; say which" in run("select t.csv --target time --event status", 1).stderr
    facts = json.loads(run("select t.csv --target time --event status=dead --strata ward --json").stdout)
    assert (set(facts["result"]["feature"]), facts["held_out"]["concordance"] > 0.7) == ({"dose", "site"}, True)


def test_select_counts_and_classes(patients, rng):
    frame, scores = patients
    frame.assign(visits=rng.poisson(frame["age"] * np.exp(frame["dose"]) / 10)).to_csv("t.csv", index=False)
    found = printed("select t.csv --target visits --exposure age --no-background")
    assert (found["feature"].tolist(), round(found["coef"][0], 1)) == (["dose"], 1)
    frame.assign(grade=np.array(["low", "mid", "top"])[np.digitize(scores, [0, 1.5])]).to_csv("t.csv", index=False)
    found = printed("select t.csv --target grade --factor ward --predict t.csv")
    assert list(found) == ["name", "prediction", "probability_low", "probability_mid", "probability_top"]
    assert (found["prediction"] == pd.read_csv("t.csv")["grade"]).mean() > 0.9


def test_row_numbers_that_predict_the_target_must_be_settled(genes):
    frame = genes[0].set_axis(range(1, 61)).assign(y=np.arange(60) // 30)
    frame.rename_axis("Cage").to_csv("t.csv"), frame.rename_axis("day").to_csv("days.csv")
    assert "only counts the rows; --drop it if" in run("select t.csv --target y", 1).stderr
    assert [chosen(f"select t.csv --target y --{option} Cage") for option in ("drop", "keep")] == [[], ["Cage"]]
    assert chosen("select days.csv --target y") == ["day"]
    assert "Left out column 1 ('Cage'), which only numbers" in run("cluster t.csv --clusters 2").stderr


@pytest.mark.parametrize(("labels", "count"), [("AA Aa AA Aa aa", 3), ("AaBb aabb", 2), ("Y y N n", 2), ("a A b", 3)])
def test_case_tells_only_codes_apart(genes, labels, count):
    genes[0].assign(kind=np.resize(labels.split(), 60)).to_csv("t.csv")
    assert len(json.loads(run("select t.csv --target kind --json").stdout)["classes"]) == count


@pytest.mark.parametrize("signal", ["0,6,\n", ",6,0\n", "a,b,c\n,6,0\n"])
def test_one_signal_with_a_gap(signal):
    pd.DataFrame(np.eye(3)).to_csv("atoms.csv", index=False)
    Path("y.csv").write_text(signal)
    assert printed("code atoms.csv y.csv --atoms 1").to_numpy().tolist() == [[0, 1, 6]]


def test_genes_in_rows_under_repeated_ids(genes):
    genes[0].set_axis(pd.Index([7157, 4193, 4193, 472], name="GeneID"), axis=1).T.to_csv("t.tsv", sep="\t")
    pd.DataFrame({"site": "x", "y": genes[1]}, genes[0].index).iloc[::-1].reset_index().to_csv("sheet.csv")
    Path("s.gmt").write_text("p53\tna\t4193\nother\tna\t472\t7157\n")
    found = printed("select t.tsv --transpose --target sheet.csv:y --groups s.gmt")
    assert (found["feature"].tolist(), found["coef"].round().abs().tolist()) == ([4193], [1])


@pytest.mark.parametrize("option", ["", "--transpose"])
def test_gct_with_cls(genes, option):
    Path("t.gct").write_text("#1.2\n4\t60\n" + genes[0].T.set_index([["na"] * 4], append=True).to_csv(sep="\t"))
    Path("t.cls").write_text("60 2 1\n# low high\n" + " ".join(str(int(y > 0)) for y in genes[1]))
    assert chosen(f"select t.gct --target t.cls {option}") == ["MDM2"]


@pytest.mark.parametrize("index", [None, range(1, 61)])
def test_a_target_that_pandas_or_r_numbered(genes, index):
    genes[0].to_csv("t.csv")
    pd.Series(genes[1], index).to_csv("y.csv", index=index is not None)
    assert chosen("select t.csv --target y.csv") == ["MDM2"]


@pytest.mark.parametrize("first_id", [1, 1001])
@pytest.mark.parametrize(
    ("heading", "target"), [("sample", "s.csv:y"), ("Kennung", "s.xlsx:y"), ("eid", "s.xlsx:pheno:y")]
)
def test_a_sample_sheet_is_matched_by_its_numeric_ids(genes, rng, first_id, heading, target):
    frame = genes[0].set_axis(pd.Index(range(first_id, first_id + 60), name=heading))
    frame.to_csv("t.csv")
    sheet = pd.DataFrame({"y": genes[1], "batch": "a", heading: frame.index}).iloc[rng.permutation(60)]
    sheet.reset_index(drop=True).to_csv("s.csv"), sheet.to_excel("s.xlsx", sheet_name="pheno", index=False)
    result = run(f"select t.csv --target {target}")
    assert "matched by name.\nChose 1 of 4 " in result.stderr
    assert f"{heading!r}" in result.stderr
    assert "MDM2" in result.stdout


def test_a_column_of_a_turned_file_can_be_dropped(genes):
    genes[0].T.assign(Length=[900, 1500, 300, 70]).to_csv("t.csv")
    np.save("y.npy", genes[1])
    assert chosen("select t.csv --transpose --target y.npy --drop Length") == ["MDM2"]


def test_new_points_as_a_vector_or_as_a_shorter_libsvm_file():
    Path("old").write_text("".join(f"1 {1 + at % 2}:{at + 1}.5 {3 + at % 2}:{at + 1}.5\n" for at in range(20)))
    Path("new").write_text("1 1:2.5 3:2.5\n")
    np.save("new.npy", [2.5, 0, 2.5, 0])
    first = printed("cluster old --clusters 2")["label"][0]
    for name in "new", "new.npy":
        assert printed(f"cluster old --clusters 2 --predict {name}")["label"].tolist() == [first]


@pytest.mark.parametrize("axes", [(0, 1, 2), (2, 0, 1)])
def test_a_cube_is_read_as_pixels_with_its_map(axes):
    X, y = datasets.union_of_subspaces(3, 2, 9, 40)
    order = np.argsort(y, kind="stable")
    scipy.io.savemat("cube.mat", {"cube": X[order].reshape(12, 10, 9).transpose(axes)})
    scipy.io.savemat("map.mat", {"map": y[order].reshape(12, 10) + 1})
    result = run("cluster cube.mat --labels map.mat --plot p.png")
    assert "cube as pixels" in result.stderr
    assert "100.0%" in result.stderr
    assert is_picture("p.png")


def test_signals_and_measurements_are_matched_by_name(rng):
    Path("atoms.csv").write_text("name,a,b,c\nup,0,2,0\nfar,0,0,1\n")
    Path("signals.csv").write_text("b,c,a\n6,0,0\n")
    assert printed("code atoms.csv signals.csv --atoms 1")[["atom", "coef"]].to_numpy().tolist() == [["up", 3]]
    A = pd.DataFrame(rng.standard_normal((20, 6))).add_prefix("x").rename(index="sensor {}".format)
    A.to_csv("A.csv"), (2 * A["x3"]).iloc[::-1].to_csv("y.csv")
    assert_allclose(printed("recover A.csv y.csv")["coef"], [0, 0, 0, 2, 0, 0], atol=1e-6)


def test_dollars_in_a_name_are_drawn_as_text(genes):
    genes[0].rename(columns={"MDM2": "$a_^b$"}).assign(y=genes[1]).to_csv("t.csv")
    run("select t.csv --target y --plot p.png")
    assert is_picture("p.png")


def test_code_with_a_missing_value():
    Path("atoms.csv").write_text("name,a,b,c\nup,0,2,0\nflat,1,1,1\n")
    Path("signals.csv").write_text("a,b,c\n0,6,0\n2,,2\n")
    assert printed("code atoms.csv signals.csv --atoms 1 --plot c.png").round(9).to_numpy().tolist() == [
        [0, "up", 3],
        [1, "flat", 2],
    ]
    run("code atoms.csv signals.csv --atoms 1 --out codes.npy")
    assert_allclose(np.load("codes.npy"), [[3, 0], [0, 2]])


@pytest.mark.parametrize(("dtype", "colours"), [(np.uint8, ()), (np.uint16, ()), (np.uint8, (4,))])
def test_denoise_keeps_depth_and_opacity(rng, dtype, colours):
    level = np.iinfo(dtype).max // 2
    noisy = (level * (1 + 0.1 * rng.standard_normal((40, 50, *colours)))).astype(dtype)
    Image.fromarray(noisy).save("n.png")
    run("denoise n.png --plot d.png")
    with Image.open("n-denoised.png") as image:
        clean = np.atleast_3d(image)
    assert clean.dtype == dtype
    assert np.abs(clean[..., 0] / level - 1).mean() < 0.03
    assert_array_equal(clean[..., 3:], np.atleast_3d(noisy)[..., 3:])
    assert "exists already" in run("denoise n.png", 1).stderr


def test_inpaint():
    ramp, hole = np.add.outer(np.arange(40), np.arange(40)).astype(np.uint8), np.zeros((40, 40), bool)
    hole[10:14, 5:30] = True
    Image.fromarray(np.where(hole, 255, ramp)).save("i.png")
    Image.fromarray(hole).save("m.png")
    run("inpaint i.png --mask m.png --out o.npy")
    assert_allclose(np.load("o.npy"), ramp, atol=3)


@pytest.mark.parametrize(
    ("line", "cause"),
    [
        ("cluster absent.csv", "does not exist"),
        ("cluster points.csv --out points.csv", "it would change points.csv"),
        ("cluster points.csv --out nowhere/o.csv", "no folder"),
        ("cluster points.csv --out o.txt", "must end in"),
        ("cluster points.csv --clusters 500", "n_clusters is 500"),
        ("select points.csv --target nope", "no column 'nope'"),
        ("select points.csv --target f1 --keep f1", "not one of the features"),
        ("recover points.csv points.csv --structure grid:5x5", "25 features, but the data has 12"),
        ("recover points.csv points.csv --structure ring", "must be line"),
        ("denoise points.csv", "must end in"),
    ],
)
def test_bad_input_gives_one_line_and_changes_nothing(points, line, cause):
    before = Path("points.csv").read_bytes()
    result = run(line, 1)
    assert cause in result.stderr.splitlines()[-1]
    assert (result.stdout, [path.read_bytes() for path in Path().iterdir()]) == ("", [before])


def test_the_demo_beats_the_classic_methods():
    result = json.loads(run("demo --json").stdout)["result"]
    assert (np.subtract(result["sparsuit"], result["classic"])[1:] > [2, 5, 10, 0.3]).all()
    assert is_picture("sparsuit-demo.png")


def test_help_has_examples_and_imports_no_numerics():
    assert all("Example" in run(f"{name} --help").stdout for name in main.commands)
    script = "import sys, sparsuit.cli; print('numpy' in sys.modules)"
    assert subprocess.check_output([sys.executable, "-c", script], text=True) == "False\n"
