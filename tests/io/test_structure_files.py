import openpyxl
import pytest

from sparsuit import io


@pytest.mark.parametrize(
    ("kind", "text"),
    [
        ("groups", "x\nx\ny\n"),
        ("groups", "gene,set\na,x\nb,x\nc,y\n"),
        ("groups", "x\ta\nx\tb\ny\tc\n"),
        ("groups", "0 x\n1 x\n2 y\n"),
        ("groups", ",gene,set\n0,a,x\n1,b,x\n2,c,y\n"),
        ("groups", "Pathways of March\n\nA,Zoë\nb,ZOE\N{COMBINING DIAERESIS} \nc,y\n"),
        ("groups", "x: a, b\ny: c\n"),
        ("groups", 'set,genes\nx,"a, b"\ny,c\n'),
        ("groups", "cell cycle\ncell cycle\nDNA repair\n"),
        ("groups", "1.0e+00\n1.0e+00\n2.0e+00\n"),
        ("groups", "x,x,y\n"),
        ("groups", "gene,x,y\na,yes,no\nb,x,\nc,,x\n"),
        ("groups", "x,a\n,b\ny,c\n"),
        ("groups", "a cell cycle\nb cell cycle\nc cell death\n"),
        ("groups", "gs_cat,gs_name,gene_symbol\nH,x,a\nH,x,b\nH,y,c\n"),
        ("graph", ",a,b,c\na,,x,\nb,,,\nc,,,\n"),
        ("graph", "edge,i,j\n2,0,1\n"),
        ("tree", "parent,child\na,b\n"),
        ("groups", ",0\n0,0\n1,0\n2,1\n"),
        ("groups", "a\na\nc\n"),
        ("groups", "group,feature\nx,0\nx,1\ny,2\n"),
        ("graph", ",0,1\n0,1,0\n1,2,2\n"),
        ("graph", ",from,to\n1,a,b\n"),
        ("graph", "a -- b\n"),
        ("graph", ",c,b,a\na,0,1,0\nb,0,0,1\nc,0,0,0\n"),
        ("graph", "Var1,Var2,value\na,b,1\na,c,0\n"),
        ("tree", "node,parent\nc,\nb,a\na,\n"),
        ("tree", "1,0\n2,-1\n0,-1\n"),
        ("graph", "from,to\nb,a\n"),
        ("graph", "0 1\n"),
        ("tree", "parent\n-1\n0\n-1\n"),
    ],
)
def test_structure_files(tmp_path, kind, text):
    (tmp_path / "s.txt").write_text(text, encoding="utf-8")
    structure = io.read_structure(f"{kind}:{tmp_path}/s.txt", 3, list("abc")).bind(3, list("abc"))
    links = (structure.blocks().T @ structure.blocks()).toarray()
    assert (links > 0).tolist() == [[True, True, False], [True, True, False], [False, False, True]]


def test_a_graph_file_of_one_column_is_not_taken_for_groups(tmp_path):
    (tmp_path / "edges.txt").write_text("a\nb\nc\n")
    with pytest.raises(ValueError, match="two features on each line"):
        io.read_structure(f"graph:{tmp_path / 'edges.txt'}", 3, ["a", "b", "c"])


@pytest.mark.parametrize("text", ["a\tpp\tb\tc\nd\n", "a pp b c\nd\n"])
def test_sif(tmp_path, text):
    (tmp_path / "n.sif").write_text(text)
    graph = io.read_structure(f"graph:{tmp_path}/n.sif", 4, list("abcd")).bind(4, list("abcd"))
    assert (graph.adjacency[[0]].indices.tolist(), graph.adjacency.nnz, graph.unmatched) == ([1, 2], 4, [])


