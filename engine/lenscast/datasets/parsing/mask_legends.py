"""Infers from their values whether masks hold indices, colours or binary regions, and names their classes."""

import re
from collections import Counter, defaultdict
from collections.abc import Callable, Iterator, Sequence
from dataclasses import replace
from functools import partial
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from lenscast.core import filenames, images
from lenscast.core.errors import LenscastError
from lenscast.core.file_tree import FileTree, evenly_spaced
from lenscast.core.filenames import folder_of, natural_key
from lenscast.core.parallel import cores, iterating, ordered_map
from lenscast.datasets.parsing.class_lists import ClassList, class_list
from lenscast.datasets.parsing.coordinates import check_aspect_ratio
from lenscast.datasets.parsing.folder_names import IMAGE_FOLDERS, LABEL_WORDS, is_label_folder, split_of
from lenscast.datasets.parsing.instance_masks import (
    JPEG_SUFFIXES,
    NO_MASK,
    VOID_COLOUR,
    holds_ids,
    id_records,
    marks_ignored,
)
from lenscast.datasets.parsing.pages import MaskEntry, expand_mask_pages
from lenscast.datasets.parsing.reading import INSTANCE_IDS, MASK_ENCODINGS, ReadNotes
from lenscast.labels import masks
from lenscast.labels.class_names import BACKGROUND, is_background
from lenscast.labels.records import Mask, Record
from lenscast.labels.sample import IGNORE

INDEX_MASK_COMMENT = "Class indices; 255 is ignored"  # in the PNG masks that Lenscast writes

_MAX_PLAIN_INDEX = 32  # values below this are indices, even in a region one pixel wide
_MAX_HARD_EDGE_COLOURS = 32  # a mask of more colours than this has soft edges


class MaskStats(NamedTuple):
    size: tuple[int, int]  # of the upright image
    pixels: dict[int, int]  # the count of each index, grey level or colour
    solid: dict[int, int]  # the counts of pixels whose four neighbours have the same value
    coloured: bool


def mask_records(
    tree: FileTree, entries: Sequence[MaskEntry], chosen: str | None, notes: ReadNotes
) -> Iterator[Record]:
    """Yield a record for each entry, after decoding every mask. `chosen` is the user's `--masks` option, if any."""
    entries = expand_mask_pages(tree, entries, notes)
    paths = [mask for _, mask, _ in entries if mask]
    if chosen == INSTANCE_IDS or (not chosen and notes.wants_objects and holds_ids(tree, paths, asked=True)):
        return id_records(tree, entries, notes)
    return class_mask_records(tree, entries, chosen, notes)


def class_mask_records(
    tree: FileTree, entries: Sequence[MaskEntry], chosen: str | None, notes: ReadNotes
) -> Iterator[Record]:
    stats_by_mask = _collect_stats(tree, entries, chosen == "colours", notes)
    if not stats_by_mask:
        return
    in_colour = chosen == "colours" or any(stats.coloured for stats in stats_by_mask.values())
    if in_colour:  # masks that happen to hold only black, white and grey
        stats_by_mask = {mask: stats if stats.coloured else _as_colours(stats) for mask, stats in stats_by_mask.items()}
    if in_colour and chosen in ("binary", "indices"):
        stats_by_mask, in_colour = {mask: _as_greys(stats) for mask, stats in stats_by_mask.items()}, False
    lists = {folder: _class_list_of(tree, folder, notes) for folder in dict.fromkeys(map(folder_of, stats_by_mask))}
    groups: dict[str, dict[str, MaskStats]] = defaultdict(dict)  # the masks that share the nearest list of classes
    keys = {folder: repr((listed.names, listed.colours)) for folder, listed in lists.items()}
    for path, stats in stats_by_mask.items():
        groups[keys[folder_of(path)]][path] = stats
    # Values alone cannot tell a binary mask from one of only background and ignored pixels.
    ambiguous = not (chosen or in_colour) and any(IGNORE in stats.pixels for stats in stats_by_mask.values())
    if ambiguous and all(
        marks_ignored(tree.peek(mask), INDEX_MASK_COMMENT) for mask in evenly_spaced(list(stats_by_mask))
    ):
        chosen = "indices"
    reading = chosen or _infer_encoding(
        stats_by_mask, in_colour, max(lists.values(), key=lambda listed: len(listed.names))
    )
    describers, classes = {}, []
    for key, own in groups.items():
        describers[key] = _mask_factory(reading, own, lists[folder_of(next(iter(own)))], notes)
        classes += notes.classes
    notes.classes = list(dict.fromkeys(classes))
    if len(notes.classes) > IGNORE:
        raise LenscastError(
            f"Read as {reading}, the masks hold {len(notes.classes):,} classes; the limit is {IGNORE}. "
            "If they show one kind of object, give --masks binary; if they number objects, give --masks instances."
        )
    others = " or ".join(name for name in MASK_ENCODINGS if name != reading)
    notes.warnings[-1] += f" To read them as {others}, import again with --masks."
    notes.details["masks"] = reading
    damaged = {item.path for item in notes.skipped}
    for image, mask, split in entries:
        if mask is None:
            notes.tally(NO_MASK, image)
            yield Record(tree.absolute(image), split=split)
        elif mask in stats_by_mask:
            describe = describers[keys[folder_of(mask)]]
            described = describe(
                mask, _as_greys(stats_by_mask[mask]) if in_colour and reading == "binary" else stats_by_mask[mask]
            )
            described.path = tree.absolute(mask)
            width, height = stats_by_mask[mask].size
            yield Record(tree.absolute(image), split=split, mask=described, width=width, height=height)
        elif tree.peek(image) not in damaged:
            yield replace(notes.unlabelled(tree.absolute(image)), split=split)


