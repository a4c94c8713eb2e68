"""Renders synthetic, labelled images of text from fonts and a pattern or words."""
