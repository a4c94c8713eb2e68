import pickle

import numpy as np
import pytest

from lenscast.core.video import Video, VideoError
from support.videos import moving_part, rotate_as_a_phone_does, scene, write_video


def read(path):
    with Video(path) as video:
        return list(video)


@pytest.mark.parametrize("name", ["Prüfung é 検査.MP4", "100%d: a.avi", "a.mkv"])
def test_frames_come_in_rgb_with_their_numbers_and_times(tmp_path, name):
    written = list(moving_part(0, 8))
    frames = read(write_video(tmp_path / name, written, fps=4))
    assert [frame.number for frame in frames] == list(range(8))
    assert [frame.seconds for frame in frames] == pytest.approx([number / 4 for number in range(8)])
    assert all(np.abs(frame.image.astype(int) - image).mean() < 5 for frame, image in zip(frames, written, strict=True))


@pytest.mark.parametrize("degrees", [90, 180, 270])
def test_a_phones_rotation_is_applied(tmp_path, degrees):
    rotate_as_a_phone_does(path := write_video(tmp_path / "a.mov", [scene(0)] * 2), degrees)
    assert np.abs(read(path)[0].image.astype(int) - np.rot90(scene(0), -degrees // 90)).mean() < 5


def test_the_frames_around_damage_are_read(tmp_path):
    data = (path := write_video(tmp_path / "a.avi", moving_part(0, 40))).read_bytes()
    path.write_bytes(data[: len(data) // 2])
    assert 15 < len(read(path)) < 22
    data = bytearray((path := write_video(tmp_path / "a.mp4", moving_part(0, 100))).read_bytes())
    data[len(data) // 4 : len(data) // 3] = bytes(len(data) // 3 - len(data) // 4)
    path.write_bytes(data)
    assert read(path)[-1].seconds == pytest.approx(9.9)


@pytest.mark.parametrize(("kept", "reason"), [(0, "empty"), (2000, "cut off")])
def test_a_file_without_frames_is_refused_quietly(tmp_path, capfd, kept, reason):
    path = write_video(tmp_path / "a.mp4", moving_part(0, 20))
    path.write_bytes(path.read_bytes()[:kept])
    with pytest.raises(VideoError, match=reason) as raised:
        read(path)
    assert str(pickle.loads(pickle.dumps(raised.value))) == str(raised.value)
    assert not capfd.readouterr().err
