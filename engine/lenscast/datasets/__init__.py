"""Data sets: their formats, the index of a project, and the ways to feed them to a model."""