def _class_list_of(tree: FileTree, folder: str, notes: ReadNotes) -> ClassList:
    """Masks that were unpacked into the project use the list that is nearest to their container."""
    container = notes.containers.get(tree.peek(folder))
    return class_list(tree, tree.relative(container) if container else f"{folder}/")


def _totals(stats_by_mask: dict[str, MaskStats]) -> tuple[Counter[int], Counter[int]]:
    pixels: Counter[int] = Counter()
    solid: Counter[int] = Counter()
    for stats in stats_by_mask.values():
        pixels.update(stats.pixels)
        solid.update(stats.solid)
    return pixels, solid


def _infer_encoding(stats_by_mask: dict[str, MaskStats], in_colour: bool, listed: ClassList) -> str:
    pixels, solid = _totals(stats_by_mask)
    if all(filenames.suffix_of(mask) in JPEG_SUFFIXES for mask in stats_by_mask):
        return "binary"
    if _mixes_ones_with_white(stats_by_mask) and len(listed.names) <= 2:
        return "binary"
    folders = set(_class_folders(stats_by_mask, listed).values()) if len(pixels.keys() - {0}) == 1 else set()
    if folders and (not listed.names or folders <= set(listed.names.values())):
        return "binary"
    return "colours" if in_colour else _grey_encoding(pixels, solid, listed)


def _mixes_ones_with_white(stats_by_mask: dict[str, MaskStats]) -> bool:
    """Whether some masks mark their objects with 1 and the others with 255, as two tools would."""
    return {tuple(stats.pixels.keys() - {0}) for stats in stats_by_mask.values()} - {()} == {(1,), (255,)}


def _mask_factory(
    reading: str, stats_by_mask: dict[str, MaskStats], listed: ClassList, notes: ReadNotes
) -> Callable[[str, MaskStats], Mask]:
    if reading == "binary":
        greys = {mask: _as_greys(stats) if stats.coloured else stats for mask, stats in stats_by_mask.items()}
        return _binary_mask_factory(greys, listed, notes)
    pixels, solid = _totals(stats_by_mask)
    if reading == "indices":
        return partial(_mask_with_legend, reading, _index_legend(pixels, listed, notes))
    soft = any(len(stats.pixels) > _MAX_HARD_EDGE_COLOURS for stats in stats_by_mask.values())
    return partial(_mask_with_legend, reading, _colour_legend(solid if soft else pixels, listed, notes))


def _collect_stats(
    tree: FileTree, entries: Sequence[MaskEntry], colours: bool, notes: ReadNotes
) -> dict[str, MaskStats]:
    def survey(entry: tuple[str, str]) -> MaskStats | images.ImageError:
        try:
            return mask_stats(tree.absolute(entry[0]), tree.absolute(entry[1]), colours)
        except images.ImageError as error:
            return error

    paired = [(image, mask) for image, mask, _ in entries if mask]
    stats_by_mask = {}
    with iterating(ordered_map(survey, paired, cores(), 8 * cores())) as results:
        for done, ((_, mask), found) in enumerate(zip(paired, results, strict=True)):
            tree.progress("Reading masks", done, len(paired))
            if isinstance(found, images.ImageError):
                notes.skip(found.name, found.reason)
            else:
                stats_by_mask[mask] = found
    return stats_by_mask


