"""The networks `cards`, `moves` and `lstm`, their kernels, and users' own networks."""
