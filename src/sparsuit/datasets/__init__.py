"""Seeded generators for the signals and point sets of both papers, and dictionaries to code with."""

from sparsuit.datasets.dictionaries import MATRIX_KINDS, gaussian_matrix, measurement_matrix, overcomplete_dct
from sparsuit.datasets.signals import strongly_sparse_line, structured_signal, weakly_sparse_line
from sparsuit.datasets.subspaces import (
    bases_with_spectrum,
    model_spectrum,
    points_on_bases,
    shifted_atom_bases,
    union_of_subspaces,
)

__all__ = [
    "MATRIX_KINDS", "bases_with_spectrum", "gaussian_matrix", "measurement_matrix", "model_spectrum",
    "overcomplete_dct", "points_on_bases", "shifted_atom_bases", "strongly_sparse_line", "structured_signal",
    "union_of_subspaces", "weakly_sparse_line",
]  # fmt: skip
