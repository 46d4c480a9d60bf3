"""A game in words: saying it, reading a typed move, and finding the move in a model's reply."""
