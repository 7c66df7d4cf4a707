"""OMP, StructOMP and the kernels that they share."""
