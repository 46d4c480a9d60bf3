"""Positions of the open game in which every move's verdict is proved."""
