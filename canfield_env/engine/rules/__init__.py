"""The game: its cards and state, dealing, which moves are legal, and what they do."""
