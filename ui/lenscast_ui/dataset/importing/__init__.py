"""The Import tab."""
