"""Run folders: their settings, checkpoints and curves, and the loop that fills them."""
