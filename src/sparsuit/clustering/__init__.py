"""Graphs of points, their spectral cuts, and the subspaces of the clusters."""
