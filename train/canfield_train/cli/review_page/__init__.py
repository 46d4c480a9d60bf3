"""Showing a review: its tables, and the page that `canfield review --html` writes."""
