import itertools
import threading
import time
import traceback

import pytest

from lenscast.core.parallel import cores, ordered_map, prefetch, quit_if_stopped


@pytest.fixture(autouse=True)
def no_thread_is_left():
    before = set(threading.enumerate())
    yield
    assert set(threading.enumerate()) <= before


@pytest.mark.parametrize("workers", [0, 1, 4])
def test_results_keep_their_order_whichever_finishes_first(workers):
    def slower_for_earlier(number):
        time.sleep((10 - number) / 2000)
        return -number

    assert list(ordered_map(slower_for_earlier, range(10), workers)) == [-number for number in range(10)]
    assert list(ordered_map(abs, [], workers)) == []


def test_workers_run_at_the_same_time():
    meeting = threading.Barrier(cores() + 1, timeout=30)
    assert len(list(ordered_map(lambda _: meeting.wait(), range(meeting.parties), meeting.parties))) == meeting.parties


def test_no_workers_means_the_callers_thread():
    assert set(ordered_map(lambda _: threading.get_ident(), range(3), 0)) == {threading.get_ident()}
    assert set(prefetch((threading.get_ident() for _ in range(3)), 0)) == {threading.get_ident()}


@pytest.mark.parametrize("ahead_by_3", [lambda items: ordered_map(abs, items, 2, 3), lambda items: prefetch(items, 3)])
def test_reading_ahead_is_bounded(ahead_by_3):
    source = itertools.count()
    results = ahead_by_3(source)
    assert next(results) == 0
    time.sleep(0.05)
    results.close()
    assert next(source) <= 4


@pytest.mark.parametrize(
    "failing",
    [
        lambda invert: ordered_map(invert, [2, 1, 0, 5], 3),
        lambda invert: ordered_map(float, map(invert, [2, 1, 0, 5]), 3),
        lambda invert: prefetch(map(invert, [2, 1, 0, 5]), 4),
    ],
)
def test_an_error_arrives_in_its_turn_with_its_traceback(failing):
    def invert(number):
        return 1 / number

    seen = []
    with pytest.raises(ZeroDivisionError) as caught:
        for result in failing(invert):
            seen.append(result)
    assert seen == [0.5, 1]
    assert traceback.extract_tb(caught.tb)[-1].name == "invert"


def test_leaving_early_closes_the_source():
    closed = []

    def source():
        try:
            yield from itertools.count()
        finally:
            closed.append(True)

    kept = source()
    for _ in prefetch(ordered_map(abs, kept, 2), 2):
        break
    assert closed


def test_closing_ends_a_nested_search_that_would_never_finish():
    def source():
        yield 1
        while True:
            quit_if_stopped()
            time.sleep(0.001)

    results = prefetch(prefetch(source(), 2), 2)
    assert next(results) == 1
    results.close()
