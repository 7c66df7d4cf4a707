"""Sparse coding as a transformer."""

from typing import Any, Literal, Self

import numpy as np
from sklearn.base import ClassNamePrefixFeaturesOutMixin, TransformerMixin

from sparsuit._runtime.checks import as_numbers
from sparsuit._runtime.devices import home_of
from sparsuit._runtime.hardware import Hardware
from sparsuit._runtime.types import Matrix
from sparsuit.estimators.hardware import RunsAnywhere
from sparsuit.estimators.inputs import as_samples
from sparsuit.learning.coding import Coding


class OMPCoder(ClassNamePrefixFeaturesOutMixin, TransformerMixin, RunsAnywhere):
    """Code each sample by a few atoms of a fixed dictionary. It needs no fitting. NaN is a missing entry.

    Parameters
    ----------
    dictionary : array or sparse array, (n_atoms, n_features)
        One atom a row, as in scikit-learn's `SparseCoder`.
    n_nonzero, max_residual, rule, positive, n_jobs, client, device, progress
        As for `omp`.
    structure : Structure, optional
        On the atoms. Codes then follow its groups or its tree, by `struct_omp`.
    sparse_output : bool
        Return codes as a SciPy sparse array.

    See Also
    --------
    omp : The same as a function, with signals in columns.
    DictionaryLearner : It learns the dictionary.

    References
    ----------
    Mallat and Zhang, *Matching Pursuits with Time-Frequency Dictionaries*, IEEE Transactions on Signal Processing 41
    (1993), 3397-3415.

    Examples
    --------
    >>> OMPCoder([[2, 0], [0, 1]], n_nonzero=1).transform([[4, 1]])
    array([[2., 0.]])
    """

    def __init__(
        self,
        dictionary: Any,
        n_nonzero: int | None = None,
        *,
        max_residual: float | None = None,
        rule: Literal["omp", "ols"] = "omp",
        positive: bool = False,
        structure: Any = None,
        sparse_output: bool = False,
        n_jobs: int | None = None,
        client: Any = None,
        device: Any = None,
        progress: bool = True,
    ) -> None:
        self.dictionary = dictionary
        self.n_nonzero = n_nonzero
        self.max_residual = max_residual
        self.rule = rule
        self.positive = positive
        self.structure = structure
        self.sparse_output = sparse_output
        self.n_jobs = n_jobs
        self.client = client
        self.device = device
        self.progress = progress

    def fit(self, X: Any, y: Any = None) -> Self:
        """Check `X`, and note its feature names.

        Parameters
        ----------
        X : array, sparse array or DataFrame, (n_samples, n_features)
            One sample in each row.
        y : None
            It is ignored.

        Returns
        -------
        self
            The coder.
        """
        self._check(X, reset=True)
        return self

    def transform(self, X: Any, client: Any = None) -> Matrix:
        """Code each sample.

        Parameters
        ----------
        X : array or sparse array, (n_samples, n_features)
            It may be a Dask, PyTorch or CuPy array.
        client : dask.distributed.Client, optional
            It replaces the coder's own.

        Returns
        -------
        array or sparse array, (n_samples, n_atoms)
            The codes.
        """
        X, atoms = self._check(X, reset=False)
        hardware = Hardware.of(self.n_jobs, client or self.client, self.device, self.progress, home=home_of(X, atoms))
        fit = Coding(self.n_nonzero, self.positive, self.structure, self.max_residual, self.rule).fit(
            X, atoms, hardware
        )
        return fit.sparse.T if self.sparse_output else fit.coef.T

    def inverse_transform(self, X: Any) -> Matrix:
        """The samples that these codes stand for.

        Parameters
        ----------
        X : array or sparse array, (n_samples, n_atoms)
            The codes.

        Returns
        -------
        array (n_samples, n_features)
            Their product with the dictionary.
        """
        return decoded(X, self._atoms(in_place=False))

    def _atoms(self, *, in_place: bool) -> Matrix:
        return as_numbers("dictionary", self.dictionary, in_place=in_place)

    def _upgrade(self, state: dict[str, Any], version: int) -> dict[str, Any]:
        return {"structure": None} | state

    def _check(self, X: Any, *, reset: bool) -> tuple[Matrix, Matrix]:
        X, atoms = as_samples(self, X, reset=reset), self._atoms(in_place=True)
        if X.shape[1] != atoms.shape[1]:
            raise ValueError(f"X has {X.shape[1]} features, but the dictionary has shape {atoms.shape}: one atom a row")
        return X, atoms

    @property
    def _n_features_out(self) -> int:
        return int(np.shape(self.dictionary)[0])

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.requires_fit, tags.input_tags.sparse, tags.input_tags.allow_nan = False, True, self.structure is None
        return tags


def decoded(X: Any, atoms: Matrix) -> Matrix:
    codes = as_numbers("X", X)
    if codes.shape[1] != atoms.shape[0]:
        raise ValueError(f"X has shape {codes.shape}, but the dictionary has {atoms.shape[0]} atoms")
    home = home_of(X)
    return home.put(codes @ atoms) if home else codes @ atoms
