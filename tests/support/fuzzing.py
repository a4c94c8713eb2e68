"""Seeded damage to valid input, and the limits within which a parser must accept or refuse it."""

import os
import random
import re
import signal
import sys
import traceback
from contextlib import contextmanager
from itertools import takewhile
from operator import eq

import psutil
import pytest

from lenscast.core.errors import explain

rounds = pytest.mark.parametrize("rounds", [25, pytest.param(400, marks=pytest.mark.full)])

_WORDS = (
    *("", "null", "true", "[]", "{}", '""', '"x"', "[[]]", '[null, "x"]', '{"x": 1}', "{x = 1}", "1979-05-27"),
    *("-1", "0", "0.5", "-0.0", "99999", "2147483648", "9" * 30, "9" * 5000, "1e300", "1e999", "1e-320", "NaN", "nan"),
    *("\0", "\n", "\r", "\t", ",", ".", '"', "\\", "(", ")", "²", "é", "\ufeff", '"\\ud800"', '"\\u0000"', '"~x/.."'),
)
_BYTES = b"\0", b"\xff", b"\x80", b"\0\0\0\0", b"\xff\xff\xff\xff", b"\x7f\xff\xff\xff", b"\0\0\x01\0"
_PIECES = rb"[\w.+-]+", rb"(?<![\w.])[\d.]+", rb'"[^"]*"(?!:)|\[[^][]*]|\{[^{}]*}|\([^()]*\)', rb"(?s).", rb".*\n"
_SECONDS, _MEMORY = 20, 1 << 30  # of the processor, and beyond what the process holds already


def damaged_text(data, chance):
    for _ in range(chance.choice([1, 1, 1, 2, 3])):
        spans = [found.span() for found in re.finditer(chance.choice(_PIECES), data)] or [(0, 0)]
        (start, end), other, way = chance.choice(spans), slice(*chance.choice(spans)), chance.random()
        if way < 0.75:
            piece = chance.choice(_WORDS).encode()
        elif way < 0.85:
            piece = data[other]
        elif way < 0.93:
            piece = data[start:end][:50] * chance.choice([2, 3000])
        elif way < 0.97:
            piece = b"".join(bytes([bracket]) * 3000 for bracket in chance.choice([b"[]", b"()"]))
        else:
            piece, end = b"", len(data)
        data = data[:start] + piece + data[end:]
    return data


def damaged_bytes(data, chance):
    """Mostly near the ends, where the headers are."""
    near = int(len(data) * chance.random() ** 3)
    at, piece = chance.choice([near, near, len(data) - 1 - near]), chance.choice([*_BYTES, chance.randbytes(1)])
    skipped = chance.choice([len(piece)] * 6 + [0, len(data)])
    return data[:at] + piece + data[at + skipped :]


def fuzz(read, valid, rounds):
    """`read` takes a dict like `valid`, of bytes by name. It must accept that one, and accept or refuse the others."""
    valid = {name: data.encode() if isinstance(data, str) else data for name, data in valid.items()}
    read(valid)
    chance, faults = random.Random(f"{[*valid]}{os.environ.get('FUZZ_SEED', '')}"), {}
    for _ in range(rounds):
        name = chance.choice(list(valid))
        data = (damaged_bytes if b"\0" in valid[name] and chance.random() < 0.8 else damaged_text)(valid[name], chance)
        try:
            with _bounded():
                read(valid | {name: data})
        except (Exception, _Endless) as error:
            if not explain(error):
                ours = [frame for frame in traceback.extract_tb(error.__traceback__) if "lenscast" in frame.filename]
                place = f"{ours[-1].filename}:{ours[-1].lineno}" if ours else "the test"
                at = len([*takewhile(bool, map(eq, data, valid[name]))])
                faults[place] = f"{place}: {error!r:.150}\n    {name}, from {data[max(0, at - 30) : at + 40]}"
    assert not faults, "\n".join(faults.values())


def into(folder, contents):
    for name, data in contents.items():
        (folder / name).parent.mkdir(parents=True, exist_ok=True)
        (folder / name).write_bytes(data)
    return folder


class _Endless(BaseException):
    pass


@contextmanager
def _bounded():
    if sys.platform != "linux":
        yield
        return
    import resource

    def stop(*_):
        raise _Endless

    limits, handler = resource.getrlimit(resource.RLIMIT_DATA), signal.signal(signal.SIGPROF, stop)
    resource.setrlimit(resource.RLIMIT_DATA, (psutil.Process().memory_info().data + _MEMORY, limits[1]))
    signal.setitimer(signal.ITIMER_PROF, _SECONDS)
    try:
        yield
    finally:
        signal.setitimer(signal.ITIMER_PROF, 0)
        signal.signal(signal.SIGPROF, handler)
        resource.setrlimit(resource.RLIMIT_DATA, limits)
