"""Scores a model's answers against labels."""
