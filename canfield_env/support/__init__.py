"""What all three packages need and is not about the game: checks, files and extras."""
