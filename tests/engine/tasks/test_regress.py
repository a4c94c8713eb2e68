import numpy as np
import pytest

import lenscast
from lenscast import LenscastError

PREMIUM = {"coast": 50, "town": 20, "inland": 0}


@pytest.fixture(scope="module")
def run(tmp_path_factory):
    folder, rng = tmp_path_factory.mktemp("table"), np.random.default_rng(0)
    (folder / "shards").mkdir()
    for shard in range(3):
        rows = ["Area,Place,Age,Price"]
        for _ in range(300):
            area, place = rng.uniform(20, 200), rng.choice(list(PREMIUM))
            rows.append(
                f"{area:.2f},{place},{rng.choice(['', '10', '30'])},{1000 + area + PREMIUM[place] + rng.normal():.2f}"
            )
        (folder / "shards" / f"part-{shard}.csv").write_text("\n".join(rows))
    return lenscast.train(lenscast.import_data(folder / "shards", folder / "project", target="Price"), "fast")


def test_numbers_and_categories_are_learnt(run):
    assert run.metrics["rmse"] < 5


def test_standardisation_comes_from_the_training_rows_alone(run):
    areas = [record.values["Area"] for record in run.project.index.records("train")]
    scale = run.record.signature.input.numbers["Area"]
    assert (scale.mean, scale.std) == pytest.approx((np.mean(areas), np.std(areas)))


@pytest.mark.parametrize("target", ["onnx", "torchscript"])
def test_the_export_carries_its_preprocessing(run, tmp_path, target):
    (bundle,) = lenscast.export(run, target, out=tmp_path)
    assert bundle.status == "verified"
    (tmp_path / "new.csv").write_text(
        "\ufeffFlats for sale\r\nplace;AREA;age\r\nCOAST;100,5;\r\n\r\ninland;50;30\r\n", "utf-8"
    )
    answers = lenscast.predict(bundle.path, tmp_path / "new.csv")
    assert [answer["value"] for answer in answers] == pytest.approx([1150.5, 1050], abs=8)
    assert [answer["row"] for answer in answers] == [3, 5]


def test_a_missing_column_is_named(run, tmp_path):
    (tmp_path / "new.csv").write_text("Area,Age\n1,2\n")
    with pytest.raises(LenscastError, match="Place"):
        lenscast.predict(run, tmp_path / "new.csv")
