import cv2
import numpy as np
import pytest
from PIL import Image

import lenscast
from lenscast.cast.bundle_files.filling import Case
from lenscast.cast.targets import TARGETS
from lenscast.runtime.signature import ImageInput
from support.small_bundles import (
    KINDS,
    ROW,
    arguments_for,
    assert_alike,
    only,
    printed,
    save_turned,
    scene,
    small_bundle,
)


@pytest.fixture(scope="module")
def python(tmp_path_factory):
    return only(tmp_path_factory.mktemp("packages"), "numpy", "cv2", "onnxruntime")


def test_the_examples_run_where_lenscast_and_torch_are_absent(python):
    for module in ("lenscast", "torch", "pydantic", "PIL"):
        assert "ModuleNotFoundError" in python("-c", f"import {module}").stderr


@pytest.mark.parametrize("kind", KINDS)
def test_the_python_example_gives_lenscasts_answer(kind, python, tmp_path):
    bundle = small_bundle(tmp_path / "made", kind).rename(tmp_path / "moved 'ü' $(x)")
    picture = save_turned(scene(), tmp_path / "a [ü].jpg", quality=95)
    (found,) = printed(python(bundle / "example.py", *arguments_for(kind, picture), cwd=tmp_path))
    expected = lenscast.load(bundle).predict(ROW if kind == "regress" else picture)
    assert found.keys() - {"file"} == expected.keys()
    assert_alike(found, expected)


def test_the_python_example_reads_every_kind_of_picture_as_lenscast_does(python, tmp_path):
    spec = ImageInput(width=96, height=64, mean=(0, 0, 0), std=(9, 9, 9), intensity=(100, 4000), region=(0, 0, 0.6, 1))
    bundle, picture = small_bundle(tmp_path / "bundle", input=spec), scene()
    clear = picture.copy()
    clear.putalpha(Image.linear_gradient("L").resize(picture.size))
    save_turned(clear, tmp_path / "clear.png")
    save_turned(picture, tmp_path / "turned.webp", lossless=True)
    picture.resize((40, 30)).save(tmp_path / "small.bmp")
    picture.convert("CMYK").save(tmp_path / "print.jpg", quality=98)
    picture.convert("P").save(tmp_path / "palette.png")
    picture.convert("L").save(tmp_path / "grey.tif")
    picture.save(tmp_path / "jpeg.png", "JPEG")
    cv2.imwrite(tmp_path / "deep.png", np.array(picture).astype(np.uint16) * 16)
    files = sorted(tmp_path.glob("*.*"))
    model = lenscast.load(bundle)
    assert_alike(printed(python(bundle / "example.py", *files)), [model.predict(file) for file in files])

    (tmp_path / "empty.jpg").touch()
    assert "empty.jpg is not an image" in python(bundle / "example.py", tmp_path / "empty.jpg").stderr
    (bundle / "model.onnx").write_bytes(b"junk")
    assert "model.onnx is missing or has changed" in python(bundle / "example.py", files[0]).stderr


@pytest.mark.parametrize(
    "target",
    ["ncnn", "mnn", "openvino", *(pytest.param(name, marks=pytest.mark.full) for name in ("pt2", "torchscript"))],
)
def test_each_runtimes_example_gives_lenscasts_answer(target, fitted_run, shapes, tmp_path):
    if missing := TARGETS[target].missing():
        pytest.skip(f"{', '.join(missing)} is not installed")
    (result,) = lenscast.export(fitted_run, target, out=tmp_path)
    (tmp_path / "packages").mkdir()
    python = only(
        tmp_path / "packages",
        "numpy",
        "cv2",
        {"mnn": "MNN", "pt2": "torch", "torchscript": "torch"}.get(target, target),
    )
    files = sorted(shapes.glob("*/0-000.png"))
    assert_alike(printed(python(f"{result.path}/example.py", *files)), lenscast.predict(result.path, files))


@pytest.mark.parametrize("error, verdict", [(0, "Verified on this device"), (0.01, "Failed"), (np.nan, "Failed")])
def test_the_check_for_the_device_passes_only_the_expected_outputs(error, verdict, python, tmp_path):
    model = lenscast.load(small_bundle(tmp_path / "first"))
    rows = [model.prepare([scene().rotate(turn)]) for turn in (0, 30)]
    cases = [
        Case(row, {"output": model.run(row)["output"] + error * number}, {"output": 1e-3})
        for number, row in enumerate(rows)
    ]
    bundle = small_bundle(tmp_path / "second", cases=cases)
    done = python(bundle / "check.py")
    assert verdict in done.stdout + done.stderr and (done.returncode == 0) == (error == 0)
    assert "python check.py" in (bundle / "card.html").read_text()

    (bundle / "check/expected-1.bin").write_bytes(model.run(rows[1])["output"].tobytes() + b"\0")
    assert "expected-1.bin is missing or has changed" in python(bundle / "check.py").stderr
    manifest = bundle / "bundle.json"
    manifest.write_bytes(manifest.read_bytes().replace(b'"fp32"', b'"int8"'))
    assert "bundle.json has changed" in python(bundle / "check.py").stderr


@pytest.mark.parametrize("target", list(TARGETS))
@pytest.mark.parametrize("kind", ["classify", "regress"])
def test_every_target_has_programs_that_compile(target, kind, tmp_path):
    cases = [Case(np.zeros((1, 4), np.float32), {"output": np.zeros((1, 1), np.float32)}, {"output": np.float32(0.5)})]
    bundle = small_bundle(tmp_path / "bundle", kind, cases, target=target)
    assert {file.name for file in bundle.glob("*.py") if compile(file.read_bytes(), file, "exec")} == {
        "example.py",
        "check.py",
    }
    assert (bundle / "example.cpp").exists() == (target in ("onnx", "ncnn"))
