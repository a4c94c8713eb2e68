"""Works out the samples of a run from release 0.1.0, which kept only a digest of them and its validation results."""

from lenscast.config import resolve
from lenscast.datasets.old_names import under_old_names
from lenscast.labels.records import Record
from lenscast.project import Project
from lenscast.runs.events import EventReader, Notice, Started
from lenscast.runs.provenance import data_digest
from lenscast.runs.run import Run
from lenscast.runtime.metrics.evaluator import evaluator_for

_SPLITTING = {"val_fraction", "test_fraction", "split_seed", "group"}


def samples_of_old_run(run: Run, project: Project) -> tuple[list[Record], list[Record], bool]:
    """Its training and validation samples, and whether they are certain. If not, the first are all that may be."""
    record, evaluation, events = run.record, run.evaluation(), EventReader(run.events_path).read()
    assert record.signature
    is_labelled, taught = evaluator_for(record.signature).is_labelled, bool(run.config.core.teacher)
    starts = [event for event in events if isinstance(event, Started)]
    notices = " ".join(event.message for event in events if isinstance(event, Notice))
    held_out = evaluation and "There are no validation samples" not in notices
    validated = {outcome.id for outcome in evaluation.outcomes} if evaluation and held_out else set()
    records = [
        each for each in under_old_names(project, run.classes, project.index.records()) if taught or is_labelled(each)
    ]
    val = [each for each in records if each.id in validated]

    # The digest confirms a guess: that the splits are still the same, or that all but the newest samples were used.
    count = starts[0].train_samples if starts else 0
    oldest = set(sorted(each.id for each in records if each.id not in validated)[:count])
    today = [each for each in records if each.split not in ("val", "test")]
    guesses = (
        (today, [each for each in records if each.split == "val" and is_labelled(each)]),
        ([each for each in records if each.id in oldest], val),
    )
    changed = "have changed since this run began" in notices  # it was resumed on other samples
    for train, its_val in () if changed else guesses:
        labelled, unlabelled = list(filter(is_labelled, train)), [each for each in train if not is_labelled(each)]
        if data_digest(labelled, its_val or labelled, unlabelled) == record.data_digest:
            return train, its_val, True

    then, now = (
        config.datasets.model_dump(include=_SPLITTING) for config in (resolve(record.settings), project.config)
    )
    same_draw = then == now and bool(val) and all(each.split == "val" for each in val) and not changed
    ids = [sample for sample in project.index.splits.possibly_trained_on(same_draw) if sample not in validated]
    return [each for each in project.index.get(ids) if taught or is_labelled(each) or each.excluded], val, False
