"""Choose the kernel's fastest form for a job, by an estimate of each one's time."""

import numpy as np

from sparsuit._runtime.compiler.rows import SparseRows
from sparsuit.pursuit.batched.workspace import Signals
from sparsuit.pursuit.dictionary import GRAM_BYTES, Dictionary, with_gram, with_rough, with_rounded
from sparsuit.pursuit.request import Request

# Rough seconds for one multiply-add. Only their ratios and order of magnitude matter.
_IN_INTEGERS, _IN_BLAS, _FROM_CACHE, _SCATTERED = 6e-12, 1.5e-11, 6e-11, 1e-9


def choose_form(
    dictionary: Dictionary, sample: Signals, request: Request, n_signals: int, n_steps: int, n_jobs: int | None
) -> tuple[Dictionary, float]:
    """Add what the fastest form needs. Also estimate the seconds that a signal takes."""
    _, n_channels, length = sample.values.shape
    n_columns = len(dictionary.norms)
    n_steps *= n_columns // dictionary.stride
    pairs = n_steps**2 / 2
    if isinstance(dictionary.rough, SparseRows):
        entries = len(dictionary.rough.values)
        product = _SCATTERED * entries
        gram = _SCATTERED * (float(np.sum(np.diff(dictionary.rough.starts) ** 2.0)) + 3 * n_columns**2)
        crossing, exact_gram = _SCATTERED * pairs * entries / n_columns, _SCATTERED * n_columns**2
    else:
        product = length * n_columns * (_IN_BLAS if n_signals >= 16 else _FROM_CACHE)
        gram = exact_gram = n_columns**2 * (_IN_BLAS * length / 2 + _SCATTERED)
        crossing = pairs * (2 * _FROM_CACHE * length + 4 * _SCATTERED)
    shared = n_steps * (1e-7 + 3 * _FROM_CACHE * n_columns * n_channels)
    shared += 0 if len(sample.atoms) else n_channels * product
    by_residual = shared + n_steps * product + 2 * crossing
    by_gram = shared + _FROM_CACHE * pairs * n_columns + crossing

    is_masked = sample.observed.shape[1] > 0
    is_plain = not (is_masked or request.ols or request.positive or request.ridge)
    has_peaks = (
        is_plain and n_channels * n_columns == dictionary.stride and not isinstance(dictionary.rough, SparseRows)
    )
    if has_peaks:
        scan = n_columns * length * (_IN_INTEGERS if n_signals >= 16 else _FROM_CACHE / 2)
        by_residual = n_steps * (4e-7 + 3 * _SCATTERED * length + scan) + 2 * crossing

    if is_masked or 2 * n_columns**2 > GRAM_BYTES or gram > n_signals * (by_residual - by_gram):
        return with_rounded(dictionary) if has_peaks else with_rough(dictionary, masked=is_masked), by_residual
    exact = 10 * n_columns**2 <= GRAM_BYTES and exact_gram < n_signals * crossing
    return with_gram(with_rough(dictionary, masked=False), exact=exact, n_jobs=n_jobs), by_gram - exact * crossing
