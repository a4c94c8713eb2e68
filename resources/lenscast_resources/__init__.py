"""Icons, themes and presets."""

from pathlib import Path

FOLDER = Path(__file__).parent
