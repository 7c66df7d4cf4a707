"""Seeded generators for the signals and point sets of both papers, and dictionaries to code with."""

from sparsuit.datasets.dictionaries import MATRIX_KINDS, gaussian_matrix, measurement_matrix, overcomplete_dct
from sparsuit.datasets.signals import strongly_sparse_line, structured_signal, weakly_sparse_line
from sparsuit.datasets.subspaces import union_of_subspaces

__all__ = [
    "MATRIX_KINDS",
    "measurement_matrix",
    "gaussian_matrix",
    "overcomplete_dct",
    "strongly_sparse_line",
    "structured_signal",
    "union_of_subspaces",
    "weakly_sparse_line",
]
