"""The manual's examples run, what it names exists, and its links lead somewhere."""

import re
import shlex
import shutil
from importlib import import_module
from pathlib import Path
from pkgutil import resolve_name

import pytest
import typer

import lenscast
from lenscast.config import resolve
from lenscast.config.script import read_script
from lenscast.datasets.loading.project_chain import project_chain
from lenscast_studio.cli import app
from support.drawing import QUICK
from support.servers import running
from support.tiny_bundles import classifier, encoded, scene

ROOT = Path(__file__).resolve().parents[1]
PAGES = [ROOT / "README.md", *sorted((ROOT / "docs").glob("*.md"))]
HEAD_ONLY = QUICK | {"core.epoch_num": 0}
every_page = pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)


def text_of(page):
    return (ROOT / page).read_text(encoding="utf-8")


def examples(page, language="python"):
    return re.findall(rf"```{language}\n(.*?)```", text_of(page), re.DOTALL)


def run_example(page, number=0):
    names = {}
    exec(examples(page)[number], names)
    return names


@pytest.fixture
def pictures(shapes, tmp_path, monkeypatch):
    """The files that the examples name, and training that needs no download."""
    shutil.copytree(shapes, tmp_path / "pictures")
    shutil.copytree(shapes / "disc", tmp_path / "new pictures")
    shutil.copy(min((shapes / "disc").iterdir()), tmp_path / "new.jpg")
    monkeypatch.chdir(tmp_path)
    train = lenscast.train
    monkeypatch.setattr(
        lenscast, "train", lambda *given, settings=(): train(*given, settings=HEAD_ONLY | dict(settings))
    )


def test_the_readmes_five_lines(pictures):
    names = run_example("README.md")
    assert names["bundle"].status == "verified"
    assert [answer["label"] for answer in names["answers"]] == ["disc"] * 20


def test_the_first_models_commands(pictures, lenscast_):
    for line in examples("docs/first-model.md", "sh")[0].splitlines():
        settings = [f"--set={key}={value}" for key, value in HEAD_ONLY.items() if " train " in line]
        status, output, messages = lenscast_(*shlex.split(line)[1:], *settings, "--json")
        assert status == 0, messages
    assert [answer["label"] for answer in output] == ["disc"]


def test_the_python_apis_example(pictures):
    assert run_example("docs/python.md")["answer"]["label"] == "disc"


def test_a_module_of_ones_own_is_exported(pictures):
    assert [bundle.status for bundle in run_example("docs/export.md")["bundles"]] == ["verified"]


def test_a_conflict_is_mended_from_python(pictures):
    shutil.copy("new.jpg", "pictures/bar/copy.png")
    lenscast.import_data("pictures", "flowers.lenscast")
    names = run_example("docs/browser.md")
    assert names["project"].index.count() < 61
    assert "conflicts" not in names["health"].examine(names["project"]).findings


def test_composers_are_called_on_pictures():
    names = run_example("docs/augmentation.md", 1)
    assert (names["image"].shape, set(names["mixed"].shares)) == ((64, 64, 3), {0, 1})


@pytest.mark.parametrize("page", ["augmentation", "deepvac", "training"])
def test_a_config_in_python_gives_a_chain_that_runs(page, shapes_project, tmp_path):
    (script := tmp_path / "config.py").write_text(examples(f"docs/{page}.md")[0])
    chain = project_chain(shapes_project, resolve(read_script(script, tmp_path)))
    assert {chain(scene()).ndim for _ in range(20)} == {3}


def test_a_pipeline_with_an_op_of_ones_own_answers_both_clients(tmp_path, monkeypatch):
    op, *clients = examples("docs/pipelines.md")
    (step,) = [block for block in examples("docs/pipelines.md", "toml") if "brightness.py" in block]
    monkeypatch.chdir(tmp_path)
    classifier(tmp_path / "grader")
    Path("brightness.py").write_text(op)
    Path("pipeline.toml").write_text(f'[[ops]]\nop = "classify"\nmodel = "grader"\n\n{step}')
    Path("sign.jpg").write_bytes(encoded(scene()))
    with running("pipeline.toml", "--trust") as server:
        for client in clients:
            exec(client.replace("127.0.0.1:9292", server.address), names := {})
            assert names["answer"]["too_dark"] is True


def test_the_public_modules_are_those_that_say_what_they_export():
    listed = re.findall(
        r"`(lenscast[\w.]*)`", "\n".join(re.findall(r"^\| `lenscast[^|]*", text_of("docs/python.md"), re.M))
    )
    sources = [path for path in (ROOT / "engine").rglob("*.py") if "\n__all__ = " in text_of(path)]
    names = {".".join(path.relative_to(ROOT / "engine").with_suffix("").parts) for path in sources}
    assert {name.removesuffix(".__init__") for name in names} == set(listed) - {"lenscast."}
    assert [name for name in lenscast.__all__ if not re.search(rf"`{name}\b", text_of("docs/python.md"))] == []


@every_page
def test_examples_import_only_what_is_public(page):
    for module, names in re.findall(r"^from (lenscast\S*) import (.+)", text_of(page), re.MULTILINE):
        for name in names.split(", "):
            assert name in import_module(module).__all__ or import_module(f"{module}.{name}").__all__


@every_page
def test_names_and_settings_exist(page):
    for name in set(re.findall(r"`(lenscast(?:\.\w+)+)[`(]", text_of(page))) - {"lenscast.log"}:
        resolve_name(name)
    for section, key in re.findall(r"[` ](core|datasets|backbones|loss|cast)\.([a-z_0-9]+)[`=]", text_of(page)):
        assert key in type(getattr(lenscast.Config(), section)).model_fields, f"{section}.{key}"


@every_page
def test_commands_and_their_flags_exist(page):
    commands = typer.main.get_command(app).commands
    for name, rest in re.findall(r"(?:^|`)lenscast ([a-z-]*[a-z])([^`\n]*)", text_of(page), re.MULTILINE):
        command = commands[name].commands[rest.split()[0]] if name == "bench" else commands[name]
        known = {flag for option in command.params for flag in (*option.opts, *option.secondary_opts)}
        assert set(re.findall(r"--[a-z-]+", rest)) <= known, f"{name}{rest}"


@every_page
def test_links_lead_somewhere(page):
    for name, anchor in re.findall(r"\]\((?!https?:)([^)#\s]*)#?([^)\s]*)\)", text_of(page)):
        target = page.parent / name if name else page
        assert target.is_file(), name
        if anchor:
            headings = re.findall(r"^#+ (.+)", text_of(target), re.MULTILINE)
            assert anchor in [re.sub(r"[^\w -]", "", heading).lower().replace(" ", "-") for heading in headings]


def test_the_readme_leads_to_every_page():
    assert [page.name for page in PAGES[1:] if f"(docs/{page.name}" not in text_of("README.md")] == []
