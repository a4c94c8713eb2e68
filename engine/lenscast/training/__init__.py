"""Training: `setup` builds a run's context, a recipe plans its stages, and the `trainer` runs them in the `loop`."""
