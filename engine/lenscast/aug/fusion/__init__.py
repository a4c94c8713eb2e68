"""Fuses consecutive geometric and colour ops into one pass over the pixels."""
