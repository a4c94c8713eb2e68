"""The Augment page, which edits a chain with a live preview."""
