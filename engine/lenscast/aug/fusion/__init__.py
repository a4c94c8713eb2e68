"""Fuses neighbouring geometric and colour ops into one pass over the pixels."""
