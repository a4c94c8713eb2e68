import pytest

from lenscast import LenscastError, Project


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ('task = "clasify"', "unknown task 'clasify'. Did you mean 'classify'"),
        ('task = "Detect"', "Did you mean 'detect'"),
        ('taks = "detect"', "unknown entry 'taks'. Did you mean 'task'"),
        ("[confg.core]\nseed = 1", "unknown entry 'confg'. Did you mean 'config'"),
        ("[settings.core]\nseed = 1", "unknown entry 'settings'"),
        ("epoch_num = 3", r"unknown entry 'epoch_num'. Settings go under \[config\]"),
        ("[config.coer]\nseed = 1", "coer"),
    ],
)
def test_a_misspelt_entry_is_named(tmp_path, text, message):
    Project.create(tmp_path, "classify")
    (tmp_path / "project.toml").write_text(f"format_version = 1\n{text}\n")
    with pytest.raises(LenscastError, match=message):
        Project(tmp_path).config  # noqa: B018


def test_the_users_own_note_is_kept(tmp_path):
    Project.create(tmp_path, "classify")
    (tmp_path / "project.toml").write_text('format_version = 1\nowner = "line 4"\n')
    Project(tmp_path).configure({"core.seed": 1})
    assert 'owner = "line 4"' in (tmp_path / "project.toml").read_text()
