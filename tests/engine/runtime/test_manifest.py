"""A bundle's manifest has the keys of its `bundle.json`."""

import json

from lenscast import Bundle
from support import tiny_bundles


def test_details_read_as_the_stored_dict(tmp_path):
    details = Bundle(tiny_bundles.regressor(tmp_path)).manifest.details
    stored = json.loads((tmp_path / "bundle.json").read_text())["details"]
    assert details == stored == details == dict(details) == {**details}
    assert (list(details), list(details.items()), len(details)) == (list(stored), list(stored.items()), 3)
    assert (details["target"], details.get("good", "none")) == ("price", "none")
    assert "target" in details
    assert "good" not in details
