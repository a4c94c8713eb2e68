"""Makes batches of real and rendered text lines. Each line keeps its width and is padded to the widest."""

import re
from collections.abc import Generator, Iterable, Sequence
from contextlib import closing
from functools import cached_property

import numpy as np
import torch
from torch import Tensor

from lenscast.aug import Chain
from lenscast.aug.rng import keyed_rng
from lenscast.core.images import resize
from lenscast.core.parallel import ordered_map
from lenscast.datasets.loading.loader import BatchIndices, Loader
from lenscast.datasets.synthetic.renderer import TrainingLineRenderer
from lenscast.labels.sample import Sample
from lenscast.models.ppocr_heads import PPOCR_HEAD
from lenscast.runtime.decoders.alphabet import Alphabet, min_ctc_steps
from lenscast.runtime.decoders.tiles import roi_window
from lenscast.tasks.text_recognize import encode_label, round_up_width, steps_of, stride_of
from lenscast.training.data.sources import ImageData

_MAX_LOG_STRETCH = 0.15  # the most that a line's width changes, as a logarithm
_LATIN_WORDS = re.compile(r"[A-Za-z\u00c0-\u024f .,:;!?'&-]+")
_MARGIN = 8  # pixels of padding after the widest line, since an exported model sees padding after nearly every line
_LINES_FOR_HALF = 5000  # with fewer real lines, more than half of a batch is rendered, or they would be memorised
_MIN_RENDERED_SHARE, _MAX_RENDERED_SHARE = 0.5, 0.85
_FULL_WIDTH_RATE = 0.25  # of PP-OCR's batches; it attends to the whole input, so it has to see an export's padding too


def are_latin_words(texts: Sequence[str]) -> bool:
    """Whether most texts are words in the Latin script, and not codes."""
    return 2 * sum(bool(_LATIN_WORDS.fullmatch(text)) for text in texts) > len(texts)


class TextLineData(ImageData):
    @cached_property
    def rendered(self) -> float:
        """The fraction of a batch that consists of rendered lines."""
        share = self.config.datasets.rendered
        if share is None:
            most = _MIN_RENDERED_SHARE if self._is_ppocr else _MAX_RENDERED_SHARE  # it needs few steps
            share = min(max(1 - len(self) / _LINES_FOR_HALF / 2, _MIN_RENDERED_SHARE), most)
        return share if share and self._maker.usable else 0

    @property
    def _is_ppocr(self) -> bool:
        return self.signature.head_version == PPOCR_HEAD

    @cached_property
    def _maker(self) -> TrainingLineRenderer:
        settings, texts = self.config.datasets, [record.text for record in self.records if record.text]
        fonts = [str(self.project.folder / path) for path in settings.fonts]
        # PP-OCR reads a blurred word by its knowledge of spelling, which made-up words would wear away.
        imitate = not (self._is_ppocr and are_latin_words(texts))
        return TrainingLineRenderer(texts, settings.pattern, fonts, self.input.height, imitate)

    @cached_property
    def _alphabet(self) -> Alphabet:
        return Alphabet(self.signature.details.alphabet, self.signature.details.right_to_left)

    def warnings(self) -> list[str]:
        if self.rendered or self.config.datasets.rendered == 0:
            return []
        return ["No available font can write these texts, so no rendered lines are mixed in. See datasets.fonts."]

    def targets(self, positions: Iterable[int]) -> Tensor:
        """Returns a row for each window. A line with several gets empty targets, since its text cannot be divided."""
        lines = []
        for record in (self.records[at] for at in positions):
            count = len(self.input.windows((record.width, record.height)))
            lines += [self.task.label_sample(record)] if count == 1 else [Sample(text="")] * count
        return self.task.targets(lines, self.signature)

    def augmented_samples(
        self, picks: BatchIndices, chain: Chain
    ) -> Generator[tuple[Tensor, list[Sample]], None, None]:
        loader, share = self.loader(chain), self.rendered

        def batch_of(pick: tuple[int, Sequence[int]]) -> tuple[Tensor, list[Sample]]:
            epoch, positions = pick
            lines = [self._line(loader, epoch, at, number, share) for number, at in enumerate(positions)]
            rng = keyed_rng(loader.seed, epoch, positions[0], len(positions))
            return self._padded(lines, self._is_ppocr and rng.random() < _FULL_WIDTH_RATE)

        with closing(ordered_map(batch_of, picks, loader.workers)) as batches:
            for inputs, lines in batches:
                yield inputs.to(self.device), lines

    def _line(self, loader: Loader, epoch: int, position: int, number: int, share: float) -> Sample:
        """Returns the record's line, or a rendered one of about the same length, at the input's height."""
        spec, rng, record = self.input, keyed_rng(loader.seed, epoch, position, number), self.records[position]
        window = roi_window(spec.region, record.width, record.height)
        width = spec.fitted_width(
            window.width * np.exp(rng.uniform(-_MAX_LOG_STRETCH, _MAX_LOG_STRETCH)), window.height
        )
        if rng.random() < share:
            line = self._maker(rng, max(1, len(record.text or "")))
            if encode_label(line.text or "", self._alphabet, steps_of(self.signature)) is not None:
                natural = spec.fitted_width(line.image.shape[1], line.image.shape[0])
                width = max(min(natural, round(1.2 * width)), natural * 2 // 3)  # so that it pads the batch little
                return Sample(resize(line.image, width, spec.height), text=line.text)
        draft = loader.load_crop(position, rng)
        draft.target = width, spec.height
        return loader.augment(draft, rng).finish()

    def _min_width(self, line: Sample) -> int:
        return stride_of(self.signature) * min_ctc_steps(self._alphabet.encode(line.text or ""))

    def _padded(self, lines: list[Sample], full_width: bool) -> tuple[Tensor, list[Sample]]:
        widest = max(max(line.image.shape[1] + _MARGIN, self._min_width(line)) for line in lines)
        width = self.input.width if full_width else min(round_up_width(widest), self.input.width)
        narrow = self.input.model_copy(update={"width": width})
        inputs = torch.from_numpy(narrow.normalised([line.image for line in lines]))
        return inputs.contiguous(memory_format=torch.channels_last), lines
