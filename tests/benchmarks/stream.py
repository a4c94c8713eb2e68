"""How well `Stream.prefetch` hides a producer that is as slow as its consumer. Target: a ratio of at most 1.1.

python tests/benchmarks/stream.py
"""

import hashlib
import json
import statistics
import time

from lenscast.datasets.stream import Stream

STEPS, ROUNDS = 100, 3
BLOCK = bytes(8 << 20)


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


def main():
    figures = {}
    for work in (wait, compute):
        produced = Stream.range(STEPS).map(work)
        loops = {"consumer": range(STEPS), "inline": produced, "prefetch": produced.prefetch(2)}
        rounds = [{name: seconds(loop, work) for name, loop in loops.items()} for _ in range(ROUNDS)]
        times = {name: statistics.median(each[name] for each in rounds) for name in loops}
        figures |= {f"{work.__name__}_{name}_s": round(value, 3) for name, value in times.items()}
        figures[f"{work.__name__}_prefetch_ratio"] = round(times["prefetch"] / times["consumer"], 3)
    light = Stream.range(200_000).map(abs).shuffle(1000, seed=0).batch(100)
    figures["elements_per_s"] = round(200_000 / seconds(light, len))
    print(json.dumps(figures))


if __name__ == "__main__":
    main()
