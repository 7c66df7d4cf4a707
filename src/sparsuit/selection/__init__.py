"""Structured feature selection for generalised linear models."""
