"""Images from linear measurements: `rounds.py` alternates between a prior and the fit in `measurements.py`."""
