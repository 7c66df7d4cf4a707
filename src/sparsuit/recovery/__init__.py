"""Bayesian recovery by message passing, with a structure as the prior."""
