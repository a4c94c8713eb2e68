import pytest

import lenscast
from lenscast_ui.dataset.importing.formats import without_flags
from support.drawing import draw_masks
from support.gestures import words


@pytest.mark.parametrize(
    ("message", "expected"),
    [
        ("Say which, with --task.", "Say which."),
        ("Say which column to predict, with --target: a, b.", "Say which column to predict: a, b."),
        (
            "If so, give --masks binary.",
            "If so, import the data with the masks “Black and white” under “Task and format”.",
        ),
        (
            "It can also be read with --format voc --task segment, or --format yolo.",
            "It can also be read with the format “Pascal VOC” and the task “Segmentation”, or the format “YOLO”; "
            "press Format under Sources.",
        ),
        ("a was read as masks for segment.", "a was read as “Images with masks”, for segmentation."),
        (
            "The masks are read as binary: so. To read them as indices or colours, import again with --masks.",
            "The masks are read as “Black and white”: so. To change that, choose under Masks.",
        ),
        ("a --task b.png cannot be read.", "a --task b.png cannot be read."),
    ],
)
def test_messages_name_controls_in_place_of_flags(message, expected):
    assert without_flags(message) == expected


def test_the_import_tab_names_no_flag(tmp_path, data_page, settle):
    project = lenscast.import_data(draw_masks(tmp_path / "data", 6), tmp_path / "project")
    page = data_page(project)
    page.tabs.setCurrentIndex(2)
    settle(page)
    assert "--masks" in " ".join(project.warnings)
    assert "choose under Masks" in words(page) and " --" not in words(page)
