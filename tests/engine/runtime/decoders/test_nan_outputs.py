"""An inspection must not pass what the network failed to look at, as after an overflow in 16 bits."""

import numpy as np
import pytest

from lenscast import Bundle
from lenscast.runtime.signature import decoder_for
from support import tiny_bundles


@pytest.mark.parametrize("write", [tiny_bundles.classifier, tiny_bundles.detector, tiny_bundles.segmenter])
def test_outputs_that_are_no_numbers_never_pass(tmp_path, write):
    model = Bundle(write(tmp_path)).load()
    decoder = decoder_for(
        model.signature.model_copy(update={"details": model.signature.details.with_inspection("red")})
    )
    blank = model.prepared(np.zeros((192, 256, 3), np.uint8))
    output = model.run(blank.inputs)["output"]
    verdicts = [decoder.answers({"output": each}, [blank.size])[0]["passes"] for each in (output, output * np.nan)]
    assert verdicts == [True, False]
