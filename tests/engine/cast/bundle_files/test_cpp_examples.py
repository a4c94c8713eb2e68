"""These need g++, and pkg-config has to find opencv4 and the runtime: libonnxruntime, or ncnn."""

import shlex
import shutil
import subprocess

import cv2
import numpy as np
import pytest

import lenscast
from support.small_bundles import KINDS, ROW, arguments_for, assert_alike, printed, save_turned, scene, small_bundle

pytestmark = pytest.mark.full


def built(bundle, library):
    if not (shutil.which("g++") and shutil.which("pkg-config")):
        pytest.skip("g++ or pkg-config is not installed")
    flags = subprocess.run(["pkg-config", "--cflags", "--libs", "opencv4", library], capture_output=True, text=True)
    if flags.returncode:
        pytest.skip(f"pkg-config finds no C++ headers for opencv4 and {library}, and pip's packages have none")
    command = ["g++", "-std=c++17", "example.cpp", "-o", "example", *shlex.split(flags.stdout)]
    subprocess.run(command, cwd=bundle, check=True)
    return lambda *arguments: printed(
        subprocess.run([f"{bundle}/example", bundle, *arguments], capture_output=True, text=True)
    )


def filled(polygons):
    outlines = [np.rint(each).astype(np.int32).reshape(-1, 2) for each in polygons]
    return cv2.fillPoly(np.zeros((1000, 1000), np.uint8), outlines, 1)


@pytest.mark.parametrize("kind", [kind for kind in KINDS if kind != "hebrew"])  # which it leaves in the page's order
def test_the_onnx_example_gives_lenscasts_answer(kind, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    bundle, picture = small_bundle(tmp_path / "bundle ü", kind), save_turned(scene(), tmp_path / "a ü.jpg", quality=95)
    (found,) = built(bundle, "libonnxruntime")(*arguments_for(kind, picture))
    expected = lenscast.load(bundle).predict(ROW if kind == "regress" else picture)
    assert found.keys() - {"file"} >= expected.keys() - {"scores", "regions", "confident", "labels", "areas"}
    simpler = kind in ("detect tiles", "rotated tiles", "instances tiles") or kind.startswith("text-detect")
    if kind == "instances tiles":  # it joins every view of an object, where Lenscast takes the best whole one
        found["objects"] = [{key: each[key] for key in ("label", "box")} for each in found["objects"]]
    if kind == "instances":  # OpenCV 4 interpolates in steps of 1/32 of a cell, and 5 exactly
        for ours, theirs in zip(found["objects"], expected["objects"], strict=True):
            assert ours.pop("area") == pytest.approx(theirs["area"], rel=0.005)
            first, second = filled(ours.pop("polygons")), filled(theirs["polygons"])
            assert (first & second).sum() > 0.97 * (first | second).sum()
    assert_alike(found, expected, pixels=6 if simpler else 0.02)


def test_the_ncnn_example_gives_lenscasts_answer(fitted_run, shapes, tmp_path):
    pytest.importorskip("ncnn")
    (result,) = lenscast.export(fitted_run, "ncnn", out=tmp_path)
    files = sorted(shapes.glob("*/0-000.png"))
    assert_alike(built(result.path, "ncnn")(*files), lenscast.predict(result.path, files))
