"""A `torch.utils.data.Dataset` for each data format, with the transforms that DeepVAC's config attaches."""

import math
import warnings
from collections.abc import Callable, Iterator, Sequence
from dataclasses import replace
from typing import Any, ClassVar

import numpy as np
import torch
from PIL import Image
from torch.utils.data import Dataset
from torch.utils.data._utils.collate import default_collate_fn_map
from torchvision import transforms
from torchvision.transforms import v2

from lenscast.aug import image_types
from lenscast.aug.catalog import as_augmentation
from lenscast.config import AttrDict, Config
from lenscast.core.errors import LenscastError
from lenscast.datasets.importing.contents import Contents, read_file_lines, read_project, read_source
from lenscast.datasets.importing.sources import PathName
from lenscast.labels.masks import outline_patch
from lenscast.labels.records import Record
from lenscast.labels.rotated import with_rectangles
from lenscast.labels.sample import Sample, Value
from lenscast.labels.task_spec import TASKS, LabelKind
from lenscast.project import Project

TransformStep = Callable[..., Any]

# These transforms change the type of an image and move no pixels.
_CONVERSIONS = {"ToTensor", "PILToTensor", "ToImage", "ToDtype", "ConvertImageDtype", "ToPureTensor", "Normalize"}


class ObjectTargets(dict[str, Any]):
    """The objects in one image. A batch is a list of these, as torchvision's detectors expect."""


default_collate_fn_map[ObjectTargets] = lambda batch, **_: list(batch)  # as default_collate documents


def objects_of(sample: Sample) -> ObjectTargets:
    sample = with_rectangles(sample)
    arrays = {"boxes": sample.boxes, "labels": sample.box_labels, "iscrowd": sample.ignored, "keypoints": sample.points}
    objects = ObjectTargets({name: torch.tensor(array) for name, array in arrays.items() if array is not None})
    if sample.polygons is not None:
        objects["polygons"] = [list(map(torch.tensor, outlines)) for outlines in sample.polygons]
    if sample.polygon_kind == "masks" and sample.boxes is not None:
        height, width = sample.image.shape[:2]
        masks = np.zeros((len(sample.boxes), height, width), np.uint8)
        for mask, outlines in zip(masks, sample.polygons or (), strict=False):
            if outlines:
                patch = outline_patch(outlines, width, height)
                patch.of(mask)[:] = patch.inside
        objects["masks"] = torch.from_numpy(masks)
    if sample.texts is not None:
        objects["texts"] = sample.texts
    return objects


def steps_of(config: AttrDict) -> list[TransformStep]:
    return list(_flatten([config.transform, config.composer]))


def _flatten(step: Any) -> Iterator[TransformStep]:
    if type(step) in (transforms.Compose, v2.Compose):
        step = step.transforms
    if isinstance(step, list | tuple):
        for part in step:
            yield from _flatten(part)
    elif callable(step) and not isinstance(step, type):
        yield step
    elif step is not None:
        raise LenscastError(
            f"A data set's transform or composer is an object to call, such as Chain('Flip'), or a list; not {step!r}."
        )


def apply_transforms(sample: Sample, steps: Sequence[TransformStep], others: Sequence[Sample]) -> tuple[Any, Sample]:
    """Return the network's input and the sample with its labels moved to match. Mixing ops draw from `others`."""
    inputs: Any = Image.fromarray(sample.image) if sample.values is None else sample.values
    has_geometry = sample.boxes is not None or sample.mask is not None
    for step in steps:
        name = type(step).__name__
        if has_geometry and name not in _CONVERSIONS:
            sample = as_augmentation(name, step)(replace(sample, image=image_types.to_pixels(inputs)), others=others)
            inputs = Image.fromarray(sample.image)
            continue
        inputs = step(inputs)
        if getattr(step, "bgr", False) and isinstance(inputs, np.ndarray) and inputs.dtype == np.uint8:
            inputs = Image.fromarray(image_types.to_pixels(inputs, bgr=True))
    if sample.values is None and isinstance(inputs, Image.Image | np.ndarray):
        inputs = transforms.functional.to_tensor(inputs if isinstance(inputs, Image.Image) else inputs.copy())
    return inputs, sample


