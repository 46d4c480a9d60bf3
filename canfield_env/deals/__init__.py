"""A deal, lists of deals, and deal files."""
