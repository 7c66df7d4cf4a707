"""Subspace clustering as an estimator."""

from collections.abc import Sequence
from dataclasses import replace
from typing import Any, Literal, Self

import numpy as np
from scipy import sparse
from sklearn.base import ClassNamePrefixFeaturesOutMixin, ClusterMixin, TransformerMixin
from sklearn.utils import assert_all_finite, check_random_state
from sklearn.utils.metaestimators import available_if
from sklearn.utils.validation import check_is_fitted, validate_data

from sparsuit._runtime.blas import serial_blas
from sparsuit._runtime.checks import as_points, check_choice, check_count, check_finite
from sparsuit._runtime.chunks import map_rows
from sparsuit._runtime.devices import fetched, home_of
from sparsuit._runtime.distributed import computed, is_dask
from sparsuit._runtime.hardware import Hardware
from sparsuit._runtime.norms import row_norms
from sparsuit._runtime.types import Array, Matrix
from sparsuit.clustering.cluster import Clustering, cluster, rows_to_cluster, standing
from sparsuit.clustering.count import count_by_gap
from sparsuit.clustering.cut import spectral_cut
from sparsuit.clustering.graphs import KINDS, Affinity
from sparsuit.clustering.labeller import STANDING, Labeller
from sparsuit.clustering.options import Options
from sparsuit.clustering.precomputed import check_affinity
from sparsuit.clustering.report import candidate_table, graph_over_rows, hierarchy
from sparsuit.clustering.spatial import smooth_labels
from sparsuit.clustering.spectral import renumber
from sparsuit.clustering.subspaces import Union
from sparsuit.estimators.hardware import RunsAnywhere
from sparsuit.estimators.inputs import for_validation
from sparsuit.structures.graphs import Graph


def _has_points(estimator: SubspaceClustering) -> bool:
    return not (isinstance(estimator.affinity, str) and estimator.affinity == "precomputed")


def _has_direction(points: Matrix) -> Array:
    return row_norms(points) > 0


def _has_value(points: Matrix) -> Array:
    return np.ones(points.shape[0], bool) if sparse.issparse(points) else ~np.isnan(points).all(axis=1)


def _in_order(X: Matrix, rows: Array, client: Any) -> Matrix:
    """A Dask array is read in its own order."""
    return computed(X[np.sort(rows)], client)[np.argsort(np.argsort(rows))] if is_dask(X) else X[rows]


def _without_infinity(block: Array) -> Array:
    assert_all_finite(block, allow_nan=True, input_name="X")
    return block


