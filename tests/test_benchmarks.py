"""The command that reruns the benchmarks. Nothing is timed here."""

import sys
from pathlib import Path

import pytest

BENCHMARKS = Path(__file__).parent / "benchmarks"


@pytest.fixture
def run_all(monkeypatch):
    monkeypatch.syspath_prepend(BENCHMARKS)
    import run_all

    return run_all


def test_every_script_is_run(run_all):
    scripts = {each.command.split()[0] for each in run_all.BENCHMARKS.values()}
    runnable = {path.name for path in BENCHMARKS.glob("*.py") if "__main__" in path.read_text()}
    assert scripts == runnable - {"run_all.py", "yardstick.py"}


def test_it_asks_for_the_data_before_running_anything(run_all, tmp_path, monkeypatch, capsys):
    monkeypatch.setattr(run_all, "DATA", tmp_path / "absent")
    monkeypatch.setattr(sys, "argv", ["run_all.py", str(tmp_path / "results")])
    with pytest.raises(SystemExit):
        run_all.main()
    assert "set LENSCAST_DATA" in capsys.readouterr().err
    assert not (tmp_path / "results").exists()


@pytest.mark.filterwarnings("ignore:This DataLoader will create")
def test_the_yardstick_validates_on_every_fifth_image(shapes, monkeypatch):
    monkeypatch.syspath_prepend(BENCHMARKS)
    import yardstick

    training, validation = (loader.dataset for loader in yardstick.loaders(shapes)[:2])
    assert sorted([*training.indices, *validation.indices]) == list(range(len(training.dataset)))
    assert list(validation.indices[:3]) == [0, 5, 10]
    assert training[0][0].shape == validation[0][0].shape == (3, 224, 224)


def test_it_goes_on_after_a_failure_and_judges_what_was_saved(run_all, tmp_path, monkeypatch, capsys):
    monkeypatch.chdir(tmp_path)
    script = tmp_path / "script.py"
    script.write_text('import sys; print(\'{"name": "%s", "ratio": 2}\' % sys.argv[1]); sys.exit(len(sys.argv) > 2)')
    commands = {"loader": "loader fails", "accuracy": "{flower_photos}", "serve-chain": "serve_chain", "chain": "chain"}
    benchmarks = {name: run_all.Benchmark(f"{script} {words}", 1) for name, words in commands.items()}
    monkeypatch.setattr(run_all, "BENCHMARKS", benchmarks)
    monkeypatch.setattr(run_all, "DATA", tmp_path)

    def verdicts(*arguments):
        monkeypatch.setattr(sys, "argv", ["run_all.py", "results", *arguments])
        run_all.main()
        table, messages = capsys.readouterr()
        rows = [[cell.strip() for cell in row.split("|")] for row in table.splitlines()[2:]]
        return {row[5]: row[4] for row in rows if row[4] != "not measured"}, messages

    found, messages = verdicts("--skip", "serve-chain")
    assert found == {"loader": "**missed**", "chain": "met"}
    assert "FAILED" in messages and "needs --flower-photos" in messages
    assert verdicts("serve-chain")[0] == verdicts("--table")[0] == found | {"serve-chain": "met"}
