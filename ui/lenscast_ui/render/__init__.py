"""The dialog that renders labelled text."""
