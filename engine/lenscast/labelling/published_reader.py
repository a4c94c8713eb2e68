"""Proposes lines and texts without any labels, with PaddlePaddle's published PP-OCR pair. It needs no torch."""

from collections.abc import Sequence
from functools import cached_property

import numpy as np
from numpy.typing import NDArray

from lenscast.backbones.ppocr_files import DETECTOR, RECOGNIZER, characters_of, published_model
from lenscast.core.images import read_image
from lenscast.core.progress import Progress
from lenscast.labels.records import Record
from lenscast.labels.task_spec import LabelKind
from lenscast.project import Project
from lenscast.runtime.answer_files import AnswerDict
from lenscast.runtime.decoders.alphabet import normalize_text
from lenscast.runtime.decoders.answers import Answer, Instance, LinesAnswer
from lenscast.runtime.decoders.tiles import roi_window
from lenscast.runtime.pattern import Pattern
from lenscast.runtime.reading import read_lines
from lenscast.serve.apply_model import Predictor
from lenscast.serve.context import RequestContext
from lenscast.serve.external_onnx.inputs import InputDescription
from lenscast.serve.external_onnx.network import onnx_predictor
from lenscast.serve.external_onnx.text import CtcSteps, TextMap

# These follow the settings that are published with the files.
_SCENE = InputDescription(
    fit="scale",
    shorter_side=480,
    longer_side=1280,
    channels="bgr",
    mean=(0.485, 0.456, 0.406),
    std=(0.229, 0.224, 0.225),
)
_KERNELS, _MIN_SCORE = TextMap(pixel_threshold=0.2, unclip=1.4), 0.45
_LINE = InputDescription(fit="line", height=48, width=320, channels="bgr", mean=0.5, std=0.5)
_MISMATCH = 0.5  # scales the score of a text that does not match the project's pattern


class PublishedReader:
    """Raises `DownloadError` if the files cannot be had. Without `finds_lines`, it needs only the recogniser."""

    def __init__(self, project: Project, finds_lines: bool, progress: Progress) -> None:
        self._settings, self._label = project.config.datasets, project.spec.label
        self._pattern = Pattern(self._settings.pattern) if self._settings.pattern else None
        self._detector = published_model(DETECTOR, progress) if finds_lines else None
        path = published_model(RECOGNIZER, progress)
        self._recognizer, _ = onnx_predictor(path, _LINE, CtcSteps(values="probabilities"), characters_of(path))

    @property
    def name(self) -> str:
        """It changes with the settings, since a large project's batches skip what the same model has proposed."""
        given = self._settings.pattern, self._settings.region
        return ", ".join(["PP-OCR", *map(str, filter(None, given))])

    def answer(self, record: Record) -> AnswerDict:
        """Gives the lines of an image, or the text of a crop, as a trained model of the project would."""
        image = read_image(record.path, self._settings.intensity)
        roi = roi_window(self._settings.region, image.shape[1], image.shape[0])
        part = image[roi.top : roi.bottom, roi.left : roi.right]
        if self._label == LabelKind.TEXT:
            answer = self._recognize([part])[0].to_dict()
            text, matches = self._fitted(answer["text"])
            return {"text": text, "score": answer["score"] * (1 if matches else _MISMATCH)}
        (found,) = self._find([part], RequestContext(_MIN_SCORE))
        assert isinstance(found, LinesAnswer)
        for line in found.lines:
            line.polygon = [[x + roi.left, y + roi.top] for x, y in line.polygon or ()]
        read_lines(found, image, self._recognize)
        return LinesAnswer(lines=self._wanted(found.lines)).to_dict()

    def with_texts(self, record: Record, answer: AnswerDict) -> AnswerDict:
        """Reads the lines that another model has found."""
        found = LinesAnswer(lines=list(map(Instance.from_dict, answer["lines"])))
        if found.lines:
            read_lines(found, read_image(record.path, self._settings.intensity), self._recognize)
        for line in found.lines:
            line.text = self._fitted(line.text or "")[0] or None
        return answer | found.to_dict()

    def _wanted(self, lines: list[Instance]) -> list[Instance]:
        """If any line matches the pattern, the others are taken for signs and stickers. A score covers the text."""
        matching, others = list[Instance](), list[Instance]()
        for line in lines:
            line.text, matches = self._fitted(line.text or "")
            line.score = min(line.score or 0, line.text_score or 0) * (1 if matches else _MISMATCH)
            if line.text:
                (matching if matches else others).append(line)
        return matching or others

    def _fitted(self, text: str) -> tuple[str, bool]:
        """Gives the text as the pattern spells it, if that differs only in case and separators, and whether it does."""
        text = normalize_text(text).strip()
        if not self._pattern:
            return text, True
        allowed = self._pattern.characters
        for cased in text, text.upper(), text.lower():
            for spelling in cased, "".join(each for each in cased if each.isalnum() or each in allowed):
                if self._pattern.matches(spelling):
                    return spelling, True
        return text, False

    def _recognize(self, crops: Sequence[NDArray[np.uint8]]) -> Sequence[Answer]:
        return self._recognizer(crops, RequestContext())

    @cached_property
    def _find(self) -> Predictor:
        assert self._detector
        return onnx_predictor(self._detector, _SCENE, _KERNELS, [])[0]
