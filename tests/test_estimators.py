import numpy as np
import pytest
from numpy.testing import assert_allclose
from sklearn.decomposition import SparseCoder
from sklearn.preprocessing import normalize
from sklearn.utils.estimator_checks import parametrize_with_checks

from sparsuit import OMPCoder, StructuredClassifier, StructuredRegressor, SubspaceClustering

RELATIVE_WEIGHTS = {
    f"check_sample_weight_equivalence_on_{kind}_data": "weights are relative" for kind in ("dense", "sparse")
}


@pytest.mark.filterwarnings("ignore:No features were selected")  # the checks fit pure noise
@parametrize_with_checks(
    [StructuredRegressor(), StructuredClassifier(), SubspaceClustering(), SubspaceClustering(3)],
    expected_failed_checks=lambda estimator: RELATIVE_WEIGHTS if hasattr(estimator, "weights_are_counts") else {},
)
def test_scikit_learns_checks(estimator, check):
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
