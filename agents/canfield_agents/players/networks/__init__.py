"""The policies that need torch: `cards`, `lstm`, and users' own networks."""
