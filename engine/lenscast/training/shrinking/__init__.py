"""Makes a small, fast run from a finished one."""
