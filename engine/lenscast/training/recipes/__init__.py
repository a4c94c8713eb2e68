"""The ways in which a model is fitted."""
