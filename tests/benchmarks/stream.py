"""How well `Stream.prefetch` hides a producer that is as slow as its consumer. Target: a ratio of at most 1.1.

python tests/benchmarks/stream.py
"""

import hashlib
import statistics
import time
from concurrent.futures import ThreadPoolExecutor

from commands import report

from lenscast.datasets import Stream

STEPS, ROUNDS = 100, 5
BLOCK = bytes(2 << 20)


def wait(element):
    time.sleep(0.01)
    return element


def compute(element):
    hashlib.sha256(BLOCK).digest()  # releases the GIL, as decoders and torch do
    return element


def seconds(elements, consume):
    start = time.perf_counter()
    for element in elements:
        consume(element)
    return time.perf_counter() - start


def side_by_side(work):
    """The consumer's time beside a producer that it never waits for: the least that the cores allow."""
    with ThreadPoolExecutor(1) as pool:
        pool.submit(seconds, range(STEPS), work)
        return seconds(range(STEPS), work)


def main():
    for work in (wait, compute):
        produced = Stream.range(STEPS).map(work)
        loops = {"consumer": range(STEPS), "inline": produced, "prefetch": produced.prefetch()}
        rounds = [
            {name: seconds(loop, work) for name, loop in loops.items()} | {"unconnected": side_by_side(work)}
            for _ in range(ROUNDS)
        ]
        times = {name: statistics.median(each[name] for each in rounds) for name in rounds[0]}
        figures = {f"{name}_s": round(value, 3) for name, value in times.items()}
        report(work.__name__, **figures, prefetch_ratio=round(times["prefetch"] / times["consumer"], 3))
    light = Stream.range(50_000).map(abs).shuffle(1000, seed=0).batch(100)
    report("map, shuffle and batch", elements_per_s=round(50_000 / seconds(light, len)))


if __name__ == "__main__":
    main()
