"""Playing agents on deals, and what is made of the results."""
