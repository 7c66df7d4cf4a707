"""Random tables, groups and networks, written in random dialects, read back equal or are refused with the cause."""

import csv
import gzip
import io as stdio
import os

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from numpy.testing import assert_allclose, assert_array_equal

from sparsuit import io

examples = settings(max_examples=int(os.environ.get("SPARSUIT_EXAMPLES", 300)))
seeds = st.integers(0, 2**32 - 1)
NAMES = [
    "TP53",
    "mouse 1",
    "größe",
    "a,b",
    "x;y",
    'the "big" one',
    "gi|42|ref",
    "1-Mar",
    "µg/l",
    "007x",
    "No. 5",
    "a-b",
]
WORDS = ["ill", "well", "not known", "stage II", "Zürich", "a, b"]


def pick(rng, *choices):
    return choices[rng.integers(len(choices))]


def names(rng, count, stem):
    """Distinct, and in one of several styles."""
    style = pick(rng, lambda at: f"{stem}{at}", lambda at: f"{stem} {at}", lambda at: f"{pick(rng, *NAMES)}_{stem}{at}")
    return [style(at) for at in rng.permutation(count)]


def save(path, rows, rng, delimiter):
    text = stdio.StringIO()
    quoting = pick(rng, csv.QUOTE_MINIMAL, csv.QUOTE_MINIMAL, csv.QUOTE_ALL)
    csv.writer(text, delimiter=delimiter, quoting=quoting, lineterminator=pick(rng, "\n", "\r\n", "\r")).writerows(rows)
    data = (text.getvalue() + pick(rng, "", "", "\n\n")).encode(pick(rng, "utf-8", "utf-8-sig", "utf-16", "cp1252"))
    path = path.with_suffix(pick(rng, ".csv", ".txt", ".tsv.gz"))
    path.write_bytes(gzip.compress(data) if path.suffix == ".gz" else data)
    return path


def random_numbers(rng, shape):
    kinds = [
        lambda: rng.standard_normal(shape[0]).round(pick(rng, 1, 2, 3, 6)),
        lambda: rng.integers(0, pick(rng, 2, 10, 1000), shape[0]),
        lambda: (10 ** rng.uniform(0, 7, shape[0])).round(2),
    ]
    one = pick(rng, None, *kinds)
    return np.column_stack([(one or pick(rng, *kinds))() for _ in range(shape[1])]).astype(float)


@pytest.fixture(scope="module")
def path(tmp_path_factory):
    return tmp_path_factory.mktemp("dialects") / "file"


@examples
@given(seeds)
def test_tables(path, seed):
    rng = np.random.default_rng(seed)
    values = random_numbers(rng, (pick(rng, 5, 12, 40, 200), pick(rng, 2, 3, 6, 20, 80)))
    values[1:][rng.random(values[1:].shape) < pick(rng, 0, 0, 0.05)] = np.nan
    delimiter, gap = pick(rng, ",", ";", "\t", "|", " "), pick(rng, "", "NA", "NaN", "?", "#N/A")
    decimal = pick(rng, ".", ",") if delimiter != "," else pick(rng, ".", ".", ".", ",")
    thousands = pick(rng, "", "", "\N{NO-BREAK SPACE}", {".": ",", ",": "."}[decimal])
    marks = str.maketrans({".": decimal, ",": thousands})
    gap = gap or "NA" if delimiter == " " or values.shape[1] < 6 else gap
    rows = [[gap if np.isnan(x) else f"{x:,.12g}".translate(marks) for x in row] for row in values]

    has_header = rng.random() < 0.7
    header = names(rng, values.shape[1], "f")
    row_names = names(rng, len(values), "s") if rng.random() < 0.5 else None
    labels = [WORDS[at % 2 + 2 * (seed % 3)] for at in range(len(values))] if rng.random() < 0.4 else None
    top = list(header)
    if labels:
        at = rng.integers(1, len(header) + 1)
        rows, top = (
            [[*row[:at], label, *row[at:]] for row, label in zip(rows, labels, strict=True)],
            [*top[:at], "kind", *top[at:]],
        )
    if row_names:
        rows = [[name, *row] for name, row in zip(row_names, rows, strict=True)]
        top = pick(rng, ["sample"], ["who"], [], [] if delimiter == " " else [""]) + top
    rows = [top, *rows] if has_header else rows
    if has_header and delimiter != " " and len(top) == len(rows[-1]):
        rows = pick(rng, [], [], [["Results of March"], []], [["# made by", "a script"][:1]]) + rows
        rows += pick(rng, [], [], [[], ["Source: our lab"]], [[""] * len(top)])
        rows = [[*row, ""] for row in rows] if rng.random() < 0.1 else rows

    try:
        table = io.read_table(save(path, rows, rng, delimiter))
    except ValueError as error:
        is_doubtful = "decimals or thousands" in str(error) and (thousands or decimal == "," or delimiter == ";")
        assert is_doubtful or ("--header" in str(error) and not has_header), error  # noqa: PT017
        return
    assert_allclose(table.values, values, rtol=1e-14)
    assert (table.row_names, table.column_names) == (row_names, header if has_header else None)
    assert [each.tolist() for each in table.text.values()] == ([labels] if labels else [])


