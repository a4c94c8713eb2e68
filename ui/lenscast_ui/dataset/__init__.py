"""The Data page, and the grids and overlays that other pages use."""
