"""Tools that know nothing of Canfield: compiling, bit sets, vectors and random numbers."""
