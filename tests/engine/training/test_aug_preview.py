"""What the editor shows, without a window."""

import numpy as np
import pytest

from lenscast.aug import Chain
from lenscast.aug.advice import advise
from lenscast.aug.catalog import REGISTERED
from lenscast.aug.chain import default_chain
from lenscast.datasets.loading.loader import Loader
from lenscast.labels.records import Record
from lenscast.labels.task_spec import TASKS
from lenscast.training.aug_preview import Request, palette, preview
from support.drawn_projects import boxed, classified, make_project


@pytest.fixture(scope="module")
def parts(tmp_path_factory):
    return make_project(tmp_path_factory.mktemp("parts"), boxed(16), "detect")


def show(project, text, **options):
    return preview(Request(project.folder, 0, text, **options))


def pixels(shown):
    return [draw.image.tobytes() for draw in shown.draws]


def test_a_draw_is_what_training_makes(tmp_path):
    project, text = make_project(tmp_path, boxed(1), "detect"), "PhotoComposer => Mosaic@0.5 => Elastic => Rotate"
    shown = show(project, text)
    loader = Loader(project, project.index.get(project.index.ids()), project.config, shown.size, Chain(text))
    for epoch, draw in enumerate(shown.draws):
        trained = loader.load_batch(epoch, [0])[0].finish()
        assert np.array_equal(draw.image, trained.image)
        assert np.array_equal(draw.boxes, trained.boxes)


def test_rolling_pinning_and_stopping(parts):
    first, rolled = show(parts, "Rotate => Noise"), show(parts, "Rotate => Noise", roll=1)
    assert len(set(pixels(first) + pixels(rolled))) == 24
    assert not {each.id for each in first.originals} & {each.id for each in rolled.originals}
    pinned = show(parts, "Rotate", roll=5, pinned=first.originals[2].id)
    assert ([each.id for each in pinned.originals], len(pinned.draws)) == ([first.originals[2].id], 12)
    stopped = show(parts, "Flip => (Grey => Invert) => Noise", stop=(1, 0))
    assert (pixels(stopped), stopped.steps[0]) == (pixels(show(parts, "Flip => Grey")), ["Flip", "Grey"])


def test_a_slider_changes_its_own_step_and_not_the_others_luck(parts):
    weak, strong = (show(parts, f"Noise(sigma={sigma}) => Rotate => Flip@0.5") for sigma in (1, 40))
    assert [draw.boxes.tolist() for draw in weak.draws] == [draw.boxes.tolist() for draw in strong.draws]


def test_each_step_that_is_on_has_a_cost_however_rare(parts):
    ms = show(parts, "Flip => (Grey || Defocus)@0.0001 => !Noise").ms
    assert set(ms) == {(0,), (1,), (1, 0), (1, 1)}
    assert min(ms.values()) > 0
    assert ms[1,] == pytest.approx((ms[1, 0] + ms[1, 1]) / 2)


def test_every_op_has_a_thumbnail_and_a_summary(parts):
    entries = palette(parts.folder, 0)
    assert [entry.step.name for entry in entries if entry.summary and entry.thumbnail is not None] == [*REGISTERED]


def test_objects_cropped_away_are_blamed_on_their_step(parts):
    ((path, message),) = [each for each in show(parts, "Flip => Crop(width=8, height=8)").advice if "cut" in each[1]]
    assert (path, message.startswith("Crop cut away")) == ((1,), True)


@pytest.mark.parametrize(
    ("task", "classes", "text", "words"),
    [
        ("text-recognize", [], "Grey => Flip@0.1", "Flip mirrors text"),
        ("text-detect", ["text"], "PhotoComposer", "Flip mirrors text"),
        ("text-recognize", [], "ResizedCrop", "cuts off letters"),
        ("classify", list("0123456789"), "QuarterTurn", "digits or letters"),
        ("classify", ["turn_left", "turn_right"], "Flip", "swaps left and right"),
        ("classify", ["Red apple", "Green apple"], "Grey@0.5", "changes colours"),
        ("classify", ["a", "b"], "BGR2RGB", "red and blue swapped"),
        ("regress", [], "MixUp", "cannot be mixed"),
    ],
)
def test_a_harmful_step_is_warned_of(task, classes, text, words):
    ((_, message),) = advise(Chain(text), TASKS[task], classes, [], {})
    assert words in message
    assert advise(Chain(f"!({text})"), TASKS[task], classes, [], {}) == []


@pytest.mark.parametrize("task", ["classify", "detect", "segment", "text-detect", "text-recognize", "regress"])
def test_the_default_chains_draw_no_warning(task):
    assert advise(Chain(default_chain(task)), TASKS[task], ["cat", "dog"], [], {}) == []


def test_a_step_that_dominates_the_time_is_named():
    def warnings(flip_ms, defocus_ms):
        return advise(Chain("Flip => Defocus"), TASKS["classify"], [], [], {(0,): flip_ms, (1,): defocus_ms})

    ((path, message),) = warnings(1, 9)
    assert (path, message.startswith("Defocus takes 90%")) == ((1,), True)
    assert warnings(0.01, 0.09) == warnings(9, 1) == []


def test_the_preview_has_the_shape_of_the_network_s_input(tmp_path):
    lines = make_project(tmp_path / "lines", [Record("a.png", text="word")], "text-recognize")
    height, width, _ = show(lines, "").draws[0].image.shape
    assert height <= 64 and width == round(height * 80 / 60), "a line keeps its shape"
    project = make_project(tmp_path / "classes", classified(a=1, b=1))
    project.configure({"core.image_size": 48})
    assert {draw.image.shape for draw in show(project, "Rotate(expand=true)").draws} == {(48, 48, 3)}


@pytest.mark.parametrize(
    ("task", "settings", "aspect"),
    [
        ("detect", {}, 4 / 3),
        ("detect", {"datasets.region": [0, 0, 1, 0.5]}, 8 / 3),
        ("segment", {"datasets.tile": 40}, 1),
    ],
)
def test_the_draws_have_the_shape_that_the_network_will_see(tmp_path, task, settings, aspect):
    project = make_project(tmp_path, boxed(4), task)
    project.configure(settings)
    for draw in preview(Request(project.folder, 0, "")).draws:
        assert draw.image.shape[1] / draw.image.shape[0] == pytest.approx(aspect, rel=0.02)
