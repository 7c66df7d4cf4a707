"""All that touches numba's internals: options, the cache, SIMD values and calls back to Python."""
