"""The ops that a pipeline's file can name."""

from lenscast.serve.ops.base import Op
from lenscast.serve.ops.crop import Crop
from lenscast.serve.ops.lists import Filter, Join, ReadingOrder
from lenscast.serve.ops.models import Classify, Detect, Regress, Segment, TextDetect, TextRecognize
from lenscast.serve.ops.python import Python
from lenscast.serve.ops.rule import Rule

OPS: dict[str, type[Op]] = {
    "classify": Classify,
    "detect": Detect,
    "segment": Segment,
    "text-detect": TextDetect,
    "text-recognize": TextRecognize,
    "regress": Regress,
    "crop": Crop,
    "filter": Filter,
    "reading-order": ReadingOrder,
    "rule": Rule,
    "join": Join,
    "python": Python,
}
