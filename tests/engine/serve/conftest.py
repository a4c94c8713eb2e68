import pytest
import tomlkit

from support import tiny_bundles


@pytest.fixture(scope="session")
def bundles(tmp_path_factory):
    """A folder of bundles that tests may read but not change."""
    folder = tmp_path_factory.mktemp("bundles")
    for name in ("detector", "classifier", "segmenter", "line_finder", "line_reader", "regressor"):
        getattr(tiny_bundles, name)(folder / name)
    tiny_bundles.classifier(folder / "grader", ["ripe", "unripe", "mouldy"])
    return folder


@pytest.fixture
def written(bundles, tmp_path):
    """Writes a pipeline's file from a dict or a name for each op. A `model` may be the name of one of `bundles`."""

    def write(*ops):
        tables = [{"op": op} if isinstance(op, str) else dict(op) for op in ops]
        for table in tables:
            if "model" in table and (bundles / table["model"]).is_dir():
                table["model"] = str(bundles / table["model"])
        path = tmp_path / "line.toml"
        path.write_text(tomlkit.dumps({"ops": tables}), encoding="utf-8")
        return path

    return write
