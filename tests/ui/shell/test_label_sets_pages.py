"""The Evaluate page of a multi-label run: each label's threshold, verdicts, and fixing labels."""

import numpy as np
import pytest

import lenscast
from lenscast.runtime.metrics.multi_label import label_limits
from lenscast.runtime.signature import ImageInput, Signature
from support.gestures import choose, click, words
from support.labelled_sets import COLOURS, draw_label_sets
from support.scored_runs import scored_run


@pytest.fixture
def page(window, open_page, until, tmp_path):
    """Its run is right, but for rust in the first picture, which has no label."""
    draw_label_sets(tmp_path / "data" / "train", 8, seed=1)
    sets = draw_label_sets(tmp_path / "data" / "val", 16)
    project = lenscast.import_data(tmp_path / "data", tmp_path / "project")
    logits = np.array([[4.0 if name in labels else -4.0 for name in COLOURS] for labels in sets.values()])
    logits[0, 2] = 3
    seen = ImageInput(width=8, height=8, mean=(0, 0, 0), std=(1, 1, 1))
    signature = Signature(task=project.task, head_version=2, classes=[*COLOURS], input=seen, thresholds={"score": 0.5})
    scored_run(project, signature, logits)
    page = open_page(window, project, "evaluate")
    until(page.subtitle.text)
    return page


def open_tab(results, title):
    (number,) = (number for number in range(results.tabs.count()) if results.tabs.tabText(number).startswith(title))
    click(results.tabs, results.tabs.tabRect(number).center())
    return results.view


def test_thresholds_verdicts_and_fixes(page, until):
    results, run = page.results, page.results.result.run
    assert "IoU" not in words(page)
    open_tab(results, "Likely wrong labels (1)")
    results.samples.step(0)
    assert results.inspector.verdict.text() == "False rust"
    click(results.fixes.accept)
    until(lambda: run.project.index.get([results.samples.outcomes[0].id])[0].labels == ["rust"])

    view = open_tab(results, "Threshold")
    choose(view.subject, "rust")
    view.dial.field.setValue(0.97)
    click(view.dial.keep)
    until(lambda: page.results.result.evaluation.metrics["accuracy"] == 1)
    assert label_limits(run.record.signature) == {"burr": 0.5, "dent": 0.5, "rust": 0.97}
    assert not run.record.signature.details.inspects

    view = open_tab(page.results, "Pass or reject")
    view.defects.menu().aboutToShow.emit()
    view.defects.menu().actions()[0].trigger()
    assert (view.defects.text(), view.figures.rejects.value.text()) == ("dent, rust", "0 of 4")
    click(view.dial.keep)
    until(lambda: page.results.result.signature.details.rules.good_labels == ["burr"])
