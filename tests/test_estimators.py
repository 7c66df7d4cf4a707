import numpy as np
import pytest
from numpy.testing import assert_allclose
from sklearn.decomposition import SparseCoder
from sklearn.preprocessing import normalize
from sklearn.utils.estimator_checks import parametrize_with_checks

from sparsuit import DictionaryLearner, OMPCoder, StructuredClassifier, StructuredRegressor, SubspaceClustering
from sparsuit.estimators.inputs import as_samples

RELATIVE_WEIGHTS = {
    f"check_sample_weight_equivalence_on_{kind}_data": "weights are relative" for kind in ("dense", "sparse")
}


@pytest.mark.filterwarnings("ignore:No features were selected")  # the checks fit pure noise
@parametrize_with_checks(
    [
        StructuredRegressor(),
        StructuredClassifier(),
        SubspaceClustering(),
        SubspaceClustering(3),
    ],
    expected_failed_checks=lambda estimator: RELATIVE_WEIGHTS if hasattr(estimator, "weights_are_counts") else {},
)
def test_scikit_learns_checks(estimator, check):
    check(estimator)


class AnyWidthCoder(OMPCoder):
    """The checks' data has many widths, so this makes its atoms to fit."""

    def _check(self, X, *, reset):
        checked = as_samples(self, X, reset=reset)
        return checked, np.random.default_rng(0).standard_normal((3, checked.shape[1])).astype(np.float32)


@parametrize_with_checks(
    [AnyWidthCoder(np.ones((3, 1)), 2), DictionaryLearner(3, max_iter=10)],
    expected_failed_checks=lambda _: {"check_complex_data": "complex samples are welcome"},
)
def test_scikit_learns_checks_on_the_transformers(estimator, check):
    check(estimator)


def test_the_coder_replaces_scikit_learns(rng):
    atoms, X = normalize(rng.standard_normal((30, 12))), rng.standard_normal((9, 12))
    expected = SparseCoder(atoms, transform_n_nonzero_coefs=4).transform(X)
    assert_allclose(OMPCoder(atoms, 4).transform(X), expected, atol=1e-10)
    coder = OMPCoder(atoms, 12, sparse_output=True)
    assert_allclose(coder.inverse_transform(coder.fit_transform(X)), X)
    assert len(coder.get_feature_names_out()) == 30


def test_the_coder_says_which_way_atoms_lie():
    with pytest.raises(ValueError, match="one atom a row"):
        OMPCoder(np.ones((3, 8))).transform(np.ones((2, 3)))
