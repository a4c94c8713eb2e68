"""Runs a model on files, folders and archives."""

import itertools
import logging
from collections import defaultdict
from collections.abc import Callable, Collection, Generator, Iterable, Iterator, Sequence
from contextlib import closing
from pathlib import Path

from lenscast.core.archives import Unpacked, is_archive
from lenscast.core.errors import LenscastError
from lenscast.core.file_tree import FileTree, is_documentation, unsupported_kind
from lenscast.core.image_pages import pages_of, read_pages
from lenscast.core.images import SUFFIXES, ImageError, ImageSource
from lenscast.core.parallel import cores, iterating, ordered_map
from lenscast.core.progress import Progress
from lenscast.core.tables.table import TABLE_SUFFIXES
from lenscast.labels.sample import Value
from lenscast.runtime.answer_files import AnswerDict, MaskWriter, is_prediction_output
from lenscast.runtime.decoders.tiles import Prepared
from lenscast.runtime.model import Model
from lenscast.runtime.reading import ReadingModel
from lenscast.runtime.tables.inputs import TableInput
from lenscast.runtime.tables.rows import read_model_rows

Result = AnswerDict | ImageError
ImagePage = tuple[Path, ImageSource | ImageError]  # a file, with its content or one of its pages
SkipCallback = Callable[[LenscastError], object] | None

_BATCH_SIZE = 8
_MAX_LISTED = 10  # more files of a kind that is plainly no input, such as labels, are named together
_log = logging.getLogger(__name__)


def predict_paths(
    model: Model,
    paths: Sequence[Path],
    threshold: float | None,
    progress: Progress,
    skipped: SkipCallback,
    masks: Path | None,
) -> list[AnswerDict]:
    spec = model.signature.input
    if isinstance(spec, TableInput):

        def answers(rows: Sequence[dict[str, Value]]) -> Iterable[AnswerDict]:
            return model.decoder.answers(model.outputs(rows, progress), [(0, 0)] * len(rows))

        return row_answers(answers, spec, paths, progress, skipped)
    size = 1 if spec.tiles or isinstance(model, ReadingModel) else _BATCH_SIZE  # these hold up to hundreds of MB

    def prepare(batch: Sequence[ImagePage]) -> list[Prepared | ImageError]:
        prepared: list[Prepared | ImageError] = []
        for _, source in batch:
            try:
                prepared.append(source if isinstance(source, ImageError) else model.prepared(source))
            except ImageError as error:
                prepared.append(error)
        return prepared

    def results(images: Iterator[ImagePage]) -> Generator[Result, None, None]:
        chunks = iter(lambda: list(itertools.islice(images, size)), [])
        with closing(ordered_map(prepare, chunks, cores())) as batches:
            for batch in batches:
                good = [each for each in batch if not isinstance(each, ImageError)]
                decoded = iter(model.answers(good, threshold) if good else ())
                yield from (each if isinstance(each, ImageError) else next(decoded) for each in batch)

    return image_answers(results, paths, progress, skipped, masks)


def row_answers(
    results: Callable[[Sequence[dict[str, Value]]], Iterable[AnswerDict]],
    spec: TableInput,
    paths: Sequence[Path],
    progress: Progress,
    skipped: SkipCallback,
) -> list[AnswerDict]:
    """`results` gives an answer for each row of a table that is found under the paths."""
    answers: list[AnswerDict] = []
    with closing(Unpacked(progress)) as unpacked:
        for shown, file in _files_in(paths, TABLE_SUFFIXES, "CSV files or workbooks", unpacked, skipped).items():
            places, rows = zip(*read_model_rows(file, spec), strict=True)
            answers += (place | {"file": str(shown)} | each for place, each in zip(places, results(rows), strict=True))
    return answers


