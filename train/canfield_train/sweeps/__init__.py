"""Sweeps: several seeds of one config, and searches for settings."""
