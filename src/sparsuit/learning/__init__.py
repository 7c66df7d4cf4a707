"""Learn a dictionary: code a batch of samples, move the atoms to fit it, and repeat."""
