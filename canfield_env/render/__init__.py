"""Pictures of the game, as text and as images. All are drawn from the `piles` observation."""
