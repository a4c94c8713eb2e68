"""Further outputs, head versions, typed details, and the decoders as a package that stands alone."""

import ast
import json
import sys
from pathlib import Path
from types import SimpleNamespace

import numpy as np
import pytest

import lenscast
from lenscast.runtime import decoders
from lenscast.runtime import model as model_module
from lenscast.runtime.decoders.answers import Instance, ObjectsAnswer, instances_in
from lenscast.runtime.model import Model
from lenscast.runtime.signature import Signature, decoder_for
from support.ideal_outputs import colour_model, signature_of
from support.small_bundles import scene, small_bundle

FOLDER = Path(decoders.__file__).parent


def test_a_further_output_follows_its_image_through_tiles_and_batches(monkeypatch):
    monkeypatch.setattr(model_module, "_MAX_BATCH", 3)
    plain = colour_model("detect", size=(64, 64), tiles={"side": 64, "overlap": 0.25}, padding={"aspect": 1})
    backend = SimpleNamespace(run=lambda batch: {**plain.backend.run(batch), "brightness": batch.mean((1, 2, 3))})
    model = Model(plain.signature, backend)
    images = [np.full((100, width, 3), level, np.uint8) for width, level in ((200, 51), (64, 102), (130, 153))]
    grouped = model.decoder.by_image([model.outputs(images)], [image.shape[1::-1] for image in images])
    for image, level in zip(grouped, (0.2, 0.4, 0.6), strict=True):
        assert image.outputs["brightness"] == pytest.approx([level] * len(image.windows), abs=1e-4)
    assert model.predict(scene()) == plain.predict(scene())


def test_the_dicts_come_from_typed_answers():
    model = colour_model("detect", size=(256, 152))
    prepared = model.prepared(scene())
    (answer,) = model.decoder.decode(model.run(prepared.inputs), [prepared.size])
    assert isinstance(answer, ObjectsAnswer) and [type(each) for each in answer.objects] == [Instance] * 3
    assert answer.to_dict() == model.predict(scene()) and instances_in(answer.to_dict()) == answer.objects
    assert list(answer.to_dict()["objects"][0]) == ["label", "score", "box"]


def test_a_head_without_a_version_has_the_first_and_a_newer_one_is_refused(tmp_path):
    stored = signature_of("detect").model_dump(exclude={"head_version"})
    assert decoder_for(Signature(**stored)).head_version == 1
    bundle = small_bundle(tmp_path / "bundle")
    assert json.loads((bundle / "bundle.json").read_text())["head_version"] == 1
    newer = lenscast.Bundle(bundle).manifest.model_copy(update={"head_version": 99})
    lenscast.runtime.bundle.write_manifest(bundle, newer)
    with pytest.raises(lenscast.LenscastError, match=r"newer release.*version 99.*Update Lenscast"):
        lenscast.load(bundle)


def test_details_are_stored_under_exactly_the_keys_that_were_given():
    given = {"target": "y", "target_mean": 0.0, "target_std": 1.0, "pattern": None, "of an extension": [1]}
    signature = Signature.model_validate_json(signature_of("regress", details=given).model_dump_json())
    assert signature.model_dump()["details"] == given and signature.details["target"] == "y"
    inspecting = signature.details.with_inspection("ok")
    assert inspecting.model_dump() == given | {"inspects": True, "good": "ok"}
    assert inspecting.without_inspection().model_dump() == given


@pytest.mark.parametrize("file", sorted(FOLDER.glob("*.py")), ids=lambda file: file.name)
def test_the_decoders_import_only_numpy_opencv_and_each_other(file):
    for node in ast.walk(ast.parse(file.read_bytes(), feature_version=(3, 10))):
        if isinstance(node, ast.ImportFrom) and node.level:
            assert node.level == 1
        elif isinstance(node, ast.Import | ast.ImportFrom):
            names = [node.module] if isinstance(node, ast.ImportFrom) else [alias.name for alias in node.names]
            assert {name.split(".")[0] for name in names} <= {"numpy", "cv2", *sys.stdlib_module_names}


def test_a_bundle_holds_the_decoders_unchanged(tmp_path):
    copied = small_bundle(tmp_path / "bundle") / "decoding"
    assert {f.name: f.read_bytes() for f in copied.iterdir()} == {f.name: f.read_bytes() for f in FOLDER.glob("*.py")}
