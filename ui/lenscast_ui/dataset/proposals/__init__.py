"""Asking a model for proposals, and reviewing them."""
