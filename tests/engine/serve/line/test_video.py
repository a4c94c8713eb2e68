"""Videos and live streams, their triggers, and ops that fail."""

import re
import threading
from urllib.request import urlopen

import cv2
import pytest
import tomlkit

import lenscast
from lenscast.core.errors import LenscastError
from lenscast.runtime.frame_sources import without_credentials
from lenscast.serve.line.inspection import Fault, Inspection
from support import tiny_bundles as tiny
from support.line import BAD, GOOD, PATIENCE, free_port, rows, streaming, until, watching


def film(path, pictures, codec="FFV1"):
    writer = cv2.VideoWriter(str(path), cv2.VideoWriter.fourcc(*codec), 10, (tiny.WIDTH, tiny.HEIGHT))
    for picture in pictures:
        writer.write(picture[..., ::-1].copy())
    writer.release()
    return path


def part_at(left):
    return tiny.scene([("red", [left, 64, left + 32, 96])])


def test_every_frame_of_a_video_has_one_row_even_if_it_is_stopped(inspector, tmp_path, out):
    video = film(tmp_path / "belt.avi", [GOOD, GOOD, BAD] * 4)
    assert lenscast.watch(inspector, video, out=out, count=5).pictures == 5
    counts = lenscast.watch(inspector, video, out=out)
    assert (counts.pictures, counts.rejected, counts.dropped) == (7, 3, 0)
    assert [(row["frame"], row["passes"]) for row in rows(out)] == [(str(n), str(n % 3 < 2).lower()) for n in range(12)]


def test_damaged_and_missing_frames_are_errors_and_shift_no_number(inspector, tmp_path, out):
    video = film(tmp_path / "belt.avi", [GOOD] * 8, "MJPG")
    data = video.read_bytes()
    starts = [found.start() for found in re.finditer(b"\xff\xd8\xff", data)]
    video.write_bytes(data[: starts[2]].ljust(starts[3] - 8, b"\0") + data[starts[3] - 8 : starts[5] - 8])
    for count in (3, None, None):
        lenscast.watch(inspector, video, out=out, count=count)
    verdicts = "pass", "pass", "error", "pass", "pass", "error"
    assert [(int(row["frame"]), row["verdict"]) for row in rows(out)] == list(enumerate(verdicts))
    assert "states 8 frames, but has 5" in rows(out)[-1]["reasons"]


def test_an_interval_follows_the_videos_clock(inspector, tmp_path, out):
    lenscast.watch(inspector, film(tmp_path / "belt.avi", [GOOD] * 12), out=out, trigger="0.5s")
    assert [row["frame"] for row in rows(out)] == ["0", "5", "10"]


def test_each_part_that_comes_to_rest_is_judged_once_and_the_empty_view_never(inspector, tmp_path):
    stop = [*map(part_at, range(0, 96, 16)), *[part_at(96)] * 8, *map(part_at, range(112, 224, 16))]
    passing_by = list(map(part_at, range(0, 224, 16)))
    video, seen = film(tmp_path / "belt.avi", [GOOD] * 6 + stop + [GOOD] * 8 + passing_by + stop + [GOOD] * 8), []
    assert lenscast.watch(inspector, video, trigger="rest", listener=seen.append).pictures == 2
    assert [event.answer["objects"][0]["box"][0] for event in seen[1:]] == pytest.approx([96, 96], abs=1)
    for _ in range(3):  # a new start goes on as the first would have
        lenscast.watch(inspector, video, trigger="rest", out=tmp_path / "out", count=1)
    assert [int(row["frame"]) for row in rows(tmp_path / "out")] == [event.frame.number for event in seen[1:]]


def test_a_lost_camera_fails_once_and_is_reconnected(inspector, out):
    port, shown = free_port(), [GOOD]
    address = f"http://user:secret@127.0.0.1:{port}/video?password=secret"
    with pytest.raises(LenscastError, match="cannot be opened") as caught:
        lenscast.watch(inspector, address)
    camera = streaming(port, lambda: shown[0])
    camera.__enter__()
    with watching(inspector, address, out=out, metrics=0) as station:
        assert station.next().passes
        camera.__exit__(None, None, None)
        lost = until(lambda: (result := station.next()).fault and result)
        assert (lost.fault, lost.passes) == (Fault.SOURCE_LOST, False)
        until(lambda: not station.statuses[-1].connected)
        shown[0] = BAD
        with streaming(port, lambda: shown[0]):
            assert station.next().answer["objects"]
        with urlopen(f"http://{station.metrics}/metrics") as reply:
            assert b'lenscast_errors_total{fault="source_lost"}' in reply.read()
    assert "secret" not in str(caught.value) + (out / "results.csv").read_text()


@pytest.mark.parametrize(
    ("address", "shown"),
    [
        ("admin:a/b#c@d@camera:554/main?pwd=x", "camera:554/main"),
        ("admin:a=b@camera/main", "camera/main"),
        ("admin:x@camera/video?password=p@ss", "camera/video"),
        ("camera:554/user=admin_password=p@ss_channel=1.sdp", "camera:554/"),
        ("admin:x@[::1/main", "[::1/main"),
    ],
)
def test_credentials_are_removed_wherever_cameras_take_them(address, shown):
    assert without_credentials(f"rtsp://{address}") == f"rtsp://{shown}"


def own_op(tmp_path, inspector, body):
    code = f"import time\ncalls = []\nclass Check:\n def answer(self, image, found):\n  calls.append(1)\n  {body}\n"
    (tmp_path / "ops.py").write_text(code + "  return {}")
    ops = [{"op": "python", "code": "ops.py", "class": "Check"}, {"op": "detect", "model": str(inspector)}]
    (tmp_path / "line.toml").write_text(tomlkit.dumps({"ops": ops}))
    return tmp_path / "line.toml"


@pytest.mark.parametrize(
    ("body", "fault", "timeout"),
    [("1 / (len(calls) - 1)", Fault.FAILED_OP, 100), ("time.sleep(3)", Fault.TIMEOUT, 0.2)],
)
def test_a_failed_op_or_a_timeout_is_never_a_pass(inspector, tmp_path, body, fault, timeout):
    pipeline, seen = own_op(tmp_path, inspector, body), []
    video = film(tmp_path / "belt.avi", [GOOD] * 2)
    lenscast.watch(pipeline, video, trust=True, timeout=timeout, listener=seen.append)
    assert (seen[1].fault, seen[1].passes) == (fault, False)
    assert seen[2].passes == (fault == Fault.FAILED_OP)


def test_a_slow_model_gets_the_newest_frame_and_the_others_are_counted(inspector, tmp_path, out):
    port = free_port()
    with streaming(port, lambda: GOOD):
        pipeline = own_op(tmp_path, inspector, "time.sleep(0.3)")
        stop = threading.Event()

        def listener(event):
            if isinstance(event, Inspection) and event.frame.number >= event.number + 2:
                stop.set()

        options = {"out": out, "trust": True, "timeout": PATIENCE, "listener": listener, "stop": stop, "count": 200}
        counts = lenscast.watch(pipeline, f"http://127.0.0.1:{port}", **options)
    assert counts.passed == counts.pictures and counts.dropped >= int(rows(out)[-1]["frame"]) + 1 - counts.pictures > 0
