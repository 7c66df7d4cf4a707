"""Arrays, tables and operators as other libraries hand them over."""

import dask.array as da
import networkx as nx
import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy.sparse.linalg import LinearOperator
from scipy.spatial.distance import cdist

import sparsuit
from sparsuit import Graph, Groups, OMPCoder, StructuredClassifier, StructuredRegressor, SubspaceClustering
from sparsuit.datasets import union_of_subspaces
from sparsuit.metrics import clustering_accuracy

GENES = ["TP53", "MDM2", "ATM", "MYC", "KRAS", "EGFR"]
IDS = [7157, 4193, 472, 4609, 3845, 100_287_102]


def masked(values, where, wrap=lambda array: array):
    return wrap(np.ma.masked_array(np.where(where, -9999, values), where))


@pytest.fixture
def table(rng):
    X = rng.standard_normal((80, 6))
    return X, X[:, 0] - X[:, 1] + 0.1 * rng.standard_normal(80)


@pytest.mark.parametrize("wrap", [np.ma.asarray, lambda array: da.from_array(array, 25)], ids=["numpy", "dask"])
@pytest.mark.parametrize("dtype", [float, int])
def test_masked_entries_are_missing(rng, wrap, dtype):
    X = (1000 * union_of_subspaces(2, 2, 12, 30)[0]).astype(dtype)
    is_hidden = rng.random(X.shape) < 0.05
    given, with_nan = masked(X, is_hidden, wrap), np.where(is_hidden, np.nan, X)
    model, expected = SubspaceClustering(2).fit(given), SubspaceClustering(2).fit(with_nan)
    assert_allclose(model.transform(given), expected.transform(with_nan))
    assert_allclose(model.complete(given), expected.complete(with_nan))
    assert_allclose(sparsuit.imaging.inpaint(given), sparsuit.imaging.inpaint(with_nan))
    A = rng.standard_normal((60, 9))
    assert_allclose(*(sparsuit.omp(A, y, 2, observed=~is_hidden).coef for y in (given, X)))

    y = np.arange(60) % 2
    fitted = StructuredRegressor(n_blocks=1).fit(X, y)
    for call in (
        lambda X: StructuredRegressor().fit(X, y).coef_,
        lambda X: StructuredClassifier().fit(X, y).coef_,
        fitted.predict,
        fitted.transform,
        lambda X: fitted.predict(list(X) if isinstance(X, np.ndarray) else X),
    ):
        assert_allclose(call(given), call(with_nan))
    for call in (
        sparsuit.self_express,
        sparsuit.imaging.denoise,
        lambda X: sparsuit.recover(X, y),
    ):
        with pytest.raises(ValueError, match="NaN"):
            call(given)


def test_the_coder_skips_masked_entries_but_refuses_them_in_a_dask_array():
    coder, values, where = OMPCoder([[1, 1, 1], [0, 0, 1]], 1), [[2, 2, 2]], [[False, False, True]]
    assert_allclose(coder.transform(masked(values, where)), [[2, 0]])
    with pytest.raises(ValueError, match="NaN"):
        coder.transform(masked(values, where, da.from_array))


def test_masked_targets_and_weights_are_refused(table):
    (X, y), is_hidden = table, np.arange(80) == 3
    model = StructuredRegressor().fit(np.ma.asarray(X), np.ma.asarray(y))
    for call in (
        lambda: model.score(X, masked(y, is_hidden)),
        lambda: StructuredRegressor().fit(X, masked(y, is_hidden)),
        lambda: StructuredRegressor().fit(X, y, np.ma.masked_array(np.ones(80), is_hidden)),
        lambda: StructuredClassifier().fit(X, np.ma.masked_array(np.where(y > 0, "a", "b"), is_hidden)),
        lambda: clustering_accuracy(masked(y > 0, is_hidden), y > 0),
    ):
        with pytest.raises(ValueError, match=r"NaN|masked"):
            call()


