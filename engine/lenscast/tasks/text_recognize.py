"""A line of text from a crop, by CTC: with PP-OCR's recogniser, or with a convolutional head on another backbone."""

import math
from collections.abc import Sequence
from pathlib import Path

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor, nn

from lenscast.backbones.base import Backbone, Features
from lenscast.backbones.build import build_for_maps
from lenscast.backbones.catalog import PPOCR
from lenscast.backbones.ppocr import LINE_STRIDE, RecognizerBackbone
from lenscast.core.errors import LenscastError
from lenscast.labels.records import Record
from lenscast.labels.sample import Sample
from lenscast.loss import Criterion, choose_loss, ctc
from lenscast.models.dense import feature_maps
from lenscast.models.network import Head
from lenscast.models.ppocr_heads import PPOCR_HEAD, CharacterHead, check_head, text_head_version
from lenscast.models.pyramid import Residual, resize_to_stride
from lenscast.models.task import Task
from lenscast.project import Project
from lenscast.runs.plan import Plan
from lenscast.runtime.decoders.alphabet import Alphabet, min_ctc_steps, normalize_text
from lenscast.runtime.decoders.tiles import MAX_SQUEEZE, roi_window
from lenscast.runtime.pattern import Pattern
from lenscast.runtime.signature import Details, LongLines, Signature

_ALIGNMENT_WEIGHT = 0.5
_SLACK, _SLACK_PER_SYMBOL = 0.6, 0.04  # how far, in symbols, a symbol may lie from where even spacing would put it
STRIDE = 4  # pixels of the input for each step of a `LineHead`'s outputs
SIZE_MULTIPLE = 16  # the sides of an input are multiples of this
_DEEPEST, _WIDTH, _BLOCKS = 8, 192, 3
_MAX_WIDTH = 1280  # pixels; each line pays for the input's whole width once exported
_MAX_PPOCR_WIDTH = 2560  # as many steps
_FIXED_LENGTH_RATIO = 0.8  # the shortest text over the longest, from which they count as codes of one length
_FIXED_SHAPE_RATIO = 0.65  # the same for aspect ratios, from which lines count as crops of one shape


def line_loss(logits: Tensor, targets: Tensor) -> Tensor:
    """CTC with an alignment prior. A target is the number of steps that the line covers, and then its symbols.

    CTC alone needs thousands of lines to learn where the symbols are. So each step is also trained to give, blank
    aside, one of the symbols that even spacing would put near it. A line that is said to cover no steps is spared that.
    """
    if not targets[:, 0].any():
        return ctc(logits, targets[:, 1:])
    covered, symbols = targets[:, :1, None], targets[:, 1:]
    count = (symbols > 0).sum(1)[:, None, None]
    steps = torch.arange(logits.shape[2], device=logits.device) + 0.5
    positions = torch.arange(symbols.shape[1], device=logits.device)[:, None] + 0.5
    distance = (steps / covered.clamp(min=1) * count - positions) / (
        _SLACK + _SLACK_PER_SYMBOL * count
    )  # N, symbols, steps
    log_prior = -(distance.abs() - 1).clamp(min=0).square() - 1e4 * (symbols == 0)[..., None]
    log_probs = logits[:, 1:].log_softmax(1).gather(1, (symbols - 1).clamp(min=0)[..., None].expand_as(distance))
    supervised = (steps < covered)[:, 0] & (count[:, 0] > 0)
    alignment = -((log_probs + log_prior).logsumexp(1).clamp(max=0) * supervised).sum() / supervised.sum().clamp(min=1)
    return ctc(logits, symbols) + _ALIGNMENT_WEIGHT * alignment