def mask_stats(image: str, mask: str, colours: bool) -> MaskStats:
    header, values = images.read_header(image), masks.stored_values(mask, colours)
    check_aspect_ratio(mask, values, header)
    codes = masks.codes(values, "colours")
    pixels, solid = _histogram(codes), {}
    if len(pixels) > 1:
        middle = codes[1:-1, 1:-1]
        same = (middle == codes[:-2, 1:-1]) & (middle == codes[2:, 1:-1])
        solid = _histogram(middle[same & (middle == codes[1:-1, :-2]) & (middle == codes[1:-1, 2:])])
    return MaskStats((header.width, header.height), pixels, solid if len(pixels) > 1 else pixels, values.ndim == 3)


def _histogram(codes: NDArray[Any]) -> dict[int, int]:
    marked = codes[codes != 0]  # most of a mask is background, and sorting is slow
    values, counts = np.unique(marked, return_counts=True)
    background = {0: codes.size - marked.size} if marked.size < codes.size else {}
    return background | dict(zip(values.tolist(), counts.tolist(), strict=True))


def _as_colours(stats: MaskStats) -> MaskStats:
    pixels, solid = ({min(grey, 255) * 0x010101: n for grey, n in part.items()} for part in (stats.pixels, stats.solid))
    return MaskStats(stats.size, pixels, solid, True)


def _as_greys(stats: MaskStats) -> MaskStats:
    pixels: Counter[int] = Counter()
    for colour, count in stats.pixels.items():
        pixels[max(colour.to_bytes(3))] += count
    return MaskStats(stats.size, pixels, {}, False)


def _grey_encoding(pixels: Counter[int], solid: Counter[int], listed: ClassList) -> str:
    between = [value for value in pixels if value not in (0, 255)]
    if not between:
        return "indices" if listed.names and IGNORE not in pixels else "binary"
    if max(between) < max(_MAX_PLAIN_INDEX, len(listed.names) + 1) or not 200 <= max(pixels) <= 255:
        return "indices"
    soft = sum(solid[value] for value in between) < 0.3 * sum(pixels[value] for value in between)
    return "binary" if soft else "indices"


def _binary_mask_factory(
    stats_by_mask: dict[str, MaskStats], listed: ClassList, notes: ReadNotes
) -> Callable[[str, MaskStats], Mask]:
    """Build the legend of binary masks. A mask's folder names its class, if the folders differ."""
    bright = any(value >= masks.BRIGHT for stats in stats_by_mask.values() for value in stats.pixels)
    bright &= not _mixes_ones_with_white(stats_by_mask)
    start = masks.BRIGHT if bright else 1
    by_folder = _class_folders(stats_by_mask, listed)
    given = [name for name in listed.names.values() if not is_background(name)]
    single = foreground_class(listed)
    areas = {
        mask: sum(n for value, n in stats.pixels.items() if value >= start) for mask, stats in stats_by_mask.items()
    }
    labels = {mask: by_folder.get(folder_of(mask), single) for mask in stats_by_mask if areas[mask]}
    used = set(labels.values()) or {single}
    notes.classes = [BACKGROUND, *(given if used <= set(given) else sorted(used, key=natural_key))]
    named = "the class that their folder names" if by_folder else f"'{single}'"
    notes.warnings.append(f"The masks are read as binary: values from {start} up are {named}.")

    def describe(mask: str, stats: MaskStats) -> Mask:
        label = labels.get(mask)
        found = Mask(mask, "binary", label, areas={label: areas[mask]} if label else {})
        if not bright:
            found.reading = "indices"
            found.legend = {str(value): label if value else BACKGROUND for value in stats.pixels}
        return found

    return describe


def foreground_class(listed: ClassList) -> str:
    """Return the class of a binary mask that nothing else names."""
    names = [name for name in listed.names.values() if not is_background(name)]
    return names[0] if len(names) == 1 else "foreground"