class SubspaceClustering(ClassNamePrefixFeaturesOutMixin, ClusterMixin, TransformerMixin, RunsAnywhere):
    """Cluster points that lie near subspaces, in blobs, or along curves.

    `X` may be sparse, or have NaN or a mask for missing entries. Rows that are all zero or all missing are
    labelled -1. It may be a Dask array larger than memory, or a PyTorch or CuPy array; results are NumPy's.

    Parameters
    ----------
    n_clusters : int, optional
        By default it is found, from 1 to 100.
    structure : Grid, Line or Graph, optional
        Which rows are neighbors, as the pixels of a cube are. They tend to share a label, as far as the data show.
    affinity : str, or a sequence of `Affinity`
        "auto" tries the "whitened" and "ridge" graphs at several settings, and chooses without labels.
        Either may be named alone. "omp", "l1" and "neighbors" are the graphs of Dyer, Sankaranarayanan
        and Baraniuk. With "precomputed", `X` is the affinity. `affinity_` may be passed back here.
    n_nonzero : int, optional
        Links from each point. By default it is chosen, or 5 for the paper's graphs.
    affine : "auto" or bool
        Whether subspaces may miss the origin. With False, a point's sign and scale never matter.
        "auto" tries both on dense data, and is False on sparse data.
    assign : "spectral" or "consensus"
        Cut the graph, or merge the local subspaces that each point's links span.
    laplacian : "normalized" or "unnormalized"
        The one whose eigenvectors are cut. The second paper's is unnormalized.
    refine : bool
        Split and merge clusters while that improves the subspaces, and give each point its likeliest.
    reject_outliers : bool
        Label -1 the points whose `outlier_score_` passes `outlier_threshold_`.
    random_state : int, RandomState or None
        The seed. The same one gives the same result.
    n_jobs, client, device, progress
        As for `omp`. A cluster or a device builds the graphs.

    Attributes
    ----------
    labels_ : array (n_samples,)
        Each point's cluster, counted from 0.
    n_clusters_ : int
        The number that was given or found.
    affinity_ : tuple of Affinity
        The graphs that were used, best first.
    affinity_matrix_ : sparse array (n_samples, n_samples)
        Copies of earlier points have no links, nor do points outside the sample of a large set.
    affine_ : bool
        Whether the subspaces have offsets.
    bases_ : list of arrays (n_features, dimension)
        Orthonormal columns for each subspace.
    dimensions_ : array (n_clusters,)
        Of the subspaces. An affine one of dimension 0 is a point.
    offsets_ : array (n_clusters, n_features)
        A point of each subspace; zero unless `affine_`.
    confidence_ : array (n_samples,)
        An estimate of the chance that each label is right.
    stability_ : float
        From 0, where the clusters are no more distinct than the parts of one cloud, to 1.
    count_scores_ : dict
        The plausible numbers of clusters, best first, with their scores over the best's. Empty if one was given.
    candidates_ : dict of lists
        The "affinity", "method", "score" and "labels" of each partition that was tried, best first.
    hierarchy_ : array (n_clusters - 1, 4)
        How the clusters would merge, as SciPy's `linkage` matrix.
    structure_strength_ : float
        The log odds that a label gains when all a row's neighbors have it; near 0 if they are unrelated.
    outlier_score_ : array (n_samples,)
        The distance to the nearest subspace, as a share of the point's norm or of affine data's radius.
    outlier_threshold_ : float
        The score beyond which a point is far out.

    See Also
    --------
    self_express : The sparse codes alone.
    sparsuit.diagnostics.subspace_report : How well known classes lie on subspaces.

    References
    ----------
    Dyer, Sankaranarayanan and Baraniuk, *Greedy Feature Selection for Subspace Clustering*, JMLR 14 (2013), 2487-2517.

    Examples
    --------
    >>> from sparsuit.datasets import union_of_subspaces
    >>> X, _ = union_of_subspaces(3, [2, 3, 4], n_features=20, n_points=50)
    >>> sorted(SubspaceClustering().fit(X).dimensions_.tolist())
    [2, 3, 4]
    """

    def __init__(
        self,
        n_clusters: int | None = None,
        *,
        structure: Graph | None = None,
        affinity: str | Sequence[Affinity] = "auto",
        n_nonzero: int | None = None,
        affine: Literal["auto"] | bool = "auto",
        assign: Literal["spectral", "consensus"] = "spectral",
        laplacian: Literal["normalized", "unnormalized"] = "normalized",
        refine: bool = True,
        reject_outliers: bool = False,
        random_state: Any = 0,
        n_jobs: int | None = None,
        client: Any = None,
        device: Any = None,
        progress: bool = True,
    ) -> None:
        self.n_clusters = n_clusters
        self.structure = structure
        self.affinity = affinity
        self.n_nonzero = n_nonzero
        self.affine = affine
        self.assign = assign
        self.laplacian = laplacian
        self.refine = refine
        self.reject_outliers = reject_outliers
        self.random_state = random_state
        self.n_jobs = n_jobs
        self.client = client
        self.device = device
        self.progress = progress

    def fit(self, X: Any, y: Any = None) -> Self:
        """Cluster the rows of `X`.

        Parameters
        ----------
        X : array, sparse array or DataFrame, (n_samples, n_features)
            One sample in each row.
        y : None
            It is ignored.

        Returns
        -------
        self
            The fitted model.
        """
        home = home_of(X)
        options = self._options(Hardware.of(self.n_jobs, self.client, self.device, self.progress, home=home))
        n_clusters = None if self.n_clusters is None else check_count("n_clusters", self.n_clusters)
        X = self._check(X, reset=True)
        with serial_blas():
            if _has_points(self):
                self._fit_points(X, n_clusters, options)
            else:
                self._fit_graph(computed(X, self.client), n_clusters, options)
        return self

    @available_if(_has_points)
    def transform(self, X: Any) -> Array:
        """Measure each point's distance to each subspace.

        Parameters
        ----------
        X : array, sparse array or DataFrame, (n_samples, n_features)
            One sample in each row.

        Returns
        -------
        array (n_samples, n_clusters)
            In the units of `X`.
        """
        check_is_fitted(self)
        return self._union.distances(self._check(X, reset=False), **self._running)

    @available_if(_has_points)
    def predict(self, X: Any) -> Array:
        """Label new points by the subspaces and, for curved clusters, by their neighbors.

        Parameters
        ----------
        X : array, sparse array or DataFrame, (n_samples, n_features)
            One sample in each row.

        Returns
        -------
        array (n_samples,)
            Each point's cluster, or -1 as in `labels_`.
        """
        check_is_fitted(self)
        X = self._check(X, reset=False)
        found = self._labeller.place(X, **self._running)
        return self._without_outliers(np.where(self._is_usable(X), found["label"], -1), found["outlier_score"])

    @available_if(_has_points)
    def assess(self, X: Any) -> tuple[Array, Array]:
        """Say how well new points fit the clusters that `predict` gives them.

        Parameters
        ----------
        X : array, sparse array or DataFrame, (n_samples, n_features)
            One sample in each row.

        Returns
        -------
        confidence : array (n_samples,)
            The chance that each label is right.
        outlier_score : array (n_samples,)
            As in `outlier_score_`.
        """
        check_is_fitted(self)
        found = self._labeller.place(self._check(X, reset=False), **self._running)
        return found["confidence"].copy(), found["outlier_score"].copy()

    @available_if(_has_points)
    def complete(self, X: Any) -> Array:
        """Fill the missing entries of dense points from their nearest subspaces.

        Parameters
        ----------
        X : array, sparse array or DataFrame, (n_samples, n_features)
            One sample in each row.

        Returns
        -------
        array (n_samples, n_features)
            A copy of `X` with no NaN.
        """
        check_is_fitted(self)
        X = computed(self._check(X, reset=False), self.client)
        if sparse.issparse(X):
            raise ValueError("X is sparse, so it has no missing entries to complete")
        return self._union.complete(X, self._union.distances(X, n_jobs=self.n_jobs).argmin(axis=1))

    def _fit_points(self, X: Matrix, n_clusters: int | None, options: Options) -> None:
        is_usable = self._is_usable(X)
        if not is_usable.any():
            raise ValueError("every row of X is zero or missing")
        adjacency = self._adjacency(is_usable)
        rows = rows_to_cluster(X, np.flatnonzero(is_usable), replace(options, adjacency=adjacency))
        points = _in_order(X, rows, self.client)
        if sparse.issparse(X) and options.affine is None:  # in sparse data the origin means "absent"
            options = replace(options, affine=False)
        if adjacency is not None:
            options = replace(options, adjacency=adjacency[rows][:, rows])
        found = cluster(points, n_clusters, options)
        records, self.structure_strength_ = standing(found, X, rows, options), 0.0
        if adjacency is not None:
            chances, owner = found.labeller.chances(X, **self._running), found.partition.view.owner
            chances[rows[owner >= 0]] = found.sample.chances[owner[owner >= 0]]
            chances, self.structure_strength_ = smooth_labels(chances, adjacency)
            records["label"] = chances.argmax(axis=1)
            records["confidence"] = chances.max(axis=1) * found.labeller.reliability[records["label"]]
        records[~is_usable] = -1, 0, 0
        self._describe(found, rows, points, X.shape[0])
        labels, self.confidence_, self.outlier_score_ = (records[name].copy() for name in STANDING.fields or ())
        self.labels_ = self._without_outliers(labels, self.outlier_score_)

    def _adjacency(self, is_usable: Array) -> Matrix:
        """The structure's links between usable rows, or None."""
        if self.structure is None:
            return None
        if not isinstance(self.structure, Graph):
            raise ValueError(
                f"structure must be a Grid, Line or Graph on the rows, not {type(self.structure).__name__}"
            )
        try:
            adjacency = self.structure.bind(len(is_usable)).adjacency
        except ValueError as error:
            raise ValueError(f"structure must have a node for each of X's {len(is_usable):,} rows: {error}") from None
        keep = sparse.diags_array(is_usable.astype(np.float64))
        return sparse.csr_array(keep @ adjacency @ keep)

    def _describe(self, found: Clustering, rows: Array, points: Matrix, n_rows: int) -> None:
        partition, union = found.partition, found.labeller.union
        self._labeller, self.outlier_threshold_ = found.labeller, found.labeller.outlier_limit
        self.n_clusters_, self.affinity_, self.affine_ = len(union.subspaces), partition.affinities, union.affine
        self.bases_ = [subspace.basis for subspace in union.subspaces]
        self.dimensions_ = np.array([basis.shape[1] for basis in self.bases_])
        self.offsets_ = np.array([subspace.offset for subspace in union.subspaces])
        self.stability_, self.count_scores_ = found.stability, found.counts
        self.affinity_matrix_ = graph_over_rows(partition, rows, n_rows)
        self.candidates_ = candidate_table(partition, rows, n_rows)
        self.hierarchy_ = hierarchy(union, points, partition)

    def _fit_graph(self, X: Matrix, n_clusters: int | None, options: Options) -> None:
        check_affinity(X)
        if (n_clusters or 1) > X.shape[0]:
            raise ValueError(f"n_clusters is {n_clusters}, but X has only {X.shape[0]} point(s)")
        if self.assign == "consensus" or self.reject_outliers or self.structure is not None:
            raise ValueError("consensus, reject_outliers and structure need the points, not a precomputed affinity")
        graph = sparse.csr_array(X, dtype=np.float64)
        self.affinity_matrix_, self.affinity_ = (graph + graph.T) / 2, ()
        self.n_clusters_ = n_clusters or count_by_gap(self.affinity_matrix_, seed=options.seed)
        cut = spectral_cut(
            self.affinity_matrix_, self.n_clusters_, None, normalized=options.normalized, seed=options.seed
        )
        self.labels_ = renumber(cut.labels)

    def _options(self, hardware: Hardware) -> Options:
        affinity = (self.affinity,) if isinstance(self.affinity, Affinity) else self.affinity
        if not (isinstance(affinity, list | tuple) and affinity and all(isinstance(a, Affinity) for a in affinity)):
            check_choice("affinity", affinity, ("auto", *KINDS, "precomputed"))
        check_choice("assign", self.assign, ("spectral", "consensus"))
        check_choice("laplacian", self.laplacian, ("normalized", "unnormalized"))
        if self.affine not in ("auto", True, False):
            raise ValueError(f"affine must be 'auto', True or False, not {self.affine!r}")
        return Options(
            affinity=affinity if isinstance(affinity, str) else tuple(affinity),
            n_nonzero=None if self.n_nonzero is None else check_count("n_nonzero", self.n_nonzero),
            affine=None if self.affine == "auto" else bool(self.affine),
            refine=bool(self.refine),
            normalized=self.laplacian == "normalized",
            by_consensus=self.assign == "consensus",
            seed=int(check_random_state(self.random_state).randint(2**31 - 1)),
            hardware=hardware,
        )

    def _check(self, X: Any, *, reset: bool) -> Matrix:
        X = for_validation(self, X, reset=reset)
        if is_dask(X):
            X = validate_data(self, as_points("X", X, in_place=True), reset=reset, skip_check_array=True)
            return X.map_blocks(_without_infinity, meta=np.zeros((0, 0), X.dtype))
        X = validate_data(self, fetched(X), accept_sparse="csr", ensure_all_finite="allow-nan", reset=reset)
        if sparse.issparse(X):
            check_finite("sparse X", X)
            return sparse.csr_array(X, dtype=np.float64)
        return X

    def _is_usable(self, X: Matrix) -> Array:
        test = _has_value if self.affine is True else _has_direction
        return test(X) if sparse.issparse(X) else map_rows(test, X, **self._running)

    def _upgrade(self, state: dict[str, Any], version: int) -> dict[str, Any]:
        if union := state.pop("_union", None):
            state["_labeller"] = Labeller(union, None, state["outlier_threshold_"], np.ones(len(union.subspaces)))
        return {"structure": None} | state

    @property
    def _union(self) -> Union:
        return self._labeller.union

    @property
    def _running(self) -> dict[str, Any]:
        return {"n_jobs": self.n_jobs, "client": self.client}

    def _without_outliers(self, labels: Array, scores: Array) -> Array:
        return np.where(scores > self.outlier_threshold_, -1, labels) if self.reject_outliers else labels

    @property
    def _n_features_out(self) -> int:
        return self.n_clusters_

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.input_tags.sparse, tags.input_tags.allow_nan = True, _has_points(self)
        tags.input_tags.pairwise = tags.input_tags.positive_only = not _has_points(self)
        return tags