def image_answers(
    results: Callable[[Iterator[ImagePage]], Generator[Result, None, None]],
    paths: Sequence[Path],
    progress: Progress,
    skipped: SkipCallback,
    masks: Path | None,
) -> list[AnswerDict]:
    """`results` gives an answer for each image, or page of one, that is found under the paths, in order."""
    named, answers, last = set(paths), [], None
    with closing(Unpacked(progress)) as unpacked:
        files = _files_in(paths, SUFFIXES, "images", unpacked, skipped)
        pages = {
            shown: _pages(file)
            for shown, file in files.items()
            if shown in named or not is_prediction_output(shown, masks)
        }
        places = [(shown, page) for shown, own in pages.items() for page in (isinstance(own, list) and own) or [0]]
        images = ((shown, source) for shown, own in pages.items() for source in _sources(files[shown], own))
        mask_writer = MaskWriter(masks, len(places))
        with iterating(images), closing(results(images)) as each:
            for number, ((shown, page), result) in enumerate(zip(places, each, strict=True)):
                progress("Predicting", number, len(places))
                if not isinstance(result, ImageError):
                    answers.append(mask_writer.save({"file": str(shown), **({"page": page} if page else {}), **result}))
                elif result is not last:
                    last, error = result, type(result)(f"{shown}, from page {page}," if page else shown, result.reason)
                    if shown in named or not skipped:
                        raise error
                    skipped(error)
    return answers


def _pages(file: Path) -> list[int] | ImageError:
    try:
        return pages_of(file)
    except ImageError as error:
        return error


def _sources(file: Path, pages: list[int] | ImageError) -> Iterator[ImageSource | ImageError]:
    """Yields each page, or an ordinary file itself. The pages after a damaged one share its error."""
    if isinstance(pages, ImageError) or not pages:
        yield pages if isinstance(pages, ImageError) else file
        return
    left = len(pages)
    try:
        for page in read_pages(file, pages):
            yield page
            left -= 1
    except ImageError as error:
        yield from [error] * left


def _files_in(
    paths: Sequence[Path], suffixes: Collection[str], kind: str, unpacked: Unpacked, skipped: SkipCallback
) -> dict[Path, Path]:
    """Maps the path that the user knows for each file to its real path. The folders' other files are reported."""
    found: dict[Path, Path] = {}
    messages: list[str] = []
    for path in paths:
        if not path.exists():
            raise LenscastError(f"{path} does not exist.")
        if path.is_dir() or is_archive(path):
            tree = FileTree(path if path.is_dir() else unpacked.folder(path))
            found |= {path / name: tree.root / name for name in tree.with_suffixes(*suffixes)}
            messages += _skip_messages(path, tree, suffixes, kind, set(paths))
        elif what := unsupported_kind(path.name):
            raise LenscastError(f"{path} is {what}.")
        else:
            found[path] = path
    messages += (f"{item.path}: {item.reason}." for item in unpacked.skipped)
    if not found:
        raise LenscastError(" ".join([f"There are no {kind} in {', '.join(map(str, paths))}.", *messages[:1]]))
    for message in dict.fromkeys(messages):
        skipped(LenscastError(message)) if skipped else _log.warning("Skipped: %s", message)
    return {shown: found[shown] for shown in sorted(found, key=str)}


def _skip_messages(path: Path, tree: FileTree, suffixes: Collection[str], kind: str, named: set[Path]) -> Iterator[str]:
    others = defaultdict(list)
    for suffix, names in tree.by_suffix.items():
        for name in () if suffix in suffixes else names:
            if is_documentation(name) or path / name in named:
                continue
            if what := unsupported_kind(name):
                yield f"{path / name} is {what}."
            else:
                others[suffix].append(path / name)
    for files in others.values():
        if len(files) > _MAX_LISTED:
            yield f"{files[0]} and {len(files) - 1:,} more of its kind are not {kind}."
        else:
            yield from (f"{file} is not among the {kind} that this model takes." for file in files)
    yield from (f"{item.path}: {item.reason}." for item in tree.unreadable)