@pytest.mark.parametrize("names", [GENES, IDS, [3, 5, 1, 0, 2, 4], [400.5, 401.0, 402.5, 403.0, 404.5, 405.0]])
def test_pandas_structures_are_matched_by_name(table, names):
    X, order = pd.DataFrame(table[0], columns=names), [2, 3, 4, 5, 1, 0]
    labels = pd.Series(["p53", "p53", "repair", "growth", "growth", "growth"], names).iloc[order]
    for groups in labels, labels.to_frame():
        model = StructuredRegressor(Groups(groups)).fit(X, table[1])
        assert (model.selected_groups_, model.selected_features_) == (["p53"], names[:2])
    links = pd.DataFrame(np.zeros((6, 6)), names, names)
    links.iloc[0, 1] = 1
    for adjacency in links.iloc[order, order], links.iloc[order, ::-1]:
        assert StructuredRegressor(Graph(adjacency)).fit(X, table[1]).selected_components_ == [names[:2]]


def test_pandas_structures_go_by_position_where_the_data_has_no_names(table):
    for index in GENES, [10, 11, 14, 15, 17, 19]:
        groups = Groups(pd.Series(list("aabbcc"), index))
        for X in table[0], pd.DataFrame(table[0]):
            assert StructuredRegressor(groups).fit(X, table[1]).selected_groups_ == ["a"]


def test_a_series_of_lists_names_its_groups(table):
    sets = pd.Series({"growth": ["MYC", "KRAS"], "p53": ["tp53", "MDM2 "]})
    model = StructuredRegressor(Groups(sets)).fit(pd.DataFrame(table[0], columns=GENES), table[1])
    assert (model.selected_groups_, model.selected_features_) == (["p53"], GENES[:2])


@pytest.mark.parametrize("shape", [(6, 1), (1, 6)])
@pytest.mark.parametrize("labels", [[1, 1, 2, 2, 3, 3], [1.0, 1.0, 2.0, 2.0, 3.0, 3.0], list("aabbcc")])
def test_a_column_or_a_row_of_labels(shape, labels):
    for given in np.reshape(labels, shape), np.reshape(labels, shape).tolist():
        assert_array_equal(Groups(given).bind(6).blocks().toarray(), np.repeat(np.eye(3), 2, axis=1))


def test_whole_numbers_can_name_columns(table):
    X, y = pd.DataFrame(table[0], columns=IDS), table[1]
    edges = [(7157, 4193), (4609, 100_287_102), (472, 9)]
    for structure in {"p53": [7157, 4193, 1029], "other": [100_287_102]}, {"p53": ["7157", "4193"]}, Graph(edges):
        assert StructuredRegressor(structure, keep=[472]).fit(X, y).selected_features_ == IDS[:3]
    model = StructuredRegressor(Graph(nx.Graph(edges))).fit(X, y)
    assert (model.unmatched_names_, model.get_feature_names_out().tolist()) == ([9], ["7157", "4193"])
    assert StructuredRegressor(Groups([[0, 1], [2, 3]]), keep=[5]).fit(X, y).get_support(True).tolist() == [0, 1, 5]


def test_numbers_that_could_be_names_or_positions(table):
    groups = Groups([[0, 1], [2, 3]])
    sliced = pd.DataFrame(table[0], columns=range(1, 7))
    assert StructuredRegressor(groups).fit(sliced, table[1]).selected_features_ == [1, 2]
    with pytest.raises(ValueError, match="1 could be a column's name or its position"):
        StructuredRegressor(groups).fit(pd.DataFrame(table[0], columns=[1, 2, 9, 10, 12, 13]), table[1])


@pytest.mark.parametrize("names", [GENES, IDS, range(6), range(5, -1, -1)])
def test_reordered_columns_are_refused(table, names):
    X, y = pd.DataFrame(table[0], columns=names), table[1] > 0
    for model in StructuredRegressor(), StructuredClassifier(), SubspaceClustering(2), OMPCoder(np.eye(6), 1):
        model.fit(X, y).transform(X)
        for method in {"predict", "transform"} & set(dir(model)):
            with pytest.raises(ValueError, match="same order"):
                getattr(model, method)(X.iloc[:, ::-1])


