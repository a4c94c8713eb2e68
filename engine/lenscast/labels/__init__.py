"""Samples, their labels and geometry, and the specification of each task."""
