"""Moved to `deal`."""

from canfield_env.deals.deal import deal_of_entry

__all__ = ["deal_of_entry"]
