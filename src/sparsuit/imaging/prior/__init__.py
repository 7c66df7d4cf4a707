"""The non-local prior: similar patches lie near one subspace.

`matching.py` finds each patch's group, `shrinkage.py` filters the groups, and `tiles.py` runs both over an image.
"""
