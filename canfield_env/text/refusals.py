"""Moved to `reading`."""

from canfield_env.text.reading import why_no_draw, why_not

__all__ = ["why_no_draw", "why_not"]
