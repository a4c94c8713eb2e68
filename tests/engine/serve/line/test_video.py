"""Videos and live streams, their triggers, and ops that fail."""

from urllib.request import urlopen

import cv2
import pytest
import tomlkit

import lenscast
from lenscast.core.errors import LenscastError
from lenscast.runtime.frame_sources import without_credentials
from lenscast.serve.line.inspection import Fault
from support import tiny_bundles as tiny
from support.line import BAD, GOOD, free_port, rows, streaming, until, watching


def film(path, pictures):
    writer = cv2.VideoWriter(str(path), cv2.VideoWriter.fourcc(*"FFV1"), 10, (tiny.WIDTH, tiny.HEIGHT))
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


def test_an_interval_follows_the_videos_clock(inspector, tmp_path, out):
    lenscast.watch(inspector, film(tmp_path / "belt.avi", [GOOD] * 12), out=out, trigger="0.5s")
    assert [row["frame"] for row in rows(out)] == ["0", "5", "10"]


def test_each_part_that_comes_to_rest_is_judged_once_and_the_empty_view_never(inspector, tmp_path):
    stop = [*map(part_at, range(0, 96, 16)), *[part_at(96)] * 8, *map(part_at, range(112, 224, 16))]
    passing_by = list(map(part_at, range(0, 224, 16)))
    video, seen = film(tmp_path / "belt.avi", [GOOD] * 6 + stop + [GOOD] * 8 + passing_by + stop + [GOOD] * 8), []
    assert lenscast.watch(inspector, video, trigger="rest", listener=seen.append).pictures == 2
    assert [event.answer["objects"][0]["box"][0] for event in seen[1:]] == pytest.approx([96, 96], abs=1)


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


def test_credentials_with_awkward_signs_are_removed():
    assert without_credentials("rtsp://admin:a/b#c@d@127.0.0.1:554/main?pwd=x") == "rtsp://127.0.0.1:554/main"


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
        counts = lenscast.watch(pipeline, f"http://127.0.0.1:{port}", out=out, count=3, trust=True)
    assert counts.passed == 3 and counts.dropped >= int(rows(out)[-1]["frame"]) - 2 > 0
