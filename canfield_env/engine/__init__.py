"""All of the game that is compiled. Private: kernels check no bounds, so callers validate first."""