class ReaderDataset(Dataset[tuple[Any, Any]]):
    """Yields (image, target). A subclass can override `read` and `target`.

    Between the two, `config.datasets.<ClassName>.transform` is applied, and then `.composer`.
    """

    def __init__(
        self, config: Config | None, contents: Contents, split: str | None, classes: Sequence[str] | None
    ) -> None:
        config = config or Config()
        name = type(self).__name__
        self.config: AttrDict = getattr(config.datasets, name) if config.datasets.accepts(name) else AttrDict()
        self.task, self.classes = contents.task, list(contents.classes if classes is None else classes)
        self.records = [record for record in _records_in_split(contents, split) if self._usable(record)]
        if not self.records:
            raise LenscastError("None of the images has a label. ImagesDataset reads them without.")
        if unknown := set().union(*(record.classes for record in self.records)).difference(self.classes):
            raise LenscastError(f"The data has the class '{min(unknown)}', which is not among the given classes.")
        contents.classes, contents.intensity = self.classes, config.datasets.intensity or contents.intensity
        self._contents = contents
        if skipped := contents.skipped:
            first = f"{skipped[0].path}: {skipped[0].reason}"
            warnings.warn(f"Left out: {len(skipped):,}, such as {first}.", stacklevel=3)

    def __len__(self) -> int:
        return len(self.records)

    def __getitem__(self, index: int) -> tuple[Any, Any]:
        inputs, sample = apply_transforms(self.read(index), steps_of(self.config), _MixingSource(self))
        return inputs, self.target(sample, index)

    def read(self, index: int) -> Sample:
        sample = self._contents.sample(self.records[index])
        if sample.values is not None:
            sample.values = _input_cells(sample.values, self._contents.details)
        return sample

    def target(self, sample: Sample, index: int) -> Any:
        """Return the target of a sample that has been through the transforms."""
        kind = TASKS[self.task].label
        if kind == LabelKind.CLASS:
            return torch.tensor(sample.label, dtype=torch.long)
        if kind == LabelKind.LABELS:
            return torch.tensor([(sample.labels or {}).get(number, 0.0) for number in range(len(self.classes))])
        if kind == LabelKind.MASK:
            return torch.tensor(sample.mask, dtype=torch.long)
        if kind == LabelKind.VALUE:
            return torch.tensor((self.records[index].values or {})[self._contents.details["target"]])
        return sample.text if kind == LabelKind.TEXT else objects_of(sample)

    def _usable(self, record: Record) -> bool:
        return record.has_labels


class _MixingSource(Sequence[Sample]):
    """The untransformed samples from which a mixing op, such as a mosaic, draws."""

    def __init__(self, dataset: ReaderDataset) -> None:
        self.dataset = dataset

    def __len__(self) -> int:
        return len(self.dataset)

    def __getitem__(self, index: Any) -> Any:
        return self.dataset.read(index)


def _input_cells(row: dict[str, Value], details: dict[str, Any]) -> dict[str, Value]:
    """Return every cell except the target. A batch cannot hold None, so a blank becomes NaN or an empty string."""
    blanks: dict[str, Value] = {"number": math.nan, "text": ""}
    return {
        column: blanks[kind] if row[column] is None else row[column]
        for column, kind in details["columns"].items()
        if column != details["target"]
    }


def _records_in_split(contents: Contents, split: str | None) -> list[Record]:
    records = [record for record in contents.records if split in (None, record.split)]
    if split and not records:
        given = ", ".join(sorted({record.split for record in contents.records if record.split}))
        advice = f"It has: {given}." if given else "Import it into a project, which splits it, and use ProjectDataset."
        raise LenscastError(f"The data has no split named '{split}'. {advice}")
    return records


class SourceDataset(ReaderDataset):
    """A folder, archive or file in any format. Pass `classes` to number them as another data set does."""

    format: ClassVar[str | None] = None

    def __init__(
        self,
        config: Config | None,
        source: PathName,
        *,
        split: str | None = None,
        classes: Sequence[str] | None = None,
        task: str | None = None,
        target: str | None = None,
        masks: str | None = None,
    ) -> None:
        contents = read_source(source, task=task, format=self.format, target=target, masks=masks)
        super().__init__(config, contents, split, classes)


class ProjectDataset(ReaderDataset):
    """A project's samples, with its edits and splits."""

    def __init__(self, config: Config | None, project: Project | PathName, *, split: str | None = None) -> None:
        opened = project if isinstance(project, Project) else Project(project)
        super().__init__(config, read_project(opened), split, None)


class FileLineDataset(ReaderDataset):
    """A list of `path label`, `path text` or `image mask`, or a pair of lists; one sample for each line, in order.

    Labels that are numbers stay those numbers. The arguments are named as in DeepVAC.
    """

    def __init__(
        self,
        config: Config | None,
        fileline_path: PathName,
        delimiter: str | None = None,
        sample_path_prefix: PathName | None = None,
        *,
        classes: Sequence[str] | None = None,
        task: str | None = None,
    ) -> None:
        contents = read_file_lines(fileline_path, sample_path_prefix or None, delimiter, task, classes)
        super().__init__(config, contents, None, classes)


class FolderDataset(SourceDataset):
    format = "folders"


class ImagesDataset(SourceDataset):
    """Images without labels. The target is the file's path."""

    format = "images"

    def target(self, sample: Sample, index: int) -> str:
        return self.records[index].path

    def _usable(self, record: Record) -> bool:
        return True


class MaskDataset(SourceDataset):
    format = "masks"


class CsvDataset(SourceDataset):
    """A spreadsheet of labels or of boxes."""

    format = "csv"


class GoodBadDataset(SourceDataset):
    format = "good-bad"


class VocDataset(SourceDataset):
    format = "voc"


class CocoDataset(SourceDataset):
    format = "coco"


class YoloDataset(SourceDataset):
    format = "yolo"


class LabelmeDataset(SourceDataset):
    format = "labelme"


class CvatDataset(SourceDataset):
    format = "cvat"


class DotaDataset(SourceDataset):
    format = "dota"


class KittiDataset(SourceDataset):
    format = "kitti"


class LabelStudioDataset(SourceDataset):
    format = "label-studio"


class IcdarDataset(SourceDataset):
    format = "icdar"


class PaddleOcrDataset(SourceDataset):
    format = "paddleocr"


class TFRecordDataset(SourceDataset):
    format = "tfrecord"


class NumpyDataset(SourceDataset):
    format = "numpy"


class IdxDataset(SourceDataset):
    format = "idx"


class TableDataset(SourceDataset):
    """Gives (the other cells by column, the cell of `target`)."""

    format = "table"
