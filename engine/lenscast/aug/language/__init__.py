"""The chain language: its syntax tree, and edits to that tree."""
