"""Lenscast."""
