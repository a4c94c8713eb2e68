"""Videos become frames."""

import itertools
import shutil
from collections import defaultdict
from pathlib import Path

import numpy as np
import pytest

import lenscast
from lenscast.core import limits
from lenscast.core.errors import Cancelled
from lenscast.core.video import Frame
from lenscast.datasets import edits, health, queries
from lenscast.datasets.parsing.frames import distinct_frames
from lenscast.labels.records import Shape
from support.drawing import draw_shapes
from support.videos import moving_part, rotate_as_a_phone_does, scene, write_video


def kept(images, fps=25):
    return [frame.number for frame in distinct_frames(Frame(n, n / fps, image) for n, image in enumerate(images))]


def clip(path, seed=0, count=12):
    return write_video(path, moving_part(seed, count))


def splits_by_clip(project):
    found = defaultdict(set)
    for record in project.index.records():
        found[Path(record.path).parent].add(record.split)
    return list(found.values())


def test_noise_flicker_and_vibration_make_no_new_frame():
    rng, still = np.random.default_rng(0), scene(0)
    shaken = (still[:, n % 2 :][:, :158] * (1 + 0.04 * (n % 3)) + rng.normal(0, 6, (120, 158, 3)) for n in range(60))
    assert kept(image.clip(0, 255).astype(np.uint8) for image in shaken) == [0]


def test_a_small_part_in_a_large_still_scene_makes_new_frames():
    assert 10 <= len(kept(moving_part(0, 40, (1920, 1080), side=12))) <= 20


@pytest.mark.parametrize("contrast", [35, -35, 120])
def test_a_part_that_shows_for_one_frame_is_kept_and_the_empty_scene_only_once(contrast):
    images = [np.full((120, 160, 3), 120, np.uint8) for _ in range(60)]
    images[20][50:56, 70:76] = 120 + contrast
    assert kept(images) == [0, 20]


def test_frames_that_all_differ_are_all_kept():
    assert kept(map(scene, range(8))) == list(range(8))


def test_a_phones_video_becomes_upright_frames_that_outlive_it(tmp_path):
    rotate_as_a_phone_does(video := clip(tmp_path / "Prüfung é.MOV"), 90)
    project = lenscast.import_data(video, tmp_path / "project", task="detect")
    video.unlink()
    records = list(lenscast.import_data(video, project.folder).index.records())
    assert len(records) == 12 and {(record.width, record.height) for record in records} == {(120, 160)}
    assert all(Path(record.path).is_relative_to(project.folder / "media") for record in records)
    assert Path(records[0].path).name == "Prüfung é_frame000000.jpg"


@pytest.mark.parametrize("zipped", [False, True])
def test_videos_in_class_folders_label_their_frames_and_stay_on_one_side(tmp_path, zipped):
    for seed, (name, number) in enumerate(itertools.product(("nut", "bolt"), range(4))):
        clip(tmp_path / f"parts/{name}/{number}.mp4", seed, 6)
    source = shutil.make_archive(tmp_path / "parts", "zip", tmp_path / "parts") if zipped else tmp_path / "parts"
    project = lenscast.import_data(source, tmp_path / "project")
    assert (project.classes, project.index.count(), project.index.skipped()) == (["bolt", "nut"], 48, [])
    assert sorted(map(sorted, splits_by_clip(project))) == [["train"]] * 6 + [["val"]] * 2


def test_videos_of_one_fixed_camera_are_separate_clips(tmp_path):
    def take(number):
        for frame in moving_part(0, 10, (320, 240), side=0):
            frame[20 + 30 * number : 24 + 30 * number, (left := next(lefts)) : left + 4] = 255
            yield frame

    lefts = itertools.cycle(range(10, 310, 30))
    videos = [write_video(tmp_path / f"{name}.mp4", take(number)) for number, name in enumerate("abcde")]
    project = lenscast.import_data(videos, tmp_path / "project")
    edits.set_label(project, project.index.ids(), "part")
    assert project.index.count() == 50
    assert sorted(map(sorted, splits_by_clip(project))) == [["train"]] * 4 + [["val"]]


def test_a_reencoded_video_stays_with_its_original(tmp_path):
    for seed, suffix in itertools.product(range(5), ("mp4", "avi")):
        write_video(tmp_path / f"day/{seed}{suffix}.{suffix}", map(scene, range(4 * seed, 4 * seed + 4)))
    project = lenscast.import_data(tmp_path / "day", tmp_path / "project")
    edits.set_label(project, project.index.ids(), "part")
    validated = {Path(record.path).name[0] for record in project.index.records("val")}
    assert len(validated) == 1 and project.index.split_counts() == {"train": 32, "val": 8}


@pytest.mark.parametrize("order", ["at once", "in order", "shuffled"])
def test_a_single_clip_is_validated_on_stretches(tmp_path, order):
    project = lenscast.import_data(write_video(tmp_path / "a.avi", map(scene, range(50))), tmp_path / "project")
    ids = project.index.ids()
    batches = np.random.default_rng(0).permutation(ids) if order == "shuffled" else np.array(ids)
    for done, batch in enumerate(batches.reshape((1, -1) if order == "at once" else (-1, 1))):
        edits.set_label(project, batch, "part")
        assert not done or project.index.split_counts().keys() == {"train", "val"}
    splits = [record.split for record in project.index.get(ids)]
    assert 5 <= splits.count("val") <= 20 and len(list(itertools.groupby(splits))) <= 5
    assert "leaks" not in health.examine(project).findings


