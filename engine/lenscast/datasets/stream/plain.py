"""The methods of a stream. Each checks its arguments and adds a node; nothing is read until a loop asks."""

import functools
import secrets
from collections.abc import Callable, Generator, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from functools import partial
from numbers import Integral
from os import PathLike
from pathlib import Path
from typing import Any, Self

from lenscast.core.errors import LenscastError
from lenscast.core.parallel import cores, iterating
from lenscast.core.tables.cells import Cell
from lenscast.datasets.stream import batches, caches, sources, steps
from lenscast.datasets.stream.graph import Item, MapStep, PassKey, StreamNode, slice_items
from lenscast.datasets.stream.nests import leaves, map_leaves
from lenscast.datasets.stream.sources import Files
from lenscast.datasets.stream.steps import interleave_items

AUTOTUNE = -1
"""As a number of threads, one for each core."""


@dataclass(eq=False)
class _PassCounter:
    """Counts the loops over a stream and over those made from it, so that each loop is shuffled anew."""

    count: int = 0


class PlainStream:
    """`Stream` without torch: its batches are NumPy arrays. Make one with a source, such as `csv`."""

    _stack: batches.Stack = staticmethod(batches.stack_arrays)

    def __init__(self, node: StreamNode, passes: Iterable[_PassCounter] = ()) -> None:
        if not isinstance(node, StreamNode):
            raise LenscastError("Make a stream with a source, such as from_tensor_slices or from_generator.")
        self._node, self._passes = node, tuple(dict.fromkeys(passes)) or (_PassCounter(),)

    def __iter__(self) -> Iterator[Any]:
        return elements(self._node, self._begin())

    @classmethod
    def from_tensor_slices(cls, tensors: Any) -> Self:
        """The rows of an array or list, or of several in a tuple or dict."""
        return cls(sources.slices_node(tensors))

    @classmethod
    def from_tensors(cls, tensors: Any) -> Self:
        """One element."""
        return cls(sources.iterable_node([tensors]))

    @classmethod
    def range(cls, *bounds: int) -> Self:
        return cls(sources.iterable_node(range(*bounds)))

    @classmethod
    def from_generator(cls, generator: Callable[..., Iterable[Any]], *, args: Sequence[Any] = ()) -> Self:
        """What `generator(*args)` yields; it is called again for each pass."""
        if not callable(generator):
            raise LenscastError("from_generator takes the function itself, so that each pass can call it again.")
        return cls(StreamNode(partial(sources.generate, generator, args)))

    @classmethod
    def list_files(cls, file_pattern: Files, shuffle: bool = True, seed: int | None = None) -> Self:
        """The paths that match one pattern or several, shuffled for each pass unless `shuffle` is false."""
        paths = sources.glob_files(file_pattern)
        files = cls(sources.iterable_node(paths))
        return files.shuffle(max(len(paths), 1), seed) if shuffle else files

    @classmethod
    def text_lines(cls, filenames: Files, *, num_parallel_reads: int | None = None) -> Self:
        """Each line without its ending; file after file, or a line from each of `num_parallel_reads` in turn."""
        return cls._reading(filenames, sources.text_file_node, num_parallel_reads)

    @classmethod
    def tfrecord(cls, filenames: Files, *, num_parallel_reads: int | None = None) -> Self:
        """The bytes of each record, for `map(decode_example)`."""
        return cls._reading(filenames, sources.tfrecord_node, num_parallel_reads)

    @classmethod
    def csv(
        cls,
        filenames: Files,
        types: Mapping[str, type] | None = None,
        defaults: Mapping[str, Cell] | None = None,
        *,
        select: Sequence[str] | None = None,
        header: bool | None = None,
        names: Sequence[str] | None = None,
        delimiter: str | None = None,
        decimal: str | None = None,
        num_parallel_reads: int | None = None,
    ) -> Self:
        """A dict for each row. Types that are not given are inferred; a blank with no default is an error."""
        if isinstance(filenames, PlainStream):
            raise LenscastError(
                "csv takes paths or a pattern. For a stream of files, write files.interleave(Stream.csv)."
            )
        layout = {"header": header, "names": names, "delimiter": delimiter, "decimal": decimal}
        decoding = {"types": types, "defaults": defaults, "select": select}
        paths, workers = sources.glob_files(filenames), _thread_count("num_parallel_reads", num_parallel_reads)
        return cls(
            StreamNode(partial(sources.table_rows, paths=paths, layout=layout, decoding=decoding, workers=workers))
        )

    def map(self, map_func: Callable[..., Any], num_parallel_calls: int | None = None) -> Self:
        """A tuple is unpacked into the function's arguments. Threads do not change the order."""
        workers = _thread_count("num_parallel_calls", num_parallel_calls)
        return self._then(MapStep(partial(steps.apply_function, map_func), workers))

    def interleave(
        self,
        map_func: Callable[..., Iterable[Any]],
        cycle_length: int = 4,
        block_length: int = 1,
        num_parallel_calls: int | None = None,
    ) -> Self:
        """Make a stream of each element, and take `block_length` elements from each of `cycle_length` in turn."""
        cycle = cores() if cycle_length == AUTOTUNE else _check_count("cycle_length", cycle_length)
        block, workers = (
            _check_count("block_length", block_length),
            _thread_count("num_parallel_calls", num_parallel_calls),
        )
        expand = partial(_inner_node, map_func)
        return self._then(partial(interleave_items, expand=expand, cycle=cycle, block=block, workers=workers))

    def flat_map(self, map_func: Callable[..., Iterable[Any]]) -> Self:
        return self.interleave(map_func, cycle_length=1)

    def filter(self, predicate: Callable[..., Any]) -> Self:
        return self._then(partial(steps.filter_items, predicate=predicate))

    def skip(self, count: int) -> Self:
        """-1 skips everything."""
        return self.take(0) if count == -1 else self._slice(_check_count("count", count, 0), None)

    def take(self, count: int) -> Self:
        """-1 takes everything."""
        return self._slice(0, None if count == -1 else _check_count("count", count, 0))

    def shard(self, num_shards: int, index: int) -> Self:
        """The elements whose position, divided by `num_shards`, leaves `index`."""
        if _check_count("num_shards", num_shards) <= _check_count("index", index, 0):
            raise LenscastError(f"With {num_shards} shards the index must be below {num_shards}, not {index}.")
        return self._slice(index, None, num_shards)

    def repeat(self, count: int | None = None) -> Self:
        """None or -1 repeats for ever."""
        times = None if count in (None, -1) else _check_count("count", count, 0)
        return self._then(partial(steps.repeat_items, count=times), "moves")

    def shuffle(self, buffer_size: int, seed: int | None = None, reshuffle_each_iteration: bool = True) -> Self:
        """Draw each element from a buffer of the next `buffer_size`."""
        size, seed = _check_count("buffer_size", buffer_size), self._default_seed() if seed is None else int(seed)
        step = partial(steps.shuffle_items, size=size, seed=seed, reshuffle=reshuffle_each_iteration)
        passes = [_PassCounter()] if reshuffle_each_iteration else self._passes
        return type(self)(StreamNode(step, self._node, "moves"), passes)

    def cache(self, filename: str | PathLike[str] = "") -> Self:
        """Replay the first full pass, from memory or from a file. A file is used until somebody deletes it."""
        path = Path(filename).expanduser().absolute()
        return self._then(partial(caches.file_cache, path=path) if filename else caches.MemoryCache())

    def batch(self, batch_size: int, drop_remainder: bool = False) -> Self:
        """Stack each part of consecutive elements. Text and other objects are gathered in lists."""
        groups = self._groups(_check_count("batch_size", batch_size), batch_size, 1, drop_remainder)
        return groups._then(MapStep(partial(batches.collate, self._stack)))

    def padded_batch(
        self, batch_size: int, padded_shapes: Any = None, padding_values: Any = None, drop_remainder: bool = False
    ) -> Self:
        """`batch`, after padding the end of each axis to its given size or, for None, to the batch's longest."""
        groups = self._groups(_check_count("batch_size", batch_size), batch_size, 1, drop_remainder)
        return groups._then(MapStep(partial(batches.collate_padded, self._stack, padded_shapes, padding_values)))

    def window(self, size: int, shift: int | None = None, stride: int = 1, drop_remainder: bool = False) -> Self:
        """A stream of short streams. Elements that are tuples or dicts give tuples or dicts of streams."""
        shift = size if shift is None else shift
        groups = self._groups(
            _check_count("size", size), _check_count("shift", shift), _check_count("stride", stride), drop_remainder
        )
        return groups._then(MapStep(partial(_windows, type(self))))

    def zip(self: Any, *others: "PlainStream") -> Any:
        """Tuples until the shortest stream ends: `a.zip(b)`, `Stream.zip(a, b)`, or one tuple or dict of streams."""
        nest = (self, *others) if others or isinstance(self, PlainStream) else self
        streams = _check_streams("zip", leaves(nest))
        numbers = iter(range(len(streams)))
        indices = map_leaves(lambda _: next(numbers), nest)
        return _combine(partial(steps.zip_items, places=indices), streams)

    def concatenate(self, dataset: "PlainStream") -> Self:
        return _combine(steps.concatenate_items, _check_streams("concatenate", [self, dataset]))

    def prefetch(self, buffer_size: int = AUTOTUNE) -> Self:
        """Run the steps before this one on a thread, up to `buffer_size` elements ahead."""
        depth = 4 if buffer_size == AUTOTUNE else _check_count("buffer_size", buffer_size, 0)
        return self._then(partial(steps.prefetch_items, depth=depth), "moves")

    def reduce(self, initial_state: Any, reduce_func: Callable[[Any, Any], Any]) -> Any:
        """Read the whole stream now, into `reduce_func(state, element)`."""
        with iterating(self) as each:
            return functools.reduce(reduce_func, each, initial_state)

    def _begin(self) -> PassKey:
        for passes in self._passes:
            passes.count += 1
        return tuple(passes.count for passes in self._passes)

    @staticmethod
    def _default_seed() -> int:
        return secrets.randbits(63)

    @classmethod
    def _reading(cls, files: Files, expand: Callable[[Item], StreamNode], parallel_reads: int | None) -> Self:
        names = files if isinstance(files, PlainStream) else cls.list_files(files, shuffle=False)
        workers = _thread_count("num_parallel_reads", parallel_reads)
        step = partial(interleave_items, expand=expand, cycle=max(workers, 1), block=1, workers=workers)
        return cls(StreamNode(step, names._node), names._passes)

    def _then(self, step: Callable[..., Any], kind: Any = None) -> Self:
        return type(self)(StreamNode(step, self._node, kind), self._passes)

    def _slice(self, start: int, stop: int | None, step: int = 1) -> Self:
        return self._then(partial(slice_items, start=start, stop=stop, step=step), "moves")

    def _groups(self, size: int, shift: int, stride: int, drop_remainder: bool) -> Self:
        step = partial(steps.group_items, size=size, shift=shift, stride=stride, drop_remainder=drop_remainder)
        # If a map were moved after overlapping windows, it would run on one element several times.
        return self._then(step, "groups" if shift >= size and stride == 1 else None)


