"""The two papers' theory as tools. Points are rows, and bases are columns."""

from sparsuit.diagnostics.conditions import (
    basis_pursuit_angle_condition,
    basis_pursuit_dual_condition,
    bounded_union_condition,
    coherence_condition,
    disjoint_condition,
    exact_recovery_condition,
)
from sparsuit.diagnostics.covering import covering_diameter, covering_radius, inradius
from sparsuit.diagnostics.geometry import (
    bounded_union_constant,
    cross_spectrum,
    mutual_coherence,
    overlap,
    principal_angles,
)
from sparsuit.diagnostics.guarantees import (
    compressible_budget,
    constrained_error_bounds,
    greedy_budget,
    measurements_needed,
    penalised_error_bound,
    restricted_eigenvalues,
    vector_complexity,
    weak_sparsity_budget,
)
from sparsuit.diagnostics.quantities import Condition, Quantity
from sparsuit.diagnostics.report import SubspaceReport, subspace_report
from sparsuit.metrics import exact_feature_selection

__all__ = [
    "Condition", "Quantity", "SubspaceReport", "basis_pursuit_angle_condition", "basis_pursuit_dual_condition",
    "bounded_union_condition", "bounded_union_constant", "coherence_condition", "compressible_budget",
    "constrained_error_bounds", "covering_diameter", "covering_radius", "cross_spectrum", "disjoint_condition",
    "exact_feature_selection", "exact_recovery_condition", "greedy_budget", "inradius", "measurements_needed",
    "mutual_coherence", "overlap", "penalised_error_bound", "principal_angles", "restricted_eigenvalues",
    "subspace_report", "vector_complexity", "weak_sparsity_budget",
]  # fmt: skip
