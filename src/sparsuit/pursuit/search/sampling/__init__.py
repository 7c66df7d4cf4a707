"""The search with each move drawn by its posterior weight, which gives means and probabilities.

The model: a support F has weight `2 ** -support_bits(F)`. Its coefficients are Gaussian, with the noise's variance
over a *ridge*. The ridge and, unless it is given, the noise's variance are uniform in their logarithms.
"""
