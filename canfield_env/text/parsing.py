"""Moved to `reading`."""

from canfield_env.text.reading import parse_move

__all__ = ["parse_move"]