def elements(node: StreamNode, key: PassKey) -> Generator[Any, None, None]:
    with node.open(key) as items:
        for element, _ in items:
            yield element


def _inner_node(function: Callable[..., Iterable[Any]], item: Item) -> StreamNode:
    inner = steps.apply_function(function, item)[0]
    if isinstance(inner, str | bytes | Mapping) or not isinstance(inner, Iterable):
        raise LenscastError(f"flat_map and interleave need a stream or a list for each element, not {inner!r:.60}.")
    return inner._node if isinstance(inner, PlainStream) else sources.iterable_node(inner)


def _windows(kind: type[PlainStream], group: Item) -> Item:
    return map_leaves(lambda *parts: kind(sources.iterable_node(parts)), *(element for element, _ in group[0])), group[
        1
    ]


def _combine(step: Callable[..., Any], streams: list[PlainStream]) -> Any:
    node = StreamNode(partial(step, sources=[stream._node for stream in streams]))
    return type(streams[0])(node, [passes for stream in streams for passes in stream._passes])


def _check_streams(step: str, given: list[Any]) -> list[PlainStream]:
    if not given or not all(isinstance(stream, PlainStream) for stream in given):
        raise LenscastError(f"{step} joins streams. Make one from a list or an array with from_tensor_slices.")
    return given


def _check_count(name: str, value: Any, least: int = 1) -> int:
    if not isinstance(value, Integral) or int(value) < least:
        raise LenscastError(f"{name} must be a whole number of at least {least}, not {value!r}.")
    return int(value)


def _thread_count(name: str, value: int | None) -> int:
    return 0 if value is None else cores() if value == AUTOTUNE else _check_count(name, value, 0)
