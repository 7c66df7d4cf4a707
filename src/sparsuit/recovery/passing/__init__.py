"""Expectation propagation, for large and well-mixed problems."""
