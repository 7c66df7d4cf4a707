"""Ridge regression on the regions that a support fills, for a solid object under a blur.

Evenly spaced spikes predict such an object's measurements as well as it does, and take fewer bits than a signal that
is dense everywhere. They take more than one that is dense only there.
"""

import numpy as np
from scipy import sparse

from sparsuit._runtime.checks import dense
from sparsuit._runtime.types import Array
from sparsuit.recovery.estimate import Estimate
from sparsuit.recovery.ridge import made_positive, ridge_estimate
from sparsuit.recovery.task import Shared, Task

# A column is like a member if it has this share of the highest correlation with it. Under a Gaussian blur that is 1.2
# widths away: half the gap between spikes whose ripple is just hidden by noise of a tenth.
_ALIKE = 0.7
# A region is worth trying if it takes the place of this many members, on average.
_FILLED = 2.0
# The most products of one column with another that it may take.
_MOST_PRODUCTS = 1 << 24


def ridge_on_regions(task: Task, sparse_estimate: Estimate) -> Estimate | None:
    """None if the estimate's likely features are apart, or fill everything."""
    shared, problem = task.shared, task.shared.problem
    size = round(sparse_estimate.probability.sum())
    members = np.sort(np.argsort(-sparse_estimate.probability, kind="stable")[:size])
    if problem.has_operators or len(problem.matrices) > 1 or not _FILLED < size <= _MOST_PRODUCTS / problem.n_atoms:
        return None
    is_alike = _alike_columns(shared, members)
    overlaps = is_alike.astype(np.float32) @ is_alike.T
    if size < _FILLED * np.count_nonzero(np.count_nonzero(overlaps, axis=1) == 1):  # too many are regions alone
        return None
    features, n_regions = np.flatnonzero(is_alike.any(axis=0)), sparse.csgraph.connected_components(overlaps)[0]
    if size < _FILLED * n_regions or len(features) > problem.n_atoms / 2 + size:
        return None

    matrix = problem.matrices[0]
    within = task.under(shared.with_matrix((matrix.tocsc() if sparse.issparse(matrix) else matrix)[:, features]))
    estimate = ridge_estimate(within)
    estimate = made_positive(within, estimate) if shared.positive else estimate

    def widened(values: Array) -> Array:
        whole = np.zeros((*values.shape[:-1], problem.n_atoms), values.dtype)
        whole[..., features] = values
        return whole

    return estimate._replace(
        coef=widened(estimate.coef),
        std=widened(estimate.std),
        probability=widened(estimate.probability),
        bits=estimate.bits + 2 * n_regions * np.log2(problem.n_atoms),  # where each region is, and how large
    )


def _alike_columns(shared: Shared, members: Array) -> Array:
    """For each member, whether each feature is like it."""
    matrix, divisors = shared.problem.matrices[0], shared.divisors(0, False)
    own = dense((matrix.tocsc() if sparse.issparse(matrix) else matrix)[:, members]) / divisors[members]
    correlations = (own.conj().T @ matrix / divisors).real
    nearest = np.partition(correlations, -2, axis=1)[:, -2:-1]  # the highest is the member's own
    return correlations > _ALIKE * nearest
