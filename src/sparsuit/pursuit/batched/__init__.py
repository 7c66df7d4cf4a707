"""OMP on batches of signals, one atom a step."""
