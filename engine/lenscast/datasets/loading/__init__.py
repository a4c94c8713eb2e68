"""Turns records into decoded, augmented batches."""