def test_a_repeated_name_stands_for_all_its_columns():
    names = ["a", "b", "a", "c"]
    assert Groups({"g": ["a"]}).bind(4, names).blocks()[[0]].indices.tolist() == [0, 2]
    assert Graph([("a", "c")]).bind(4, names).adjacency[[3]].indices.tolist() == [0, 2]


@pytest.mark.parametrize("n_features", [2, 200])
@pytest.mark.parametrize("metric", ["euclidean", "sqeuclidean", "cosine", "cityblock"])
def test_distances_are_not_taken_for_an_affinity(rng, n_features, metric):
    truth = np.arange(90) % 3
    X = 6 * np.eye(3, n_features)[truth] - 2 + 0.5 * rng.standard_normal((90, n_features))
    distances, model = cdist(X, X, metric), SubspaceClustering(3, affinity="precomputed")
    for given in distances, np.triu(distances), np.sqrt(distances**2 + 1e-6):
        with pytest.raises(ValueError, match="looks like a matrix of distances"):
            model.fit(given)
    for affinity in np.exp(-((distances / distances.mean()) ** 2)), distances.max() - distances:
        for each in affinity, affinity * (1 - np.eye(90)):
            assert clustering_accuracy(truth, model.fit_predict(each)) > 0.95


@pytest.mark.parametrize("declared", [None, float, np.float32])
def test_a_complex_operator_that_does_not_say_so(rng, declared):
    A, x = rng.standard_normal((30, 50)) + 1j * rng.standard_normal((30, 50)), np.eye(50)[7] * (1 - 2j)

    class Undeclared(LinearOperator):
        def _matvec(self, x):
            return A @ x

        def _rmatvec(self, y):
            return A.conj().T @ y

    operator = Undeclared(declared, A.shape)
    assert_allclose(sparsuit.omp(operator, A @ x, 1).coef, x, atol=1e-6)
    assert_allclose(sparsuit.recover(operator, A @ x).coef, x, atol=1e-3)


@pytest.mark.filterwarnings("ignore:::sigpy")
def test_sigpy_operators(rng):
    linop = pytest.importorskip("sigpy.linop")
    image = np.zeros((16, 16))
    image[3, 4:7] = 2
    fourier = linop.Multiply(image.shape, rng.random(image.shape) < 0.6) * linop.FFT(image.shape)
    assert_allclose(sparsuit.omp(fourier, fourier(image + 0j), 3).coef, image.ravel(), atol=1e-6)
    assert_allclose(sparsuit.imaging.reconstruct(fourier, fourier(image + 0j), image.shape), image, atol=0.1)
    matrix = linop.MatMul((16, 16), rng.standard_normal((12, 16)))
    fit = sparsuit.struct_omp(matrix, matrix(image).ravel(), sparsuit.Grid(image.shape))
    assert fit.coef.dtype == float
    assert_allclose(fit.coef, image.ravel(), atol=1e-6)


def test_a_mask_of_0_and_255_is_named():
    mask = np.where(np.eye(8), 0, 255).astype(np.uint8)
    with pytest.raises(ValueError, match="has the values 0, 255; pass `mask > 0`"):
        sparsuit.imaging.inpaint(np.ones((8, 8)), observed=mask)
    with pytest.raises(ValueError, match="has the values 0, 255"):
        sparsuit.omp(np.eye(8), np.ones((8, 8)), observed=mask)


@pytest.mark.parametrize(
    "make",
    [
        lambda: sparsuit.Line(10**12),
        lambda: sparsuit.Grid((10**6, 10**6)),
        lambda: sparsuit.WaveletTree((10**6, 10**6)),
        lambda: sparsuit.Unstructured(10**12),
        lambda: Groups([[0, 10**12]]).blocks(),
        lambda: Graph([(0, 1)], n_features=10**12),
    ],
)
def test_a_structure_that_memory_cannot_hold(make):
    with pytest.raises(ValueError, match="the limit is half the memory"):
        make()


def test_too_many_classes(rng):
    with pytest.raises(ValueError, match="1,000 classes, and the limit is 100"):
        StructuredClassifier().fit(rng.standard_normal((3000, 4)), np.arange(3000) % 1000)
