"""`Task` has moved to `track`."""

from canfield_agents.tracks.track import Task

__all__ = ["Task"]
