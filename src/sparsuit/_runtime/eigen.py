"""The part of a Gram matrix's spectrum that is more than rounding."""

import numpy as np

from sparsuit._runtime.types import Array


def resolved_eigenpairs(gram: Array, least_share: float) -> tuple[Array, Array]:
    """The eigenvalues above this share of the largest, ascending, and their vectors as columns."""
    values, vectors = np.linalg.eigh(gram)
    is_resolved = values > least_share * values[-1]
    return values[is_resolved], vectors[:, is_resolved]
