"""The search agent: candidate moves race on shuffles of the unseen cards."""
