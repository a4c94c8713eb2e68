import sys

import pytest

from lenscast.cast.destinations import DESTINATIONS, choices_for, recommend
from lenscast.cast.result import Exported
from lenscast.cast.targets import TARGETS
from lenscast.config import Config
from lenscast.runtime.signature import ImageInput, Signature

SIGNATURE = Signature(
    task="classify", classes=["a", "b"], input=ImageInput(width=8, height=8, mean=[0] * 3, std=[1] * 3)
)


@pytest.mark.parametrize("place", DESTINATIONS)
def test_every_destination_gets_something_that_is_not_refused_and_cannot_fail_for_int8(place):
    picks = choices_for(place, SIGNATURE, Config())
    assert picks[0].precision != "int8"
    assert not any(TARGETS[name].refusal(precision, SIGNATURE, Config().cast) for name, precision in picks)


def test_a_target_that_refuses_the_model_is_passed_over(monkeypatch):
    for system, target in {"linux": "coreml", "win32": "onnx"}.items():
        monkeypatch.setattr(sys, "platform", system)
        assert choices_for("apple", SIGNATURE, Config()) == [(target, "fp16")]


def test_a_run_trained_for_int8_gets_it_where_the_target_has_it():
    config = Config.model_validate({"core": {"qat": True}})
    assert choices_for("here", SIGNATURE, config) == [("onnx", "int8")]
    assert choices_for("apple", SIGNATURE, config)[0].precision == ("int8" if sys.platform == "win32" else "fp16")


def test_the_fastest_verified_is_recommended_and_of_equals_the_smallest():
    def result(status, latency, size, computer="here"):
        figures = {"latency_ms": latency, "bytes": size, "computer": computer}
        return Exported(target="onnx", precision="fp32", path="", status=status, message="", **figures)

    slow, fast, small = result("verified", 20, 1), result("verified", 10, 40), result("verified", 10.5, 20)
    failed, converted, elsewhere = result("failed", 1, 1), result("converted", None, 1), result("verified", 1, 1, "far")
    assert recommend([slow, failed, fast, converted, elsewhere])[0] is fast
    assert recommend([slow, fast, small])[0] is small
    best, why = recommend([failed, converted])
    assert best is converted and "check on the device" in why
    assert recommend([failed])[0] is None
