"""The numerics and the sampler loops. Matrices here are column-major, as BLAS wants them."""
