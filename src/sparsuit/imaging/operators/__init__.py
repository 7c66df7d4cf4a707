"""Ready measurement operators. Each is SciPy's `LinearOperator`, and takes the pixels in C order."""