def features_and_groups(rng):
    count = pick(rng, 6, 15, 60)
    features = pick(rng, names(rng, count, "g"), list(map(str, 1000 + 7 * rng.permutation(count))))
    groups = names(rng, pick(rng, 2, 3), "set")
    return features, [groups[at % len(groups)] for at in rng.permutation(count)]


@examples
@given(seeds)
def test_groups(path, seed):
    rng = np.random.default_rng(seed)
    features, labels = features_and_groups(rng)
    members = {label: [f for f, own in zip(features, labels, strict=True) if own == label] for label in labels}
    pairs = [[features[at], labels[at]] for at in rng.permutation(len(features))]
    longest, corner = max(map(len, members.values())), pick(rng, [""], [])
    rows = pick(
        rng,
        pairs,
        [pick(rng, ["gene", "pathway"], ["what", "where"]), *pairs, ["absent", labels[0]]],
        [["term", "member"], *(pair[::-1] for pair in pairs)],
        [[*corner, "gene", "set"], *([at + 1, *pair] for at, pair in enumerate(pairs))],
        [["symbol", "score", "group"], *([name, rng.random(), label] for name, label in pairs)],
        [[features.index(name), label] for name, label in pairs],
        [[label] for label in pick(rng, [], ["group"]) + labels],
        [[*corner, "x"], *([at + 1, label] for at, label in enumerate(labels))],
        [features, labels],
        [[label, *own] for label, own in members.items()],
        [list(members), *([own[at] if at < len(own) else "" for own in members.values()] for at in range(longest))],
        [["", *members], *([name, *(int(label == each) for each in members)] for name, label in pairs)],
    )
    saved = save(path, rows, rng, pick(rng, ",", ";", "\t"))
    groups = io.read_structure(f"groups:{saved}", len(features), features).bind(len(features), features)
    found = {name: [features[at] for at in groups.blocks()[[row]].indices] for row, name in enumerate(groups.names)}
    assert found == members


@examples
@given(seeds)
def test_networks(path, seed):
    rng = np.random.default_rng(seed)
    features = features_and_groups(rng)[0]
    links = np.triu(rng.random((len(features),) * 2) < 0.2, 1)
    links[0, 1:4] = links[2, 5] = links[3, 4] = True
    edges = [[features[a], features[b]] for a, b in rng.permutation(np.argwhere(links))]
    matrix, order, corner = (links | links.T).astype(int), rng.permutation(len(features)), pick(rng, [""], [])
    rows = pick(
        rng,
        edges,
        [pick(rng, ["from", "to"], ["this", "that"]), *edges, ["absent", features[0]]],
        [[*corner, "source", "target"], *([at + 1, *edge] for at, edge in enumerate(edges))],
        [["node1", "node2", "weight"], *([*edge, rng.random()] for edge in edges), [*features[-2:], 0]],
        [[a, "pp", b] for a, b in edges],
        [[features.index(a), features.index(b)] for a, b in edges],
        [[features[a], *np.array(features)[links[a]]] for a in range(len(features))],
        [[*corner, *features], *([features[at], *matrix[at]] for at in order)],
        [features, *matrix],
        matrix,
    )
    saved = save(path, rows, rng, pick(rng, ",", ";", "\t", " " if all(corner) else ","))
    graph = io.read_structure(f"graph:{saved}", len(features), features).bind(len(features), features)
    assert_array_equal(graph.adjacency.toarray(), matrix)
