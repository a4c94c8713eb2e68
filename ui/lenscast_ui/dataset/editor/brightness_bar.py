"""The sliders that change how bright an image looks. They change no file, and nothing that a model sees."""

from PySide6.QtCore import Qt
from PySide6.QtWidgets import QSlider, QWidget

from lenscast_ui.dataset.editor.zoom import ZoomView
from lenscast_ui.widgets.buttons import Button
from lenscast_ui.widgets.layout import row
from lenscast_ui.widgets.text import Text

_STEPS = 50  # to either side


class BrightnessBar(QWidget):
    """It acts only while it is shown, so that an altered view is never taken for the image. `button` shows it."""

    def __init__(self, view: ZoomView) -> None:
        super().__init__()
        self._view = view
        self.button = Button("", "brightness", "quiet", self._toggle, tip="Brightness and contrast, for viewing (I)")
        self.button.setCheckable(True)
        self.brightness, self.contrast = self._slider("Brightness"), self._slider("Contrast")
        self.reset_button = Button("Reset", kind="quiet", on_click=self._reset)
        brightness = Text("Brightness", "caption"), (self.brightness, 1)
        contrast = Text("Contrast", "caption"), (self.contrast, 1)
        self.setLayout(row(*brightness, 12, *contrast, 4, self.reset_button, margin=(6, 0, 0, 0)))
        self.hide()

    def _slider(self, name: str) -> QSlider:
        slider = QSlider(Qt.Orientation.Horizontal)
        slider.setRange(-_STEPS, _STEPS)
        slider.setAccessibleName(name)
        slider.valueChanged.connect(self._apply)
        return slider

    def _toggle(self) -> None:
        self.setVisible(self.button.isChecked())
        (self.brightness if self.button.isChecked() else self._view).setFocus()
        self._apply()

    def _reset(self) -> None:
        self.brightness.setValue(0)
        self.contrast.setValue(0)

    def _apply(self) -> None:
        share = self.button.isChecked() / _STEPS
        self._view.set_tone(self.brightness.value() * share, self.contrast.value() * share)
