"""A game in words: its moves, reading those that people type, and why one is refused."""
