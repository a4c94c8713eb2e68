"""Labelling with a model: proposals, a quick model on frozen features, what to label next, and similar images."""
