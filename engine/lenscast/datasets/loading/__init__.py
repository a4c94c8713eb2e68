"""Decodes, caches and augments records, and groups them into batches."""
