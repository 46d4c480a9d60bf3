"""Moved."""

from canfield_env.render.picture import write_gif

__all__ = ["write_gif"]
