"""A watched folder, and the records of it."""

import json
import os
import shutil
import subprocess
import sys

import pytest
import tomlkit

import lenscast
from lenscast.core.errors import LenscastError
from lenscast.runtime.bundle import checksum
from lenscast.serve.line import folder as watched
from lenscast.serve.line.folder import WatchedFolder
from lenscast.serve.line.inspection import Counts
from lenscast.serve.line.kept_images import kept_images
from support import tiny_bundles as tiny
from support.line import BAD, GOOD, PATIENCE, rows, until, watch_process, watching

linux = pytest.mark.skipif(sys.platform != "linux", reason="needs Linux's file names, limits or notifications")


def fill(folder, count, picture=lambda number: BAD if number % 2 else GOOD):
    for number in range(count):
        (folder / f"{number}.png").write_bytes(tiny.encoded(picture(number)))


def test_the_command_judges_a_folder_without_torch_or_qt(inspector, folder, out):
    fill(folder, 3)
    (folder / "notes.txt").write_text("not an image")
    (folder / ".hidden.png").write_bytes(tiny.encoded(BAD))
    script = "import sys; sys.modules.update(torch=None, PySide6=None); from lenscast_studio.cli import main; main()"
    command = [sys.executable, "-c", script, "watch", inspector, folder, "--out", out, "--count", "3", "--json"]
    done = subprocess.run(command, capture_output=True, text=True, check=True, timeout=PATIENCE)
    counts = {"pictures": 3, "passed": 2, "rejected": 1, "unfamiliar": 0, "errors": 0, "dropped": 0}
    assert json.loads(done.stdout) == counts and "1.png  Fail" in done.stderr
    assert [(row["file"], row["frame"], row["passes"]) for row in rows(out)] == [
        (str(folder / f"{number}.png"), "", passes) for number, passes in enumerate(["true", "false", "true"])
    ]
    assert rows(out)[1]["reasons"] and {row["model"] for row in rows(out)} == {checksum(inspector / "bundle.json")}
    kept = {path.parent.name: (path.read_bytes(), values) for path, values in kept_images(out)}
    assert kept["passed"][0] == tiny.encoded(GOOD) and kept["rejected"][0] == tiny.encoded(BAD)
    assert kept["rejected"][1]["answer"]["objects"][0]["label"] == "red"


def test_a_model_without_a_verdict_passes_nothing(bundles, folder, out):
    fill(folder, 2, lambda _: BAD)
    assert lenscast.watch(bundles / "classifier", folder, out=out, count=2) == Counts(pictures=2)
    assert [(row["passes"], row["label"]) for row in rows(out)] == [("", "red")] * 2


