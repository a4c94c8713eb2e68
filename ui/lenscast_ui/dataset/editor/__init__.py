"""The image editor, which shows one sample at full size and edits its labels."""
