"""Draws a model's predictions beside the labels, for the Train and Evaluate pages."""
