"""Pictures of results. Each function draws on `ax`, or on new axes, and returns them."""

from sparsuit.plot.clusters import affinity, cross_spectra, montage, phase_diagram, tracks
from sparsuit.plot.dictionary import atoms
from sparsuit.plot.selection import inclusion
from sparsuit.plot.signals import recovery, selection_path

__all__ = [
    "affinity",
    "atoms",
    "cross_spectra",
    "inclusion",
    "montage",
    "phase_diagram",
    "recovery",
    "selection_path",
    "tracks",
]