def _class_folders(stats_by_mask: dict[str, MaskStats], listed: ClassList) -> dict[str, str]:
    """Return the class of each mask folder, or nothing unless their names differ in more than a number."""
    given = {name for name in listed.names.values() if not is_background(name)}
    for meaning in (lambda part: "" if is_label_folder(part) else part, without_label_words):
        folders = {folder: _class_folder(folder, meaning) for folder in set(map(folder_of, stats_by_mask))}
        found = set(folders.values())
        kinds = {re.sub(r"[\d\W_]", "", name) for name in found}
        if 1 < len(kinds) == len(found) <= 50 and all(kinds) and len(given) != 1:
            return folders
    return {}


def _class_folder(folder: str, meaning: Callable[[str], str]) -> str:
    parts = (meaning(part) for part in folder.split("/")[::-1] if not split_of(part) and part != "..")
    return next((part for part in parts if part and part.lower() not in IMAGE_FOLDERS), "")


def without_label_words(name: str) -> str:
    """Strip words such as 'mask' from a name, so that `crack_masks` and `CrackGT` give the class."""
    if is_label_folder(name):
        name = re.sub(r"(?i)ground[-_ ]?truth", "", name)
        word = r"[A-Z]?[a-z]+|[A-Z]+(?![a-z])"
        name = re.sub(word, lambda found: "" if found[0].lower() in LABEL_WORDS else found[0], name)
    return name.strip("-_. ")


def _index_legend(pixels: Counter[int], listed: ClassList, notes: ReadNotes) -> dict[int, str | None]:
    values = sorted(pixels.keys() - {0, IGNORE})
    top = max(values, default=0)
    known = dict(listed.names)
    if known and min(known) == 0 and top == len(known) and not is_background(known[0]):
        known = {index + 1: name for index, name in known.items()}  # the list leaves out the background
    greys = bool(values) and values[0] >= _MAX_PLAIN_INDEX and not known.keys() >= set(values)  # spread out to be seen
    if greys or top >= IGNORE:
        values = sorted(pixels.keys() - {0})
        given = [name for name in known.values() if not is_background(name)]
        known = dict(zip(values, given, strict=True)) if len(given) == len(values) else {}
        known = {value: listed.colours.get(value * 0x010101) or known.get(value, str(value)) for value in values}
    else:
        known = {index: known.get(index, str(index)) for index in range(not known.get(0), max([top, *known]) + 1)}
    known = {0: BACKGROUND} | known
    notes.classes = list(dict.fromkeys(known.values()))
    ignored = f"; {IGNORE} means ignore" if IGNORE in pixels and IGNORE not in known else ""
    notes.warnings.append(f"The masks are read as indices: each value is a class, and 0 is '{known[0]}'{ignored}.")
    return {IGNORE: None} | known


def _colour_legend(pixels: Counter[int], listed: ClassList, notes: ReadNotes) -> dict[int, str | None]:
    known = dict(listed.colours)
    by_index = {voc_colour(index): name for index, name in listed.names.items() if index < IGNORE}
    if not known and pixels.keys() - {VOID_COLOUR, 0} <= by_index.keys() and is_background(by_index.get(0, "")):
        known = by_index
    known |= {colour: f"#{colour:06x}" for colour in sorted(pixels.keys() - known.keys() - {0, VOID_COLOUR})}
    first = next(filter(is_background, known.values()), known.get(0, BACKGROUND))
    known.setdefault(0, first)
    notes.classes = list(dict.fromkeys([first, *known.values()]))
    notes.warnings.append(f"The masks are read as colours: each colour is a class, and black is '{known[0]}'.")
    return dict(known)


def _mask_with_legend(reading: str, legend: dict[int, str | None], mask: str, stats: MaskStats) -> Mask:
    present = {value: legend[value] for value in stats.pixels if value in legend}
    areas: Counter[str] = Counter()
    for value, name in present.items():
        if name and name != legend[0]:
            areas[name] += stats.pixels[value]
    keys = {f"#{value:06x}" if reading == "colours" else str(value): name for value, name in present.items()}
    return Mask(mask, reading, legend=keys, areas=dict(areas))


def voc_colour(index: int) -> int:
    """Return Pascal VOC's colour for an index, whose bits go to red, green and blue in turn, highest bit first."""
    return sum((index >> bit & 1) << (23 - 8 * (bit % 3) - bit // 3) for bit in range(8))
