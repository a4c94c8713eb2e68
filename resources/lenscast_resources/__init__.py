"""Icons, themes and presets."""
