"""A run's records as batches of tensors."""
