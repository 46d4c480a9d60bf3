"""Moved."""

from canfield_env.render.ansi import Pen, as_text

__all__ = ["Pen", "as_text"]
