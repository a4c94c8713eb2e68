import pytest

import lenscast
from drawing import QUICK
from gestures import click, words
from lenscast.cast.result import Exported
from lenscast_ui.export.proof import Proof


@pytest.fixture
def run(project):
    return lenscast.train(project, settings=QUICK | {"core.epoch_num": 0})


def test_without_a_model_the_page_says_what_to_do(window, project, open_page):
    page = open_page(window, project, "export")
    assert not page.primary.isEnabled() and "Train one first" in words(page)


def test_only_precisions_that_every_target_has_are_offered(window, project, run, open_page):
    page = open_page(window, project, "export")
    click(page.default.options_button)
    options = page.options
    click(options.precisions["int8"])
    assert page.command()[2:] == ["--to", "onnx", "--precision", "int8"]
    click(options.targets["torchscript"])
    assert options.precision() == "fp32" and not options.precisions["int8"].isEnabled()
    click(options.targets["torchscript"])
    click(options.targets["onnx"])
    assert not page.primary.isEnabled()
    click(page.back_button)
    assert page.command()[2:] == ["--to", "onnx", "--precision", "fp32"]


def test_an_export_can_be_cancelled_and_an_earlier_proof_shown_again(window, project, run, open_page, until):
    (result,) = lenscast.export(run, "torchscript")
    page = open_page(window, project, "export")
    click(page.primary)
    click(page.working.progress.cancel_button)
    until(lambda: page.step == "model")
    table = page.earlier.table
    assert table.rowCount() == 1
    click(table.viewport(), table.visualItemRect(table.item(0, 1)).center())
    assert result.message in words(page) and "TorchScript, FP32" in words(page)


@pytest.mark.full
def test_two_targets_go_to_a_chosen_folder_and_a_damaged_run_is_named(window, project, run, open_page, until, tmp_path):
    page = open_page(window, project, "export")
    click(page.default.options_button)
    click(page.options.targets["torchscript"])
    page.options.set_out(tmp_path / "out")
    click(page.primary)
    until(lambda: page.step == "proof")
    assert [proof.badge.text() for proof in page.proofs] == ["Verified"] * 2
    assert len(list(tmp_path.glob("out/*/bundle.json"))) == 2

    run.model_path.write_bytes(b"junk")
    click(page.primary)
    click(page.primary)
    until(lambda: page.step == "model")
    assert "damaged" in words(page.banner) and "Details" not in page.banner.buttons


def test_a_failed_proof_gives_its_reason_and_does_not_offer_the_file(qtbot):
    figures = {"agreement": 0.5, "metrics": {"accuracy": 0.4}, "checkpoint_metrics": {"accuracy": 0.9}}
    result = Exported(target="onnx", precision="int8", path="x", status="failed", message="It loses.", **figures)
    proof = Proof(result, "accuracy", table=False)
    qtbot.addWidget(proof)
    proof.show()
    assert all(text in words(proof) for text in ("Failed", "It loses.", "40.0%", "The checkpoint: 90.0%"))
    assert "x" not in words(proof).split("\n")
