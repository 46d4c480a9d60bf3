"""Training the planner's value network."""
