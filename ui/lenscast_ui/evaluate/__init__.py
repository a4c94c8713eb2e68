"""The Evaluate page, which shows a run's metrics and errors and lets the user fix labels."""
