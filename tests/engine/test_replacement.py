"""A model is compared with the deployed one."""

import pytest

import lenscast
from lenscast.core.errors import LenscastError
from lenscast.runtime.bundle import Bundle, write_manifest
from lenscast.runtime.trained_on import TrainedOn
from support import tiny_bundles as tiny


def inspector(folder, classes, learnt):
    """Red parts are good."""
    bundle = Bundle(tiny.classifier(folder, classes, {"inspects": True, "good": "red"}))
    write_manifest(folder, bundle.manifest.model_copy(update={"thresholds": {"score": 0.4}}))
    TrainedOn.of(learnt).for_bundle().save(folder)
    return folder


def test_a_class_that_the_deployed_model_lacks_counts_against_it(tmp_path, lenscast_):
    for name in tiny.COLOURS:
        (tmp_path / "parts" / name).mkdir(parents=True)
        for number in range(10):
            picture = tiny.scene([(name, (0, 0, 256 - 4 * number, 192))])
            (tmp_path / "parts" / name / f"{number}.png").write_bytes(tiny.encoded(picture))
    project = lenscast.import_data(tmp_path / "parts", tmp_path / "project")
    project.index.close()
    records = {name: [each for each in project.index.records() if each.label == name] for name in tiny.COLOURS}
    old = inspector(project.folder / "exports" / "old", ["green", "teal", "red"], records["green"][:3])
    new = inspector(project.folder / "exports" / "new", list(tiny.COLOURS), records["red"][:2])
    with pytest.raises(LenscastError, match="Nothing is deployed"):
        lenscast.compare_deployed(project, new)
    assert lenscast_("deploy", old, "--json")[1] == {"folder": str(project.folder), "model": str(old)}
    result = lenscast.compare_deployed(project, new)
    assert (result.samples, result.better, len(result.disagreements)) == (25, "candidate", 18)
    assert (result.deployed.escapes, result.deployed.false_rejects) == ((10, 17), (8, 8))
    assert (result.candidate.escapes, result.candidate.false_rejects) == ((0, 17), (0, 8))
    status, output, _ = lenscast_("compare-deployed", project.folder, new, "--json")
    assert status == 0 and output["candidate"]["escapes"] == [0, 17] and output["candidate"]["latency_ms"] > 0