@linux
@pytest.mark.parametrize("kind", ["PNG", "JPEG", "BMP", "TIFF"])
def test_a_file_is_given_once_and_only_when_it_is_whole(folder, kind, monkeypatch):
    monkeypatch.setattr(watched, "_GIVE_UP_S", PATIENCE)
    data, path = tiny.encoded(BAD, kind), folder / "day" / f"part.{kind}"
    with WatchedFolder(folder) as source:
        path.parent.mkdir()
        for part in (data[: len(data) // 2], data[len(data) // 2 : -2]):
            with path.open("ab") as file:
                file.write(part)
            assert source.take(0.1) is None
        with path.open("ab") as file:
            file.write(data[-2:])
        assert source.take(PATIENCE).data == data
        os.utime(path, (1, 1))  # as a copy does at its end
        assert source.take(0.4) is None
        path.write_bytes(tiny.encoded(GOOD, kind))
        assert not source.take(PATIENCE).pixels.any()


@linux
def test_a_file_that_was_made_at_its_full_size_waits_for_its_writer(folder, monkeypatch):
    monkeypatch.setattr(watched, "_SETTLE_S", 0.2)
    data = tiny.encoded(BAD, "BMP")
    with WatchedFolder(folder) as source:
        with (folder / "part.bmp").open("wb", buffering=0) as file:
            file.write(data[:100].ljust(len(data), b"\0"))
            until(lambda: source.waiting and all(entry.written for entry in source._waiting.values()))
            assert source.take(0.5) is None
            file.seek(0)
            file.write(data)
        assert source.take(PATIENCE).data == data


@linux
def test_a_file_that_is_opened_again_is_not_taken_for_whole(folder, monkeypatch):
    for name in ("_SETTLE_S", "_GIVE_UP_S"):
        monkeypatch.setattr(watched, name, PATIENCE)
    data, path = tiny.encoded(BAD, "BMP"), folder / "part.bmp"
    with WatchedFolder(folder) as source:
        path.touch()
        with path.open("wb", buffering=0) as file:
            file.write(data[:100].ljust(len(data), b"\0"))
            (folder / "later.png").touch()
            until(lambda: source.waiting == 2 and all(entry.closed for entry in source._waiting.values()))
            assert source.take(0.1) is None
            file.seek(0)
            file.write(data)
        assert source.take(PATIENCE).data == data


@linux
def test_a_renamed_file_is_not_given_again_and_a_broken_link_hides_nothing(folder, monkeypatch):
    monkeypatch.setattr(watched, "_RESCAN_S", PATIENCE)
    (folder / "loop.png").symlink_to("loop.png")
    (folder / "draft.png").write_bytes(tiny.encoded(GOOD))
    with WatchedFolder(folder) as source:
        assert source.connected and source.take(PATIENCE).file.endswith("draft.png")
        (folder / "draft.png").rename(folder / "final.png")
        fill(folder, 1)
        assert source.take(PATIENCE).file.endswith("0.png")


def test_files_of_any_format_come_oldest_first(folder, monkeypatch):
    monkeypatch.setattr(watched, "_SETTLE_S", 0.1)
    monkeypatch.setattr(watched, "_HOLD_S", PATIENCE)
    for number, kind in enumerate(["BMP", "PNG"]):
        (folder / f"{number}.{kind}").write_bytes(tiny.encoded(GOOD, kind))
    with WatchedFolder(folder) as source:
        assert [source.take(PATIENCE).file[-3:] for _ in range(2)] == ["BMP", "PNG"]


def test_the_cameras_folder_may_lie_among_the_records(inspector, folder):
    fill(folder, 1)
    with watching(inspector, folder, out=folder.parent) as station:
        assert station.next().passes


@linux
def test_records_that_are_moved_away_go_on_in_a_new_file(inspector, folder, out):
    with watching(inspector, folder, out=out) as station:
        (out / "results.csv").rename(out / "monday.csv")
        fill(folder, 1)
        station.next()
    assert [row["passes"] for row in rows(out)] == ["true"]


@pytest.mark.parametrize("junk", [b"\0" * 200_000, b'2026,"half\r\n', b"x" * 200_000 + b"\r\n"], ids=len)
def test_a_damaged_line_of_the_records_spoils_no_other(inspector, folder, out, junk):
    fill(folder, 3)
    lenscast.watch(inspector, folder, out=out, count=2)
    header, rest = (out / "results.csv").read_bytes().split(b"\n", 1)
    (out / "results.csv").write_bytes(header + b"\n" + junk + rest.rstrip())  # as an editor may end it
    with watching(inspector, folder, out=out) as station:
        assert ((result := station.next()).number, result.frame.file) == (3, str(folder / "2.png"))


def test_no_crops_mask_gets_into_a_kept_answer(inspector, folder, out, tmp_path):
    ops = [
        {"op": "detect", "model": str(inspector)},
        {"op": "crop"},
        {"op": "segment", "model": str(tiny.segmenter(tmp_path / "segmenter"))},
        {"op": "rule", "at_most": 0},
    ]
    (tmp_path / "line.toml").write_text(tomlkit.dumps({"ops": ops}))
    fill(folder, 1, lambda _: BAD)
    assert lenscast.watch(tmp_path / "line.toml", folder, out=out, count=1).rejected == 1
    ((_, values),) = kept_images(out)
    assert values["answer"]["regions"] and '"mask"' not in json.dumps(values)


def test_a_damaged_image_and_a_lost_folder_are_errors(inspector, folder, out, monkeypatch):
    monkeypatch.setattr(watched, "_GIVE_UP_S", 0.1)
    (folder / "cut.png").write_bytes(tiny.encoded(GOOD)[:90])
    with watching(inspector, folder, out=out) as station:
        assert station.next().verdict.cause == "unreadable image"
        shutil.rmtree(folder)
        assert station.next().verdict.cause == "source lost"
        monkeypatch.undo()
        folder.mkdir()
        fill(folder, 1)
        assert station.next().passes
    assert [(row["passes"], row["verdict"]) for row in rows(out)] == [("false", "error")] * 2 + [("true", "pass")]


@linux
def test_a_new_start_judges_only_what_came_meanwhile_whatever_its_name(inspector, folder):
    out = folder / "records"
    for name in ('=a,"b".png', "two\nlines.png", "Größe.PNG", os.fsdecode(b"caf\xe9.png")):
        (folder / name).write_bytes(tiny.encoded(BAD))
    lenscast.watch(inspector, folder, out=out, count=4)
    with (out / "results.csv").open("ab") as file:
        file.write(b"2026-01-01T00:00:00,5,half a ro")
    fill(folder, 1)
    lenscast.watch(inspector, folder, out=out, count=1)
    assert [row["number"] for row in rows(out)] == list("12345") and rows(out)[-1]["file"] == str(folder / "0.png")


def test_kills_lose_and_double_no_row(inspector, folder, out):
    fill(folder, 300)
    for _ in range(2):
        goal = min(len(rows(out)) + 40, 300)
        with watch_process(inspector, folder, "--out", out):
            until(lambda: len(rows(out)) >= goal)  # noqa: B023
    with watching(inspector, folder, out=out):
        until(lambda: len(rows(out)) >= 300)
    assert sorted(row["file"] for row in rows(out)) == sorted(map(str, folder.iterdir()))
    assert [int(row["number"]) for row in rows(out)] == list(range(1, 301))


@linux
def test_a_full_disk_does_not_stop_the_judging(inspector, folder, out):
    import resource

    fill(folder, 30)
    with watch_process(
        inspector, folder, "--out", out, "--json", stdout=subprocess.PIPE, stderr=subprocess.PIPE
    ) as run:
        until(lambda: len(rows(out)) == 30)
        limit = resource.prlimit(run.pid, resource.RLIMIT_FSIZE)
        resource.prlimit(run.pid, resource.RLIMIT_FSIZE, ((out / "results.csv").stat().st_size + 50, limit[1]))
        fill(folder, 40)
        assert any(b"wait in memory" in line for line in run.stderr)
        assert len(rows(out)) == 30
        resource.prlimit(run.pid, resource.RLIMIT_FSIZE, limit)
        until(lambda: len(rows(out)) == 40)
        run.terminate()
        assert json.loads(run.stdout.read())["pictures"] == 40 and run.wait() == 0


def test_kept_images_stay_within_the_budget_and_other_files_stay(inspector, folder, out):
    (out / "rejected").mkdir(parents=True)
    (out / "rejected" / "mine.png").write_bytes(b"mine")
    fill(folder, 40, lambda _: BAD)
    for _ in range(2):
        lenscast.watch(inspector, folder, out=out, count=20, keep_mb=0.02)
    kept = [values["number"] for _, values in kept_images(out)]
    assert 3 < len(kept) < 20 and kept == list(range(41 - len(kept), 41))
    assert sum(path.stat().st_size for path in out.glob("*/*")) <= 0.02 * 2**20
    assert (out / "rejected" / "mine.png").exists()


def test_what_cannot_work_is_refused_before_anything_is_judged(inspector, bundles, folder, out, tmp_path):
    (tmp_path / "results.csv").write_text("my;own\n1;2")
    for message, model, source, options in [
        ("rows of a table", bundles / "regressor", folder, {}),
        ("passes no image", bundles / "classifier", folder, {"modbus": 0}),
        ("is not a folder", inspector, tmp_path / "missing", {}),
        ("is not a bundle", folder, inspector, {}),
        ("Name a source", inspector, "", {}),
        ("HOST:PORT", inspector, folder, {"metrics": "a..b:9100"}),
        ("mqtt://HOST", inspector, folder, {"mqtt": "mqtt://a..b"}),
        ("mqtt://HOST", inspector, folder, {"mqtt": "mqtt://localhost:0/secret@127.0.0.1"}),
        ("needs --modbus", inspector, folder, {"trigger": "plc"}),
        ("every, rest, plc", inspector, folder, {"trigger": "nan"}),
        ("Every image in a folder", inspector, folder, {"trigger": 2}),
        ("HOST:PORT", inspector, folder, {"modbus": "plc"}),
        ("mqtt://HOST", inspector, folder, {"mqtt": "127.0.0.1"}),
        ("another folder", inspector, folder, {"out": folder}),
        ("not written by", inspector, folder, {"out": tmp_path}),
    ]:
        with pytest.raises(LenscastError, match=message):
            lenscast.watch(model, source, **options)
    assert (tmp_path / "results.csv").read_text() == "my;own\n1;2"
    with watching(inspector, folder, out=out), pytest.raises(LenscastError, match="Another"):
        lenscast.watch(inspector, folder, out=out)
