"""Labelling with the quick model. The person is simulated from the known labels.

python tests/benchmarks/labelling.py FOLDER [--only boxes classes loop next swapped] [--sets NAME...] [--images N]

FOLDER keeps the projects' features, so a second run is much faster. `--images` takes only so many of each set.
"""

import argparse
import time
from contextlib import contextmanager
from pathlib import Path

import numpy as np
from commands import DATA, report

import lenscast
from lenscast.datasets import edits, health, proposals
from lenscast.datasets.journal import editing
from lenscast.labelling.similar import label_next
from lenscast.labelling.suggest import check_labels, propose
from lenscast.runtime.decoders.boxes import iou

SEEDS = range(5)


class Person:
    """Knows the true labels of a project that has none."""

    def __init__(self, project):
        self.project, self.truth = project, {record.id: record for record in project.index.records()}
        self.forget()

    def forget(self):
        with editing(self.project, "Forget") as change:
            change.samples.set_label(self.truth, None)
            change.annotate(self.truth, lambda record: record.annotate(None))
            change.update_splits(self.truth)
        self.left = list(self.truth)

    def label(self, ids):
        with editing(self.project, "Label") as change:
            for sample in map(int, ids):
                true = self.truth[sample]
                change.samples.set_label([sample], true.label)
                change.annotate([sample], lambda record, true=true: record.annotate(true.annotation()))
                self.left.remove(sample)

    def by_hand(self, ids):
        return sum(1 if self.truth[sample].label else len(self.truth[sample].shapes) for sample in ids)

    def review(self, batch, ids):
        """Counts of what is right, to be corrected, to be removed and to be added."""
        return sum(compare(self.truth[sample], batch.proposals.get(sample, [])) for sample in ids)


def compare(true, proposed):
    """An object is right from an IoU of 0.5. One that overlaps a true one less, or has another class, is corrected."""
    if true.label:
        right = [each.label for each in proposed] == [true.label]
        return np.array([right, not right, 0, 0], int)
    left, free, counts = sorted((p for p in proposed if p.shape), key=lambda p: -p.score), list(true.shapes), []
    for least, same_class in (0.5, True), (0.25, False):
        before = len(left)
        for each in list(left):
            eligible = [shape for shape in free if shape.label == each.label or not same_class]
            overlaps = [iou(np.array(each.shape.box), np.array(shape.box)) for shape in eligible]
            if overlaps and max(overlaps) >= least:
                free.remove(eligible[np.argmax(overlaps)])
                left.remove(each)
        counts.append(before - len(left))
    return np.array([*counts, len(left), len(free)])


@contextmanager
def simulated(name, options):
    folder = options.folder / name
    for stale in [*folder.glob("index.sqlite*"), *folder.glob("project.toml")]:
        stale.unlink()
    project = lenscast.import_data(DATA / name, folder)
    if options.images:
        by_content = sorted(project.index.records(), key=lambda record: record.digest)
        edits.exclude(project, [record.id for record in by_content[options.images :]])
    yield Person(project)
    project.index.close()


def boxes(person, name):
    person.label(np.random.default_rng(0).choice(person.left, 20, replace=False))
    seconds = []
    for _ in range(2):
        started = time.process_time()
        batch = propose(person.project, quick=True)
        seconds.append(round(time.process_time() - started, 1))
    right, corrected, removed, added = person.review(batch, person.left).tolist()
    f1 = 2 * right / (2 * right + 2 * corrected + removed + added)
    report(f"boxes {name}", f1=round(f1, 3), images=len(person.left), cpu_seconds=seconds[0], refit=seconds[1])


def accuracy(person):
    """On the images that are left."""
    return person.review(propose(person.project, quick=True), person.left)[0] / len(person.left)


def classes(person, name):
    scores = []
    for seed in SEEDS:
        person.forget()
        for label in person.project.classes:
            own = [sample for sample, record in person.truth.items() if record.label == label]
            person.label(np.random.default_rng(seed).choice(own, 5, replace=False))
        scores.append(round(accuracy(person), 3))
    report(f"classes {name}", accuracy=round(np.mean(scores), 3), seeds=scores)


def loop(person, name):
    """Ten images by hand; then, after each refit, as many as are labelled already, in the order of 'Label next'."""
    first = np.random.default_rng(0).choice(person.left, 10, replace=False)
    actions = person.by_hand(first)
    person.label(first)
    while person.left:
        batch = propose(person.project, quick=True)
        ids = batch.order[: len(person.truth) - len(person.left)]
        actions += int(person.review(batch, ids)[1:].sum())
        person.label(ids)
    by_hand = person.by_hand(person.truth)
    report(f"loop {name}", share=round(actions / by_hand, 3), actions=actions, by_hand=by_hand)


def chosen_next(person, name):
    """Both choose among the same random half of the images, and are scored on the other half."""
    scores = {"chosen": [], "random": []}
    for seed in SEEDS:
        pool, test = np.array_split(np.random.default_rng(seed).permutation(list(person.truth)), 2)
        for how, found in scores.items():
            person.forget()
            edits.exclude(person.project, test)
            person.label(pool[:50] if how == "random" else label_next(person.project).order[:10])
            for _ in range(4 if how == "chosen" else 0):
                person.label(propose(person.project, quick=True).order[:10])
            edits.include(person.project, test)
            found.append(round(person.review(propose(person.project, quick=True), test)[0] / len(test), 3))
    report(f"next {name}", gain=round(np.mean(scores["chosen"]) - np.mean(scores["random"]), 3), **scores)


def swapped(person, name):
    project, rng = person.project, np.random.default_rng(0)
    person.label(list(person.truth))
    wrong = rng.choice(list(person.truth), len(person.truth) // 20, replace=False).tolist()
    for sample in wrong:
        others = [label for label in project.classes if label != person.truth[sample].label]
        edits.set_label(project, [sample], str(rng.choice(others)))
    proposals.store(project, check_labels(project))
    listed = health.examine(project).findings["mislabelled"].ids
    found = np.isin(wrong, listed[: len(person.truth) // 10]).mean()
    report(f"swapped {name}", found=round(found, 3), swapped=len(wrong), listed=len(listed))


CASES = {
    "boxes": (boxes, ["bccd", "raccoon"]),
    "classes": (classes, ["flowers"]),
    "loop": (loop, ["flowers", "bccd"]),
    "next": (chosen_next, ["flowers"]),
    "swapped": (swapped, ["flowers"]),
}


def main():
    parser = argparse.ArgumentParser()
    parser.add_argument("folder", type=Path)
    parser.add_argument("--only", nargs="+", choices=CASES, default=list(CASES))
    parser.add_argument("--sets", nargs="+")
    parser.add_argument("--images", type=int)
    options = parser.parse_args()
    for measure, names in map(CASES.get, options.only):
        for name in options.sets or names:
            with simulated(name, options) as person:
                measure(person, name)


if __name__ == "__main__":
    main()
