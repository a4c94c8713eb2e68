"""The light and dark themes. Widgets that paint themselves look up colours by name on each paint."""

import tomllib
from string import Template

from PySide6.QtCore import QObject, Qt, Signal
from PySide6.QtGui import QColor, QFont, QFontDatabase, QPalette
from PySide6.QtWidgets import QApplication

from lenscast_resources import FOLDER

_THEMES = FOLDER / "themes"
_COLOURS = tomllib.loads((_THEMES / "colours.toml").read_text(encoding="utf-8"))
_Role = QPalette.ColorRole
_ROLES = {
    "window": [_Role.Window, _Role.AlternateBase],
    "surface": [_Role.Base, _Role.Button, _Role.ToolTipBase],
    "text": [_Role.WindowText, _Role.Text, _Role.ButtonText, _Role.ToolTipText],
    "faint": [_Role.PlaceholderText],
    "border": [_Role.Mid, _Role.Midlight],
    "accent": [_Role.Highlight, _Role.Accent],
    "accent_text": [_Role.Link],
    "on_accent": [_Role.HighlightedText],
}


class Theme(QObject):
    changed = Signal()

    def __init__(self) -> None:
        super().__init__()
        self.scheme = "light"
        self._choice: str | None = None
        self._installed = False

    def apply(self, scheme: str | None = None) -> None:
        """Style the application as 'light' or 'dark', or with None as the system is, now and when that changes."""
        app = QApplication.instance()
        assert isinstance(app, QApplication)
        self._choice = scheme
        system = "dark" if app.styleHints().colorScheme() == Qt.ColorScheme.Dark else "light"
        if self._installed and self.scheme == (scheme or system):
            return
        if not self._installed:
            self._installed = True
            app.setStyle("Fusion")
            font = app.font()
            font.setFamilies(["Inter", font.family()])
            font.setPointSizeF(max(font.pointSizeF(), 9.75))
            app.setFont(font)
            app.styleHints().colorSchemeChanged.connect(self._follow_system)
        self.scheme = scheme or system
        app.setPalette(self._palette())
        sheet = Template((_THEMES / "style.qss").read_text(encoding="utf-8"))
        app.setStyleSheet(sheet.substitute(_COLOURS[self.scheme], folder=_THEMES.as_posix()))
        self.changed.emit()

    def colour(self, name: str, alpha: float = 1) -> QColor:
        """A colour of `themes/colours.toml`."""
        colour = QColor(_COLOURS[self.scheme][name])
        colour.setAlphaF(alpha)
        return colour

    def class_colour(self, number: int) -> QColor:
        """The colour of a class or a curve, the same in light and dark."""
        series = _COLOURS["series"]
        if number < len(series):
            return QColor(series[number])
        return QColor.fromHslF(number * 0.618034 % 1, 0.6, 0.45 + 0.06 * (number % 3))  # golden steps spread hues

    def code_font(self) -> QFont:
        font = QFontDatabase.systemFont(QFontDatabase.SystemFont.FixedFont)
        font.setPointSizeF(QApplication.font().pointSizeF() - 0.5)
        return font

    def _follow_system(self) -> None:
        self.apply(self._choice)

    def _palette(self) -> QPalette:
        palette = QPalette(self.colour("surface"), self.colour("window"))
        for name, roles in _ROLES.items():
            for role in roles:
                palette.setColor(role, self.colour(name))
        for role in _ROLES["text"]:
            palette.setColor(QPalette.ColorGroup.Disabled, role, self.colour("faint"))
        return palette


theme = Theme()
