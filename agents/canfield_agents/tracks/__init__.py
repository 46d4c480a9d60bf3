"""The benchmark: its tracks, the task that a learner is given, and the entries that come of it."""
