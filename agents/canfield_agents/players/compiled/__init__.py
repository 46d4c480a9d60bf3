"""The compiled parts of the players. Only this folder and the engine make their cache stale."""
