"""Copies and frames of one picture or clip stay on one side of an automatic split."""

from collections import defaultdict

import cv2
import numpy as np
import pytest

from lenscast.datasets import edits, health
from lenscast.datasets.queries import count
from lenscast.labels.records import Record, Shape
from support.drawn_projects import by_name, make_project, scene

HASH = "0123456789abcdef" * 2


def project_of(folder, paths, pictures=None):
    return make_project(folder, [Record(path, label=path[0]) for path in paths], pictures=pictures)


def clips(project):
    found = defaultdict(set)
    for clip, path in project.index.db.execute("SELECT clip, path FROM clips JOIN samples ON id = sample"):
        found[clip].add(path)
    return sorted(map(sorted, found.values()))


def assert_kept_together(project, groups):
    for seed in range(3):
        records = by_name(project)
        assert all(len({records[path].split for path in group}) == 1 for group in groups)
        assert all(splits["train"] and splits["val"] for splits in count(project).classes.values())
        edits.split_again(project, split_seed=seed)


@pytest.mark.parametrize(
    "names",
    [
        ["clip{}_frame0000", "clip{}_frame0001", "clip{}_frame0017"],
        ["Line {} Frame-1", "Line {} Frame-2", "Line {} Frame-10"],
        ["belt {}.mp4_0", "belt {}.mp4_7"],
        ["belt{}_m4v-3", "belt{}_m4v-40"],
        ["video{}-0001", "video{}-0002", "video{}-0003"],
        ["MVI_200{}_img00001", "MVI_200{}_img00002"],
        ["clip{}/1", "clip{}/2"],
        ["take {}/frame_1", "take {}/frame_2"],
        ["scan{}_page0001", "scan{}_page0002"],
        [f"IMG_{{}}_jpg.rf.{HASH}", f"IMG_{{}}_jpg.rf.{HASH[::-1]}"],
        [f"belt{{}}_mp4-3_jpg.rf.{HASH}", f"belt{{}}_mp4-12_jpg.rf.{HASH[::-1]}"],
        ["IMG_{}", "IMG_{} copy", "IMG_{} copy 2", "IMG_{} - Copy (3)", "Copy of IMG_{}", "IMG_{} (1)"],
        ["{}", "{}_aug", "{}_aug_2", "{}_flipped", "{}_rot90_hflip", "aug_3_{}"],
        ["part{}_aug0", "part{}_aug1"],
    ],
    ids=lambda names: names[-1],
)
def test_names_show_it(tmp_path, names):
    groups = [[f"{'ab'[n % 2]}/{name.format(n)}.png" for name in names] for n in range(10)]
    project = project_of(tmp_path, [path for group in groups for path in group])
    assert clips(project) == sorted(map(sorted, groups))
    assert_kept_together(project, groups)


@pytest.mark.parametrize(
    "name", ["IMG_{:04}", "cat ({})", "cat.{}", "apple_rot_{}", "aug_{}", "tile_{}", "VID_{}", "20240131_1200{:02}"]
)
def test_an_ordinary_series_is_no_clip(tmp_path, name):
    assert clips(project_of(tmp_path, [f"{c}/{name.format(n)}.png" for c in "ab" for n in range(10)])) == []


def test_a_clip_that_was_sorted_into_classes_is_one_clip(tmp_path):
    groups = [[f"{'ab'[frame % 2]}/clip{n}_frame{frame}.png" for frame in range(4)] for n in range(5)]
    assert_kept_together(project_of(tmp_path, [path for group in groups for path in group]), groups)


def test_flipped_and_turned_copies_are_found_and_are_no_conflict(tmp_path):
    changes = [np.fliplr, np.flipud, np.rot90, lambda picture: np.rot90(picture, 2), lambda p: np.rot90(p, 3)]
    pictures = {f"a/{n}.png": scene(n) for n in range(20)}
    pictures |= {f"b/{n + 50}.png": changes[n % 5](scene(n)) for n in range(20)}
    project = project_of(tmp_path, pictures, pictures)
    assert clips(project) == sorted([f"a/{n}.png", f"b/{n + 50}.png"] for n in range(20))
    assert "conflicts" not in health.examine(project).findings


def test_drifting_frames_are_found_under_ordinary_names(tmp_path):
    pictures, groups = {}, []
    for clip in range(8):
        wide = cv2.resize(np.hstack([scene(clip), scene(clip + 50)]), None, fx=2, fy=2)
        groups.append([f"{'ab'[clip // 4]}/IMG_{clip * 20 + frame}.png" for frame in range(20)])
        pictures |= {path: wide[:, 5 * frame : 5 * frame + 160] for frame, path in enumerate(groups[-1])}
    project = project_of(tmp_path, pictures, pictures)
    assert clips(project) == sorted(map(sorted, groups))
    assert_kept_together(project, groups)


def test_parts_on_one_fixture_are_no_clip(tmp_path):
    chance = np.random.default_rng(0)
    places = {f"{c}/{n:02}.png": chance.integers(15, 45, 2).tolist() for c in "ab" for n in range(30)}
    pictures = {path: cv2.circle(scene(ord(path[0])), at, 4, (0, 0, 0), -1) for path, at in places.items()}
    assert max(map(len, clips(project_of(tmp_path, pictures, pictures))), default=0) <= 4


def test_a_class_that_is_one_clip_is_cut_into_stretches(tmp_path):
    paths = [f"a/frame_{n}.png" for n in range(40)] + [f"b/clip{n // 4}_frame{n}.png" for n in range(20)]
    project = project_of(tmp_path, paths)
    assert count(project).classes == {"a": {"train": 32, "val": 8}, "b": {"train": 16, "val": 4}}
    assert "of 'a' come from one clip" in str(project.warnings)
    assert_kept_together(project, [paths[start : start + 4] for start in range(0, 60, 4)])


def test_one_clip_of_objects_still_has_validation(tmp_path):
    records = [Record(f"belt_frame{n}.png", shapes=[Shape("nut", [1, 1, 9, 9])]) for n in range(20)]
    assert make_project(tmp_path, records, "detect").index.split_counts() == {"train": 16, "val": 4}


def test_clips_that_are_labelled_frame_by_frame_leave_something_to_validate_on(tmp_path):
    groups = [[f"clip{n}_frame{frame}.png" for frame in range(8)] for n in range(3)]
    project = make_project(tmp_path, [Record(path) for group in groups for path in group])
    for record in by_name(project).values():
        edits.set_label(project, [record.id], "a")
    assert_kept_together(project, groups)
