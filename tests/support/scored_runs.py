"""Runs of the tasks that answer with places or texts, scored by the real decoders from outputs that a test makes."""

import numpy as np

import lenscast
from lenscast.runs.events import Validated
from lenscast.runs.lifecycle import create_run
from lenscast.runs.run import write_val_preview
from lenscast.runtime.decoders.alphabet import Alphabet
from support.drawing import draw_boxes, draw_lines, draw_masks
from support.ideal_outputs import SingleOutput, colour_model, detector_row, signature_of
from support.written_runs import log, started, steps

DIGITS = Alphabet("0123456789")


def scored_run(project, signature, outputs):
    """`outputs` has a row for each validation record."""
    decoder, run = SingleOutput(signature), create_run(project)
    evaluation = decoder.evaluate(list(project.index.records("val")), outputs)
    run.evaluation_path.write_text(evaluation.model_dump_json())
    run.model_path.touch()
    write_val_preview(run, evaluation)
    last = Validated(stage="fine-tune", step=20, loss=1, metrics=evaluation.metrics, best=True, seconds=10)
    log(run, started().model_copy(update={"metric": decoder.metric}), *steps(1, 20), last)
    run.update(status="finished", signature=signature, metrics=evaluation.metrics)
    return run


def project_of(folder, draw, **options):
    """Twelve validation pictures."""
    draw(folder / "data" / "train", 4, seed=1)
    draw(folder / "data" / "val", 12, **options)
    return lenscast.import_data(folder / "data", folder / "project")


def detector(folder):
    """The first four pictures have one mistake each: missed, false, wrong class, badly placed.

    The last three are empty, and in the very last the model finds a disc at 0.6.
    """
    project, signature, rows = project_of(folder, draw_boxes, backgrounds=3), signature_of("detect"), []
    for number, record in enumerate(project.index.records("val")):
        found = [[shape.box, signature.classes.index(shape.label), 0.9] for shape in record.shapes]
        if number == 0:
            found[0][2] = 0.3
        elif number in (1, 11):
            found.append([[0, 0, 9, 9], 0, 0.8 if number == 1 else 0.6])
        elif number == 2:
            found[0][1] ^= 1
        elif number == 3:
            left, top, right, bottom = found[0][0]
            found[0][0] = [left, top, right, top + 0.4 * (bottom - top)]
        rows.append(detector_row(found, (96, 64)))
    return scored_run(project, signature, rows)


def segmenter(folder):
    """It sees nothing in the first picture."""
    project, model = project_of(folder, draw_masks, backgrounds=3), colour_model("segment")
    rows = model.outputs([record.path for record in project.index.records("val")])["output"]
    rows[0, 1:] = -9
    return scored_run(project, model.signature, rows)


def reader(folder):
    """It leaves out the first line's first digit, and adds '77' to the second line."""
    project = project_of(folder, draw_lines, alphabet="0123456")
    texts = [record.text for record in project.index.records("val")]
    texts[:2] = texts[0][1:], texts[1] + "77"
    rows = np.zeros((len(texts), 11, 16), np.float32)
    rows[:, 0] = 10
    for row, text in zip(rows, texts, strict=True):
        row[DIGITS.encode(text), 2 * np.arange(len(text))] = 20
    one_window = {"fit": "line", "long_lines": {"beyond": 100, "aspect": 2}}
    signature = signature_of("text-recognize", (64, 32), (), {"alphabet": DIGITS.characters}, **one_window)
    return scored_run(project, signature, rows)
