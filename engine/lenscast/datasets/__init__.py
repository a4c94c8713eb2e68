"""Data sets: their formats, the index of a project, and the ways to feed them to a model.

The names below load torch, so each is imported on first use.
"""

from importlib import import_module
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from lenscast.datasets.loading.torch_datasets import (
        CocoDataset,
        CsvDataset,
        CvatDataset,
        DotaDataset,
        FileLineDataset,
        FolderDataset,
        GoodBadDataset,
        IcdarDataset,
        IdxDataset,
        ImagesDataset,
        KittiDataset,
        LabelmeDataset,
        LabelStudioDataset,
        MaskDataset,
        NumpyDataset,
        PaddleOcrDataset,
        ProjectDataset,
        SourceDataset,
        TableDataset,
        TFRecordDataset,
        VocDataset,
        YoloDataset,
    )
    from lenscast.datasets.stream.dataset import Stream
    from lenscast.datasets.stream.plain import AUTOTUNE

__all__ = [
    "AUTOTUNE",
    "CocoDataset",
    "CsvDataset",
    "CvatDataset",
    "DotaDataset",
    "FileLineDataset",
    "FolderDataset",
    "GoodBadDataset",
    "IcdarDataset",
    "IdxDataset",
    "ImagesDataset",
    "KittiDataset",
    "LabelStudioDataset",
    "LabelmeDataset",
    "MaskDataset",
    "NumpyDataset",
    "PaddleOcrDataset",
    "ProjectDataset",
    "SourceDataset",
    "Stream",
    "TFRecordDataset",
    "TableDataset",
    "VocDataset",
    "YoloDataset",
]


def __getattr__(name: str) -> Any:
    if name not in __all__:
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    module = {"AUTOTUNE": "stream.plain", "Stream": "stream.dataset"}.get(name, "loading.torch_datasets")
    return getattr(import_module(f"{__name__}.{module}"), name)
