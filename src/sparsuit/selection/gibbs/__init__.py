"""A compiled Gibbs sampler over the supports of a linear model, of which it sees only a Gram matrix."""
