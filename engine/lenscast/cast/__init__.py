"""Export, and the proof that an export works."""
