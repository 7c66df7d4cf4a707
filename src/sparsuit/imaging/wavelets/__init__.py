"""The wavelet-tree prior, for images that are exactly sparse."""
