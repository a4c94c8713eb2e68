"""Labelled pictures of text, from fonts and a pattern or words."""
