"""The index of every release is brought up to date, whole or not at all."""

import os
import pickle
import re
import shutil
import sqlite3
import tomllib
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing

import pytest

from lenscast import Project, project
from lenscast.core.storage import NewerVersion
from lenscast.datasets import edits, health
from lenscast.project.index import migrations
from released import files
from support.data_files import reimport
from support.killing import Moment, opening, perform


@pytest.fixture(params=files.ZIPS, ids=lambda path: path.stem)
def old(request, tmp_path):
    shutil.unpack_archive(request.param, tmp_path.resolve() / "release")
    return tmp_path.resolve() / "release" / "project"


def connected(folder):
    return closing(sqlite3.connect(folder / "index.sqlite", isolation_level=None))


def schema(folder):
    """Tables by their columns, since an added column is spelt otherwise; all else by its text."""
    with connected(folder) as db:
        found = {"version": migrations.version(db)}
        for kind, name, text in db.execute("SELECT type, name, sql FROM sqlite_schema").fetchall():
            pragmas = ("table_xinfo", "foreign_key_list", "index_list")
            columns = [sorted(db.execute(f"PRAGMA {pragma}({name})"), key=str) for pragma in pragmas]
            found[name] = columns if kind == "table" else re.sub(r"\s+", " ", text or "")
        return found


def contents(folder):
    return {path: path.read_bytes() for path in folder.iterdir() if path.is_file()}


def assert_whole(opened):
    assert files.samples_in(opened) == files.recorded(opened.folder.parent)["samples"]


def test_a_migrated_index_is_like_a_new_one(old, tmp_path):
    assert_whole(Project(old))
    assert schema(old) == schema(Project.create(tmp_path / "new", "classify").folder)
    assert tomllib.loads((old / "project.toml").read_text("utf-8"))["format_version"] == project.FORMAT_VERSION


def test_the_first_release_refuses_a_migrated_project(old, monkeypatch):
    Project(old)
    monkeypatch.setattr(project, "FORMAT_VERSION", 1)
    with pytest.raises(NewerVersion):
        Project(old)


@pytest.mark.skipif(os.name == "nt", reason="needs fork")
def test_a_kill_leaves_the_old_index_or_the_new_one(old, tmp_path):
    before, whole = schema(old), shutil.copytree(old.parent, tmp_path / "whole") / "project"
    for writes in range(1, perform(opening, whole).at.writes + 1):
        folder = shutil.copytree(old.parent, tmp_path.resolve() / str(writes)) / "project"
        assert perform(opening, folder, until=Moment(writes=writes)).killed
        assert schema(folder) in (before, schema(whole))
        assert_whole(Project(folder))
        assert (folder / "project.toml").read_bytes() == (whole / "project.toml").read_bytes()


def test_a_step_that_fails_takes_back_those_before_it(old, monkeypatch):
    before = schema(old), (old / "project.toml").read_bytes()
    monkeypatch.setattr(migrations, "STEPS", [*migrations.STEPS, "DROP TABLE facts;\nDROP TABLE absent;\n"])
    monkeypatch.setattr(migrations, "VERSION", len(migrations.STEPS))
    with pytest.raises(sqlite3.OperationalError, match="absent"):
        Project(old)
    assert (schema(old), (old / "project.toml").read_bytes()) == before


def test_several_may_open_it_at_once(old):
    with ThreadPoolExecutor(6) as pool:
        for opened in pool.map(Project, [old] * 6):
            assert_whole(opened)


def test_a_read_only_project_opens_and_stays_as_it_is(old, monkeypatch):
    before = contents(old)
    monkeypatch.setattr("lenscast.project.index.database.is_writable", lambda path: path != old)  # even for root
    opened = Project(old)
    assert_whole(pickle.loads(pickle.dumps(opened)))
    health.examine(opened)
    with pytest.raises(sqlite3.OperationalError, match="readonly"):
        edits.undo(opened)
    assert contents(old) == before


def test_a_newer_index_is_refused_and_stays_as_it_is(old):
    opened = Project(old)
    with connected(old) as db:
        db.execute(f"PRAGMA user_version = {migrations.VERSION + 1}")
    before = contents(old)
    for use in lambda: Project(old), lambda: edits.undo(opened):
        with pytest.raises(NewerVersion, match=r"index\.sqlite"):
            use()
    opened.index.close()
    assert contents(old) == before


def test_an_edit_that_the_first_release_parked_returns_with_its_file(tmp_path):
    shutil.unpack_archive(files.ZIPS[0], tmp_path)
    with connected(tmp_path / "project") as db:
        disc = "FROM samples WHERE path = 'disc/0-000.png'"
        db.execute(f"INSERT INTO parked SELECT source, path, part, digest, 'bar', NULL, 'test', 'user', 1, 0 {disc}")
        db.execute(f"DELETE {disc}")
    samples = files.samples_in(reimport(Project(tmp_path / "project")))
    assert [files.PICTURE, "bar", "test", False] in samples
