"""Random pipelines against the same steps written on lists."""

import itertools
import threading

from hypothesis import given, settings
from hypothesis import strategies as st

from lenscast.datasets.stream.graph import shard_for_worker
from lenscast.datasets.stream.plain import PlainStream as Stream
from lenscast.datasets.stream.plain import elements

seeded = settings(derandomize=True, deadline=None, database=None, max_examples=200)


def fan(number):
    return [number + part for part in range(number % 5)]


def digest(numbers):
    return sum(place * int(number) for place, number in enumerate(numbers, 1)) % 1009


def interleave(numbers, cycle, block):
    """Fixed places, visited in a ring; an empty place is filled when its turn comes."""
    waiting, places, result = [fan(number) for number in numbers], [None] * cycle, []
    for place in itertools.cycle(range(cycle)):
        if not waiting and places == [None] * cycle:
            break
        if places[place] is None and waiting:
            places[place] = waiting.pop(0)
        if (inner := places[place]) is not None:
            result += inner[:block]
            places[place] = inner[block:] if len(inner) >= block else None
    return result


def windows(numbers, size, shift, stride, drop):
    found = [numbers[start::stride][:size] for start in range(0, len(numbers), shift)]
    return [digest(window) for window in found if len(window) == size or not drop]


# Each takes a stream or a list, and three numbers from 1 to 4.
STEPS = {
    "map": (lambda s, a, b, c: s.map(lambda n: n * a + 1, b - 1), lambda x, a, b, c: [n * a + 1 for n in x]),
    "filter": (lambda s, a, b, c: s.filter(lambda n: n % (a + 1)), lambda x, a, b, c: [n for n in x if n % (a + 1)]),
    "flat_map": (lambda s, a, b, c: s.flat_map(fan), lambda x, a, b, c: [m for n in x for m in fan(n)]),
    "interleave": (lambda s, a, b, c: s.interleave(fan, a, b, c - 1), lambda x, a, b, c: interleave(x, a, b)),
    "skip": (lambda s, a, b, c: s.skip(a), lambda x, a, b, c: x[a:]),
    "take": (lambda s, a, b, c: s.take(a * b), lambda x, a, b, c: x[: a * b]),
    "repeat": (lambda s, a, b, c: s.repeat(a % 2 + 1), lambda x, a, b, c: x * (a % 2 + 1)),
    "shard": (lambda s, a, b, c: s.shard(a, b % a), lambda x, a, b, c: x[b % a :: a]),
    "cache": (lambda s, a, b, c: s.cache(), lambda x, a, b, c: x),
    "prefetch": (lambda s, a, b, c: s.prefetch(a), lambda x, a, b, c: x),
    "batch": (lambda s, a, b, c: s.batch(a, b > 2).map(digest), lambda x, a, b, c: windows(x, a, a, 1, b > 2)),
    "window": (lambda s, a, b, c: s.window(a, b, c).map(digest), lambda x, a, b, c: windows(x, a, b, c, False)),
    "full window": (lambda s, *n: s.window(*n, True).map(digest), lambda x, *n: windows(x, *n, True)),
    "concatenate": (lambda s, a, b, c: s.concatenate(s.take(a)), lambda x, a, b, c: x + x[:a]),
    "zip": (
        lambda s, a, b, c: s.zip(s.skip(a)).map(lambda m, n: m + 2 * n),
        lambda x, a, b, c: [m + 2 * n for m, n in zip(x, x[a:], strict=False)],
    ),
}
small = st.integers(1, 4)
recipes = st.lists(st.tuples(st.sampled_from(list(STEPS)), small, small, small), min_size=1, max_size=5)


@seeded
@given(st.integers(0, 25), recipes, st.integers(0, 9))
def test_a_pipeline_gives_what_lists_give_on_every_pass(length, recipe, early):
    stream, expected, threads = Stream.range(length), list(range(length)), threading.active_count()
    for name, *numbers in recipe:
        stream, expected = STEPS[name][0](stream, *numbers), STEPS[name][1](expected, *numbers)
    assert list(itertools.islice(stream, early)) == expected[:early]
    assert list(stream) == list(stream) == expected
    assert threading.active_count() == threads


@seeded
@given(st.integers(0, 25), recipes, small)
def test_processes_divide_a_pipeline_without_changing_it(length, recipe, count):
    stream = Stream.range(length).map(abs).shuffle(5, seed=length)
    for name, *numbers in recipe:
        stream = stream if name == "cache" else STEPS[name][0](stream, *numbers)
    whole = list(elements(stream._node, (1,)))
    for index in range(count):
        assert list(elements(shard_for_worker(stream._node, index, count), (1,))) == whole[index::count]


@seeded
@given(st.integers(0, 60), st.integers(1, 70), st.integers())
def test_shuffle_keeps_every_element_and_looks_no_further_than_its_buffer(length, size, seed):
    order = list(Stream.range(length).shuffle(size, seed))
    assert sorted(order) == list(range(length))
    assert all(number < place + size for place, number in enumerate(order))
