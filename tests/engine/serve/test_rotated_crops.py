"""A crop turns a rotated part upright, and what is found in it is turned back."""

import numpy as np
import pytest

from lenscast import Pipeline
from lenscast.labels.masks import region
from lenscast.labels.rotated import RotatedBox

OPS = """
import numpy as np
from lenscast.labels.rotated import RotatedBox

class Bright:
    def answer(self, picture, found):
        box = RotatedBox.around(np.argwhere(picture[..., {channel}].T > 127) + 0.5)
        place = {{"box": box.shape("", 999, 999).box, "polygon": box.corners().tolist(), "angle": box.angle}}
        return {{"objects": [{{"label": "part", "seen_at": box.angle, **place}}]}}
"""


@pytest.mark.parametrize("angle", [-70, 0, 35])
def test_a_mark_on_a_rotated_part_is_found_upright_and_answered_in_place(written, tmp_path, angle):
    part, mark = RotatedBox(120, 100, 150, 70, angle), RotatedBox(125, 100, 50, 14, angle + 20)
    picture, steps = np.zeros((200, 240, 3), np.uint8), []
    for channel, box in enumerate((part, mark)):
        picture[region(box.shape("", 240, 200), 240, 200), channel] = 255
        (tmp_path / f"op{channel}.py").write_text(OPS.format(channel=channel))
        steps.append(
            {"name": f"op{channel}", "op": "python", "code": f"op{channel}.py", "class": "Bright", "gives": ["objects"]}
        )
    (found,) = Pipeline(written(steps[0], "crop", steps[1]), trust=True).predict(picture)["objects"]
    assert [found["seen_at"], found["angle"]] == pytest.approx([20, mark.angle], abs=2)
    assert np.array(found["polygon"]) == pytest.approx(mark.corners(), abs=2)
    assert found["box"] == pytest.approx(mark.shape("", 240, 200).box, abs=2)