@pytest.mark.parametrize("task", ["classify", "detect"])
def test_a_class_that_appears_late_in_a_single_clip_is_trained_and_validated(tmp_path, task):
    video = write_video(tmp_path / "a.avi", map(scene, range(40)))
    project = lenscast.import_data(video, tmp_path / "project", task=task)
    for name, ids in (("nut", project.index.ids()[:25]), ("bolt", project.index.ids()[25:])):
        if task == "classify":
            edits.set_label(project, ids, name)
        else:
            edits.set_shapes(project, ids, [Shape(name, [1, 1, 9, 9])])
    assert all(splits["train"] > splits["val"] > 0 for splits in queries.count(project).classes.values())


def test_a_video_of_good_parts_makes_an_anomaly_project(tmp_path):
    project = lenscast.import_data(clip(tmp_path / "belt.mp4"), tmp_path / "project", task="anomaly")
    assert project.classes == ["good"] and project.index.split_counts().keys() == {"train", "val"}


def test_the_same_video_again_adds_nothing_and_keeps_the_labels(tmp_path):
    video = clip(tmp_path / "day/a.mp4")
    project = lenscast.import_data(video, tmp_path / "project")
    edits.set_label(project, project.index.ids()[:3], "part")
    before, steps = list(project.index.records()), []
    for source in (video, shutil.copy(video, video.with_name("renamed.mp4")), video.parent):
        project = lenscast.import_data(source, project.folder, progress=lambda step, *_: steps.append(step))
        assert list(project.index.records()) == before
    assert not any("frames from" in step for step in steps)
    assert "the same video as" in project.index.skipped()[0].reason


def test_a_stray_video_among_labelled_pictures_is_skipped(tmp_path):
    source = draw_shapes(tmp_path / "shapes", 2)
    for name in ("tour.mp4", "disc/tour.mp4"):
        clip(source / name)
    project = lenscast.import_data(source, tmp_path / "project")
    assert (project.index.count(), len(project.index.skipped())) == (6, 2)
    assert not (project.folder / "media").exists()


def test_frames_stay_when_labelled_pictures_join_their_folder(tmp_path):
    clip(tmp_path / "parts/disc/a.mp4")
    lenscast.import_data(tmp_path / "parts", tmp_path / "project")
    shutil.copytree(draw_shapes(tmp_path / "shapes", 2), tmp_path / "parts", dirs_exist_ok=True)
    project = lenscast.import_data(tmp_path / "parts", tmp_path / "project")
    assert (project.index.count(), len(project.index.ids(label="disc"))) == (18, 14)


@pytest.mark.parametrize("photos", [0, 2])
def test_a_folder_of_videos_with_photos_and_a_log_has_no_classes(tmp_path, photos):
    clip(tmp_path / "day/videos/a.mp4")
    (tmp_path / "day/log.csv").write_text("time,speed\n1,2\n2,3\n")
    for photo in sorted(draw_shapes(tmp_path / "shapes", 1).rglob("*.*"))[:photos]:
        shutil.copy(photo, tmp_path / "day" / f"{photo.parent.name}{photo.suffix}")
    project = lenscast.import_data(tmp_path / "day", tmp_path / "project")
    assert (project.index.count(), project.classes) == (12 + photos, [])


def test_cut_off_videos_give_what_they_can(tmp_path):
    for name in ("a.avi", "b.mp4"):
        data = (path := clip(tmp_path / "day" / name)).read_bytes()
        path.write_bytes(data[: len(data) // 2])
    project = lenscast.import_data(tmp_path / "day", tmp_path / "project")
    assert 3 < project.index.count() < 9 and "cut off or damaged" in str(project.warnings)
    assert [Path(item.path).name for item in project.index.skipped()] == ["b.mp4"]
    with pytest.raises(lenscast.LenscastError, match=r"b\.mp4: .* cut off"):
        lenscast.import_data(path, tmp_path / "other")
    assert not (tmp_path / "other").exists()


def test_a_long_video_is_thinned_evenly(tmp_path, monkeypatch):
    monkeypatch.setattr(limits, "VIDEO_FRAMES", 10)
    project = lenscast.import_data(write_video(tmp_path / "a.avi", map(scene, range(40))), tmp_path / "project")
    numbers = [int(record.path[-10:-4]) for record in project.index.records()]
    assert len(numbers) == 10 and numbers[-1] > 34 and "at most 10 frames" in str(project.warnings)


def test_cancelling_leaves_no_half_of_a_video(tmp_path):
    def cancel(step, done, total):
        if step == "Taking frames from b.mp4" and (done, total) == (5, 12):
            raise Cancelled

    videos = [clip(tmp_path / name, seed) for seed, name in enumerate(("a.mp4", "b.mp4"))]
    project = lenscast.import_data(videos[0], tmp_path / "project")
    with pytest.raises(Cancelled):
        lenscast.import_data(videos, project.folder, progress=cancel)
    assert len(list((project.folder / "media").iterdir())) == 1
    assert lenscast.import_data(videos, project.folder).index.count() == 24
