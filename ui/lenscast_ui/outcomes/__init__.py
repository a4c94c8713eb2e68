"""A model's answer drawn beside the label, for the Train and Evaluate pages."""
