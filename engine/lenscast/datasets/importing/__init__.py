"""Reads sources into a project's index, and keeps the index in step with their files."""