class LineHead(Head):
    def __init__(self, deepest: Tensor, sides: Sequence[int], symbols: int) -> None:
        """`sides` are the input's height and width."""
        super().__init__()
        strides = (2 ** round(math.log2(side / cells)) for side, cells in zip(sides, deepest.shape[2:], strict=True))
        self.down, self.across = (min(max(stride, STRIDE), SIZE_MULTIPLE) for stride in strides)
        columns = nn.Conv2d(deepest.shape[1], _WIDTH, (sides[0] // self.down, 1), bias=False)
        self.columns = nn.Sequential(columns, nn.BatchNorm2d(_WIDTH), nn.ReLU(inplace=True))
        self.context = nn.Sequential(*(Residual(_WIDTH, (1, 3)) for _ in range(_BLOCKS)))
        self.steps = nn.Sequential()
        if self.across > STRIDE:
            steps = 1, self.across // STRIDE
            upsample = nn.ConvTranspose2d(_WIDTH, _WIDTH, steps, steps, bias=False)
            self.steps.extend([upsample, nn.BatchNorm2d(_WIDTH), nn.ReLU(inplace=True)])
        self.classes = nn.Conv2d(_WIDTH, 1 + symbols, 1)
        self.classes.bias = nn.Parameter((1 + math.log(symbols)) * (torch.arange(1 + symbols) == 0))  # mostly blanks

    def forward(self, features: Features, inputs: Tensor) -> Tensor:
        columns = self.columns(resize_to_stride(features.maps[-1], inputs, self.down, self.across))
        return self.classes(self.steps(self.context(columns))).flatten(2)


class TextRecognize(Task):
    losses = ("ctc",)
    batch_size = 32

    def is_labelled(self, project: Project, record: Record) -> bool:
        return record.text is not None

    def check_data(self, train: Sequence[Record]) -> list[str]:
        if not any(record.text for record in train):
            raise LenscastError("Every training text is empty. Type what the pictures say on the Data page.")
        return []

    def filter_trainable(
        self, signature: Signature, train: list[Record], val: list[Record]
    ) -> tuple[list[Record], list[str]]:
        alphabet, steps = _alphabet_of(signature), steps_of(signature)
        usable: list[Record] = []
        left_out: list[Record] = []
        for record in train:
            (left_out if encode_label(record.text or "", alphabet, steps) is None else usable).append(record)
        if not usable:
            raise LenscastError(f"Every text needs more than the {steps} steps of a line. Cut them into shorter lines.")
        warnings = []
        if left_out:
            warnings.append(
                f"Texts that need more than the recogniser's {steps} steps, or characters that it lacks, are left out: "
                f"{len(left_out)} (first: {Path(left_out[0].path).name}). Cut long lines into shorter ones."
            )
        pattern = (
            Pattern(source, "".join(signature.details.alphabet)) if (source := signature.details.pattern) else None
        )
        if pattern and (mismatched := [record for record in usable if not pattern.matches(record.text or "")]):
            warnings.append(
                f"Training texts that do not match datasets.pattern: {len(mismatched)} (first: '{mismatched[0].text}')."
            )
        if unknown := sorted({symbol for record in val for symbol in alphabet.unknown(record.text or "")}):
            warnings.append(
                "Validation texts have characters that no training text has, so they cannot be read: "
                f"{' '.join(unknown[:20])}{' …' if len(unknown) > 20 else ''}"
            )
        return usable, warnings

    def choose_size(self, records: Sequence[Record], affordable: int, earlier: Plan | None) -> int:
        """The height of a line."""
        return (earlier and earlier.image_size) or affordable

    def head_version_on(self, backbone: str) -> int:
        return text_head_version(backbone)

    def start(self, project: Project, plan: Plan, train: Sequence[Record]) -> tuple[Backbone, Signature]:
        settings, texts = self.config.datasets, [record.text or "" for record in train]
        allowed = Pattern(settings.pattern, known="".join(texts)).characters if settings.pattern else ""
        # PP-OCR reads a character without having been trained on it here, so validation's labels count too.
        others = project.index.records() if plan.backbone == PPOCR else ()
        alphabet = Alphabet.of([*texts, *allowed, *(each.text for each in others if each.text and each.split == "val")])
        height = max(1, round((plan.image_size or 0) / SIZE_MULTIPLE)) * SIZE_MULTIPLE
        widths = height * self.aspect_ratios(train)
        stride, most = (LINE_STRIDE, _MAX_PPOCR_WIDTH) if plan.backbone == PPOCR else (STRIDE, _MAX_WIDTH)
        steps = [count for text in texts if (count := min_ctc_steps(alphabet.encode(text))) <= most // stride]
        length = fixed_length(texts) or (_length_at_fixed_shape(texts, widths) if plan.backbone == PPOCR else None)
        wanted = max(np.median(widths), height / 2 * length) if length else np.percentile(widths, 98)
        width = min(round_up_width(max(wanted, stride * max(steps, default=0))), most)
        plan.seen = 1 if length else min(round_up_width(widths.mean()) / width, 1)
        backbone = self._build(plan, width, height)
        details = Details(
            alphabet=alphabet.characters,
            right_to_left=alphabet.right_to_left,
            pattern=settings.pattern,
            match_case=settings.match_case,
        )
        spec = self.image_input(backbone, width, height)
        spec.fit = "stretch" if length else "line"
        # The windows of a long line are squeezed or stretched as much as the training lines were.
        usual, widest = np.percentile(widths, (50, 98)) / height
        aspect = max(usual, 1) if length else max(usual, width / height)
        spec.long_lines = LongLines(beyond=round(MAX_SQUEEZE * max(aspect, widest), 4), aspect=round(aspect, 4))
        return backbone, Signature(task=project.task, input=spec, details=details)

    def backbone(self, plan: Plan, signature: Signature) -> Backbone:
        check_head(plan.backbone, signature)
        return self._build(plan, signature.input.shape[2], signature.input.shape[1])

    def _build(self, plan: Plan, width: int, height: int) -> Backbone:
        if plan.backbone == PPOCR:
            return RecognizerBackbone(height)
        backbone = build_for_maps(self.config, plan.backbone, (width, height), _DEEPEST)
        backbone.size = height
        backbone.halve_horizontal_stride()  # a narrow character is no wider than a cell at a stride of 8
        return backbone

    def head(self, features: Features, signature: Signature) -> Head:
        deepest, details = feature_maps(features)[-1], signature.details
        if signature.head_version == PPOCR_HEAD:
            return CharacterHead(deepest.shape[1], details.alphabet, details.match_case)
        return LineHead(deepest, signature.input.shape[1:], len(details.alphabet))

    def aspect_ratios(self, records: Sequence[Record]) -> NDArray[np.float64]:
        """Each line's width over its height."""
        windows = (roi_window(self.config.datasets.region, record.width, record.height) for record in records)
        return np.array([window.width / window.height for window in windows])

    def targets(self, samples: Sequence[Sample], signature: Signature) -> Tensor:
        """Laid out as `line_loss` says, and padded with 0. Of a validation text, only what can be read counts."""
        alphabet, steps = _alphabet_of(signature), steps_of(signature)
        aligned = signature.head_version == PPOCR_HEAD  # it has learnt where the symbols are
        rows = []
        for sample in samples:
            text = normalize_text(sample.text or "")
            readable = text.translate(dict.fromkeys(map(ord, alphabet.unknown(text))))
            numbers = encode_label(readable, alphabet, steps) or []
            rows.append(torch.tensor([0 if aligned else sample.image.shape[1] // STRIDE, *numbers, 0]))
        return nn.utils.rnn.pad_sequence(rows, batch_first=True)

    def criterion(self) -> Criterion:
        chosen = choose_loss(self.config.loss, self.losses, line_loss)
        return chosen if chosen is line_loss else lambda logits, targets: chosen(logits, targets[:, 1:])


def _alphabet_of(signature: Signature) -> Alphabet:
    return Alphabet(signature.details.alphabet, signature.details.right_to_left)


def stride_of(signature: Signature) -> int:
    return LINE_STRIDE if signature.head_version == PPOCR_HEAD else STRIDE


def steps_of(signature: Signature) -> int:
    return signature.input.shape[2] // stride_of(signature)


def _length_at_fixed_shape(texts: Sequence[str], widths: NDArray[np.float64]) -> int | None:
    """The length of the longer texts, if all crops have about one shape, as licence plates and regions do."""
    narrowest, widest = np.percentile(widths, (2, 98))
    longest = round(np.percentile([len(text) for text in texts if text], 98))
    return longest if narrowest >= _FIXED_SHAPE_RATIO * widest else None


def fixed_length(texts: Sequence[str]) -> int | None:
    """The length of the texts, if they are codes of about one length, which are easiest to learn at one width."""
    shortest, longest = np.percentile([len(text) for text in texts if text], (2, 98))
    return round(longest) if shortest >= _FIXED_LENGTH_RATIO * longest else None


def encode_label(text: str, alphabet: Alphabet, steps: int) -> list[int] | None:
    """The encoded text, or None if it has unknown characters or needs more than `steps` steps."""
    if alphabet.unknown(text):
        return None
    numbers = alphabet.encode(text)
    return numbers if min_ctc_steps(numbers) <= steps else None


def round_up_width(width: float) -> int:
    return math.ceil(width / SIZE_MULTIPLE) * SIZE_MULTIPLE
