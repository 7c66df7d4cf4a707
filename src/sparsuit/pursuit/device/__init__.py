"""The pursuit on a GPU, or on any device of the array API.

It only ever appends well-conditioned atoms. A signal that needs more care, or must drop an atom,
is left for the compiled kernels, so the answers are theirs.
"""
