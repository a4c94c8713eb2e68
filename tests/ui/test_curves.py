import numpy as np
import pytest
from PySide6.QtCore import QPointF, Qt
from PySide6.QtGui import QFontMetrics
from PySide6.QtTest import QTest

from lenscast_ui.widgets.curves import CurveControls, CurvePlot, legend_text
from lenscast_ui.widgets.series import Series


def series_of(y):
    series = Series()
    for part in np.array_split(np.arange(len(y)), 7):
        series.extend(part, np.asarray(y)[part])
    return series


def test_a_million_points_become_a_few_and_keep_every_spike():
    y = np.random.default_rng(0).random(1_000_000)
    y[123_457], y[900_001], y[5:50] = 9, -9, np.nan
    x, drawn = series_of(y).outline(0, 1e6, 800)
    assert len(x) == 1600
    assert (drawn.max(), drawn.min()) == (9, -9)
    assert abs(x[drawn.argmax()] - 123_457) <= 1250


def test_zoomed_in_the_points_are_the_real_ones():
    y = np.random.default_rng(0).random(100_000)
    x, drawn = series_of(y).outline(500, 600, 800)
    assert np.array_equal(x, np.arange(499, 601)) and np.array_equal(drawn, y[499:601])


def test_smoothing_is_a_moving_mean_that_a_bad_step_does_not_poison():
    y = np.random.default_rng(0).random(100)
    y[40] = np.inf
    _, means = series_of(y).smoothed(0, 99, 800, 1)
    assert means[70] == pytest.approx(y[60:81].mean())
    assert means[45] == pytest.approx(np.delete(y, 40)[35:55].mean())
    assert np.isnan(means).nonzero()[0].tolist() == [40]


@pytest.fixture
def plots(qtbot):
    made = CurvePlot("Loss"), CurvePlot("Rate")
    for plot in made:
        qtbot.addWidget(plot)
        plot.resize(600, 300)
        plot.show()
    made[0].set_curve("train", range(101), 10.0 ** np.linspace(2, -2, 101))
    made[1].set_curve("rate", [0, 50, 100], [0, 0.25, 0.5])
    qtbot.waitUntil(lambda: all(plot.legend.entries for plot in made), timeout=30_000)
    return made


def test_the_cursor_reads_the_values_in_every_linked_plot(qtbot, plots):
    controls = CurveControls(*plots)
    qtbot.addWidget(controls)
    assert plots[0].legend.accessibleName() == "train  0.01"
    place = plots[0].canvas.mapFromScene(plots[0].canvas.view.mapViewToScene(QPointF(50, 50)))
    QTest.mouseMove(plots[0].windowHandle(), plots[0].canvas.mapTo(plots[0], place))
    qtbot.waitUntil(lambda: plots[0].legend.accessibleName() == "step 50, train  1")
    assert plots[1].legend.accessibleName() == "step 50, rate  0.25"
    qtbot.keyClick(plots[0], Qt.Key.Key_Right)
    assert plots[0].legend.accessibleName().startswith("step 52,")


def test_a_gap_in_a_curve_reads_as_a_dash(plots):
    plots[1].extend("rate", [101], [np.nan])
    plots[1].redraw()
    assert plots[1].legend.accessibleName() == "rate  –"


def test_the_log_scale_straightens_a_decay_and_leaves_out_zero(qtbot, plots):
    controls = CurveControls(*plots)
    qtbot.addWidget(controls)
    controls.smoothing.setValue(0)
    controls.log.setChecked(True)
    for plot in plots:
        plot.redraw()
    assert plots[0].canvas.lines["train"].yData == pytest.approx(np.linspace(2, -2, 101))
    assert np.isnan(plots[1].canvas.lines["rate"].yData[0])


def test_ticks_neither_crowd_a_low_plot_nor_rise_above_a_steady_curve(plots):
    plots[1].set_curve("rate", [0, 1], [100, 100])
    plots[1].redraw()
    canvas = plots[1].canvas
    ((_, ticks),) = canvas.left.tickValues(*canvas.view.viewRange()[1], 120)
    assert max(ticks) == 100
    ((spacing, _),) = canvas.left.tickValues(0, 1.06, 55)
    assert spacing * 55 / 1.06 >= 15


@pytest.mark.parametrize("room", [10, 70, 90])
def test_a_crowded_legend_keeps_every_digit(qapp, room):
    shown = legend_text(QFontMetrics(qapp.font()), "validation  0.005892", room)
    assert shown.endswith("  0.005892") and "validation" not in shown
