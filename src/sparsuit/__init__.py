"""Sparse coding, structured recovery and subspace clustering by greedy pursuit."""

import lazy_loader

# Names load on first use, so that `omp` does not wait for scikit-learn. `__init__.pyi` lists them.
__getattr__, __dir__, __all__ = lazy_loader.attach_stub(__name__, __file__)
__version__ = "0.3.0"
