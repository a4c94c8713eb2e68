"""The first page, and how data gets into a project."""
