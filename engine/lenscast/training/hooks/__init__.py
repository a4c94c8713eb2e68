"""All that the training loop does besides taking a step. Each hook owns its state."""