@pytest.mark.parametrize("name", ["s.gmt", "s.gmt.txt"])
@pytest.mark.parametrize(
    "text",
    [
        "P53\tTP53\tMDM2\nGROWTH\tMYC\n",
        "P53\tna\tTP53\tMDM2\t\t\nGROWTH\t\tMYC\nP53\tna\tMDM2\tTP53\n",
        'P53\t"guardian\tTP53\tMDM2\nGROWTH\t5" end\tMYC\n',
        '"P53"\t"GO:0006915"\t"TP53"\t"MDM2"\n"GROWTH"\t"http://a.b/c"\t"MYC"\n',
    ],
)
def test_every_gene_set_is_whole(tmp_path, name, text):
    (tmp_path / name).write_text(text)
    assert io.read_gmt(tmp_path / name) == {"P53": ["TP53", "MDM2"], "GROWTH": ["MYC"]}
    genes = ["MYC", "TP53", "MDM2"]
    groups = io.read_structure(f"groups:{tmp_path / name}", 3, genes).bind(3, genes)
    assert (groups.blocks().toarray().tolist(), groups.unmatched) == ([[0, 1, 1], [1, 0, 0]], [])


def test_two_sets_of_one_name_and_a_description_that_is_a_feature(tmp_path):
    (tmp_path / "s.gmt").write_text("x\tage\tweight\nx\tna\theight\n")
    assert io.read_gmt(tmp_path / "s.gmt", ["age"]) == {"x": ["age", "weight"], "x (2)": ["height"]}


def test_groups_in_a_workbook(tmp_path):
    book = openpyxl.Workbook()
    for row in [], [None, "gene", "set"], [None, 7157, "x"], [None, 472, "y"], [None, 4193, "x"]:
        book.active.append(row)
    book.save(tmp_path / "g.xlsx")
    genes = ["4193", "7157", "472"]
    groups = io.read_structure(f"groups:{tmp_path}/g.xlsx", 3, genes).bind(3, genes)
    assert groups.blocks().toarray().tolist() == [[1, 1, 0], [0, 0, 1]]


@pytest.mark.parametrize(
    "text",
    [
        "0 1 2\n3 4 5 2\n",
        "x,y,z\n0,2,2\n1,3,3\n2,4,4\n,5,5\n",
        "x: a, b, c\ny: c, d, e, f\n",
        "a,b,c\nd,e,f,c\n",
        "a,x\nb,x\nc,x;y\nd,y\ne,y\nf,y\n",
    ],
)
def test_lists_of_members(tmp_path, text):
    (tmp_path / "g.txt").write_text(text)
    groups = io.read_structure(f"groups:{tmp_path}/g.txt", 6, list("abcdef")).bind(6, list("abcdef"))
    assert groups.blocks().toarray()[:2].tolist() == [[1, 1, 1, 0, 0, 0], [0, 0, 1, 1, 1, 1]]


@pytest.mark.parametrize(
    ("kind", "text", "cause"),
    [
        ("groups", "gene,p1,p2\na,x,u\nb,x,v\nc,y,v\n", "column 2 or 3; name one"),
        ("groups", "[x]\na\nb\nc\n", "lists features"),
        ("groups", "a,u\nb,v\nc,w\n", "no two features in one group"),
        ("graph", "a,b,c,d,\n0,1,0,0,a\n1,0,0,0,b\n0,0,0,0,c\n0,0,0,0,d\n", "neither a list of edges"),
        ("graph", '*Vertices 2\n1 "a"\n2 "b"\n*Edges\n1 2\n', "links no two features"),
    ],
)
def test_a_structure_in_doubt_is_refused(tmp_path, kind, text, cause):
    (tmp_path / "s.txt").write_text(text)
    with pytest.raises(ValueError, match=cause):
        io.read_structure(f"{kind}:{tmp_path}/s.txt", 4, list("abcd"))


def test_the_column_of_groups_can_be_named(tmp_path):
    (tmp_path / "s.csv").write_text("gene,p1,p2\na,x,u\nb,x,v\nc,y,v\n")
    assert io.read_structure(f"groups:{tmp_path}/s.csv:p2", 3, list("abc")).names == ["u", "v"]


def test_labels_of_the_wrong_count_are_not_shifted(tmp_path):
    (tmp_path / "g.txt").write_text("x\nx\ny\nnone\n")
    with pytest.raises(ValueError, match="4 labels, but there are 3 features"):
        io.read_structure(f"groups:{tmp_path}/g.txt", 3, list("abc"))
