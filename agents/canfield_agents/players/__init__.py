"""The built-in agents, and the adapters for trained models."""
