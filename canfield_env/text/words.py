"""Moved to `saying`."""

from canfield_env.text.saying import describe, instructions

__all__ = ["describe", "instructions"]
