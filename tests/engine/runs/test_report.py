import csv
import math
import re
from html.parser import HTMLParser

import lenscast
from lenscast.runs.history import History
from lenscast.runs.lifecycle import create_run
from lenscast.runs.report import write_report
from support.drawing import QUICK, draw_shapes
from support.written_runs import log, started, steps, validated


class Page(HTMLParser):
    def __init__(self, path):
        super().__init__()
        self.tags, self.links, self.texts = [], [], []
        self.feed(path.read_text(encoding="utf-8"))

    def handle_starttag(self, tag, attributes):
        self.tags.append(tag)
        self.links += [value for name, value in attributes if name in ("src", "href")]

    def handle_data(self, text):
        self.texts.append(text.strip())


def test_training_leaves_a_report_that_needs_no_other_file_and_keeps_names_as_text(tmp_path):
    source = draw_shapes(tmp_path / "shapes", 15)
    draw_shapes(tmp_path / "twins", {"disc": 15}, seed=1).joinpath("disc").rename(source / "&lt;i&gt; é")
    run = lenscast.train(lenscast.import_data(source, tmp_path / "project"), settings=QUICK | {"core.epoch_num": 0})
    page = Page(run.folder / "report.html")
    assert {"&lt;i&gt; é", f"{run.metrics['accuracy']:.1%}", "Confusion matrix"} <= set(page.texts)
    assert page.links and all(link.startswith("data:image/jpeg") for link in page.links)
    assert not {"script", "link"} & set(page.tags)
    assert not any(str(tmp_path) in text for text in page.texts)


def test_the_csv_has_each_step_once_after_a_resume(shapes_project):
    run = create_run(shapes_project)
    log(run, started(), *steps(1, 4), validated(4, 0.5), *steps(5, 7), validated(7, 0.6))
    log(run, started(5), *steps(6, 8, lambda step: 9), validated(8, 0.75))
    with write_report(run).with_name("metrics.csv").open(encoding="utf-8-sig") as file:
        rows = list(csv.DictReader(file))
    assert [int(row["step"]) for row in rows] == list(range(1, 9))
    assert [float(row["loss"]) for row in rows[3:]] == [0.25, 0.2, 9, 9, 9]
    assert [row["val_accuracy"] for row in rows] == ["", "", "", "0.5", "", "", "", "0.75"]


def test_a_history_reads_only_what_is_new(shapes_project):
    run = create_run(shapes_project)
    log(run, started(), *steps(1, 2))
    history = History(run)
    log(run, *steps(3, 3))
    history.update()
    assert list(history.curves["loss"].steps) == [1, 2, 3]


def test_a_long_run_that_diverged_has_a_small_report_that_says_so(shapes_project):
    run = create_run(shapes_project)
    log(run, started(), *steps(1, 20_000, lambda step: math.nan if step > 19_000 else 1 / step))
    html = write_report(run).read_text(encoding="utf-8")
    assert "diverging" in html and "no model yet" in html
    assert len(html) < 50_000 and not re.search(r"\bnan\b", html)


def test_a_loss_that_exploded_is_still_drawn(shapes_project):
    run = create_run(shapes_project)
    log(run, started(), *steps(1, 30, lambda step: 10.0**step))
    assert "1e+30" in Page(write_report(run)).texts


def test_a_run_that_never_began_has_a_report(shapes_project):
    assert "This run has no model yet." in Page(write_report(create_run(shapes_project))).texts
