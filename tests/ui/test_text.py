from PySide6.QtGui import QFontMetrics

from lenscast_ui.widgets.text import elide


def test_a_shortened_text_never_ends_within_a_number(qapp):
    metrics, text = QFontMetrics(qapp.font()), "Escapes 1,250 or 57.5% of them"
    shown = {elide(metrics, text, width) for width in range(metrics.horizontalAdvance(text) + 5)}
    ends = {each.rstrip("… ").rpartition(" ")[2] for each in shown}
    assert text in shown
    assert {end for end in ends if end[:1].isdigit()} == {"1,250", "57.5", "57.5%"}
