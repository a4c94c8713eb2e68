import numpy as np
import pytest
from scipy import stats

from lenscast.runs.compare import differences, summaries, verdict, verdict_on_best
from lenscast.runs.lifecycle import create_run
from lenscast.runs.run import Run
from lenscast.runtime.metrics.evaluation import Evaluation, Outcome
from support.written_runs import write_run


def test_the_best_is_chosen_among_the_runs_on_the_newest_data(shapes_project):
    write_run(shapes_project, digest="before the labels were fixed")
    write_run(shapes_project, range(5))
    write_run(shapes_project, range(9))
    create_run(shapes_project)
    rows = summaries(shapes_project)
    assert [(row.score, row.best) for row in rows] == [(1, False), (0.95, True), (0.91, False), (None, False)]


def test_only_what_differs_is_listed(shapes_project):
    first = write_run(shapes_project, settings={"core.seed": 1, "core.ema": True})
    second = write_run(shapes_project, settings={"core.seed": 2, "core.ema": True, "core.lr": 0.5})
    assert differences([first, second]) == {"core.lr": [None, 0.5], "core.seed": [1, 2]}
    second.update(data_digest="another")
    assert differences([first, second])["data"] == ["the same", "another"]


@pytest.mark.parametrize(("wins", "losses"), [(12, 2), (6, 0), (5, 0), (7, 4), (3, 3)])
def test_the_verdict_is_mcnemars_exact_test(shapes_project, wins, losses):
    shared = list(range(90, 100))
    behind = write_run(shapes_project, [*range(wins), *shared])
    ahead = write_run(shapes_project, [*range(50, 50 + losses), *shared])
    write_run(shapes_project, range(60))
    found, expected = verdict_on_best(Run.all(shapes_project)), stats.binomtest(wins, wins + losses).pvalue
    assert (found.p_value, found.samples) == (pytest.approx(expected), 100)
    assert found.better == (ahead.name if expected < 0.05 else None)
    assert ahead.name in found.message and behind.name in found.message


def test_regressions_are_compared_by_their_paired_errors(shapes_project):
    errors = np.random.default_rng(0).normal(0, [[1.0], [1.15]], (2, 400))
    runs = create_run(shapes_project), create_run(shapes_project)
    for run, answers in zip(runs, errors, strict=True):
        outcomes = [Outcome(file="rows.csv", id=n, truth=0.0, answer=answer) for n, answer in enumerate(answers)]
        evaluation = Evaluation(samples=400, metrics={}, outcomes=outcomes)
        (run.folder / "evaluation.json").write_text(evaluation.model_dump_json())
    assert verdict(*runs).p_value == pytest.approx(stats.ttest_rel(*errors**2).pvalue, abs=0.005)


def test_runs_that_share_no_samples_get_no_verdict(shapes_project):
    assert verdict(write_run(shapes_project), create_run(shapes_project)) is None
