"""The Browse tab: filters, the grid and the table."""
