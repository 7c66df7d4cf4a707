"""Each module's `jobs(seed)` gives pairs of a name and a function that prepares a `Job`."""
