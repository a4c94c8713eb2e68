"""A project's `aug/aug.py`, and the trust that it needs."""

import json
import shutil
from pathlib import Path

import numpy as np
import pytest
from typer.testing import CliRunner

from lenscast import LenscastError, Project, Sample
from lenscast.aug import Chain, ChainError, Op, PixelOp, register
from lenscast.aug.catalog import REGISTERED, Catalog
from lenscast.datasets.loading.project_chain import project_chain
from lenscast.project import trust
from lenscast.training.aug_preview import Request, palette, preview
from lenscast_studio.cli import app
from support.drawn_projects import classified, make_project, scene

OPS = '''
from pathlib import Path
import numpy as np
from lenscast.aug import GeometricOp, Move, PixelOp, param, register
from lenscast.deepvac import AugChain, Composer, CvAugBase

Path(__file__).with_name("ran").touch()

@register
class Paint(PixelOp):
    """Paint it red."""

    level: int = param(200, 0, 255, "How red.")

    def pixels(self, image, rng):
        image[..., 0] = self.level
        return image

class Slide(GeometricOp):
    by: float = 5

    def move(self, picture, rng):
        return Move(np.array([[1, 0, self.by], [0, 1, 0], [0, 0, 1]]), picture.width, picture.height)

class BlueAug(CvAugBase):
    def auditConfig(self):
        self.config.level = self.addUserConfig("level", self.config.level, 9)

    def forward(self, img):
        img[..., 0] = self.config.level
        return img

class Both(Composer):
    def __init__(self, config):
        super().__init__(config)
        self.addAugChain("both", AugChain("PaintAug => BlueAug", config))
'''


def with_ops(folder, code=OPS):
    project = make_project(folder, classified(a=2, b=2))
    (project.folder / "aug").mkdir()
    (project.folder / "aug" / "aug.py").write_text(code, encoding="utf-8-sig", newline="\r\n")
    return project


@pytest.fixture
def project(tmp_path):
    project = with_ops(tmp_path)
    trust.trust(project)
    return project


def test_own_ops_work_in_chains_with_settings(project):
    project.configure({"aug.Paint.level": 31, "aug.chain": "Both => Slide(by=7)"})
    result = project_chain(project)(Sample(scene(0), boxes=np.float32([[10, 10, 20, 20]])))
    assert (result.image[0, 0, ::2].tolist(), result.boxes.tolist()) == ([31, 9], [[17, 10, 27, 20]])
    with pytest.raises(ChainError, match="less than or equal to 255"):
        project_chain(project, text="Paint(level=300)")
    with pytest.raises(ChainError, match="Did you mean 'Slide'"):
        project_chain(project, text="Slied")
    with pytest.raises(ChainError, match="no op named 'Paint'"):
        Chain("Paint")  # another project does not know it


def test_own_ops_appear_in_the_editor(project):
    own = [entry for entry in palette(project.folder, 0) if entry.family == "Your ops"]
    assert [entry.step.name for entry in own] == ["Paint", "Slide", "BlueAug", "Both"]
    assert (own[0].summary, own[0].thumbnail[0, 0, 0]) == ("Paint it red.", 200)
    paint, blue = preview(Request(project.folder, 0, "Paint => Blue")).descriptions.values()
    assert [(each.name, each.value, each.high) for each in (*paint.parameters, *blue.parameters)] == [
        ("level", 200, 255),
        ("level", 9, None),
    ]


def test_an_edit_takes_effect(project):
    project_chain(project, text="Paint")
    (project.folder / "aug" / "aug.py").write_text(OPS.replace("param(200", "param(100"))
    assert project_chain(project, text="Paint")(scene(0))[0, 0, 0] == 100


def test_nothing_runs_before_trust(tmp_path):
    project = with_ops(tmp_path)
    (project.folder / "config.py").write_text("open(__file__ + '.ran', 'w').close()")
    assert len(preview(Request(project.folder, 0, "Flip")).draws) == 12
    assert "Paint" not in [entry.step.name for entry in palette(project.folder, 0)]
    for text in ("Paint", "Blue"):
        with pytest.raises(trust.NotTrusted, match=r"config\.py and aug/aug\.py.*lenscast trust"):
            project_chain(project, text=text)
    assert not list(project.folder.rglob("*ran"))


def test_trust_does_not_travel_with_a_copy(project, tmp_path):
    assert trust.is_trusted(Project(project.folder / "aug" / ".."))
    assert not trust.is_trusted(Project(shutil.copytree(project.folder, tmp_path / "copy")))


def test_the_command_gives_trust_and_takes_it_back(tmp_path):
    project = with_ops(tmp_path)
    said = json.loads(CliRunner().invoke(app, ["trust", str(project.folder), "--json"]).stdout)
    assert (said["trusted"], said["files"]) == (True, [str(project.folder / "aug" / "aug.py")])
    assert str(project_chain(project, text="Paint")) == "Paint"
    CliRunner().invoke(app, ["trust", str(project.folder), "--revoke"])
    with pytest.raises(trust.NotTrusted):
        project_chain(project, text="Paint")


@pytest.mark.parametrize(
    ("old", "new", "words"),
    [
        ("import numpy as np", "import nompy", r"could not be loaded at line 3 of .*aug\.py: ModuleNotFoundError"),
        ("import numpy as np", "import numpy as", r"could not be loaded.*SyntaxError.*line 3"),
        ("= self.level", "= self.levl", r"The step Paint failed at line 16 of .*aug\.py: AttributeError"),
        ("return image", "return image / 2", "Paint failed.*should be a uint8 array"),
        ("return image", "return image[1:]", "make it a GeometricOp"),
        ("return image", "pass", "not NoneType"),
    ],
)
def test_a_fault_in_the_file_is_named(tmp_path, old, new, words):
    project = with_ops(tmp_path, OPS.replace(old, new))
    trust.trust(project)
    with pytest.raises(LenscastError, match=words):
        project_chain(project, text="Paint")(scene(0))


def test_a_program_registers_an_op_for_all_its_chains(monkeypatch):
    class Relabel(Op):
        def apply(self, sample, rng):
            sample.label = 4
            return sample

    monkeypatch.setitem(REGISTERED, "Relabel", None)  # so that it is taken out again
    register(Relabel)
    sample = Sample(scene(0), label=1)
    assert (Chain("Flip => RelabelAug")(sample).label, sample.label) == (4, 1)
    with pytest.raises(LenscastError, match="subclass of Op"):
        register(dict)


def test_an_own_op_may_replace_a_built_in_one():
    class Flip(PixelOp):
        def pixels(self, image, rng):
            return image * 0

    assert not Chain("FlipAug", catalog=Catalog(own={"Flip": Flip}))(scene(0)).any()


def test_the_manual_s_op_runs(tmp_path):
    manual = (Path(__file__).parents[3] / "docs" / "augmentation.md").read_text(encoding="utf-8")
    project = with_ops(tmp_path, manual.partition("## Your own ops")[2].split("```")[1].removeprefix("python"))
    trust.trust(project)
    assert (project_chain(project, text="Haze(amount=1)")(scene(0), np.random.default_rng(0)) > scene(0)).all()
