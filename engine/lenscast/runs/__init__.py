"""A run on disk. Nothing here loads torch."""
