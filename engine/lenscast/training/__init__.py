"""The loop, its hooks, and the trainer that takes a run from its data to its best model."""
