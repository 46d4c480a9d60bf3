"""The learning itself: MaskablePPO, its networks, and its state between two updates."""
