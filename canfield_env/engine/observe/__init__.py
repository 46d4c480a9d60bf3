"""The observations, one module each, and the way back from `piles` to a game."""
