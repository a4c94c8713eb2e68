"""What the server and its client add to a request, beside the same pipeline in this process. Target: under 2 ms.

python tests/benchmarks/serve_overhead.py [--model BUNDLE...] [--images FOLDER] [--requests N]
"""

import argparse
import statistics
import sys
import tempfile
import time
from pathlib import Path

from commands import FLOWERS, report

sys.path.append(str(Path(__file__).resolve().parents[1]))

from lenscast import Pipeline
from lenscast.serve import Client
from lenscast.serve.chain import chain
from support.servers import running
from support.tiny_bundles import classifier


def timed(predict, image):
    began = time.perf_counter()
    predict(image)
    return 1000 * (time.perf_counter() - began)


def main(scratch):
    parser = argparse.ArgumentParser()
    parser.add_argument("--model", nargs="+", default=[classifier(scratch)])
    parser.add_argument("--images", type=Path, default=FLOWERS)
    parser.add_argument("--requests", type=int, default=1000)
    given = parser.parse_args()
    images = [path.read_bytes() for path in sorted(given.images.rglob("*.jpg"))[:100]]
    pipeline, pairs = Pipeline(chain(given.model)), []
    with running("--model", *given.model) as server, Client(server.url) as client:
        for number in range(-20, given.requests):  # in turns, so that both meet the same machine
            image = images[number % len(images)]
            pairs.append((timed(pipeline.predict, image), timed(client.predict, image)))
    direct, served = zip(*pairs[20:], strict=True)
    added = sorted(after - before for before, after in pairs[20:])
    report(
        "serve_overhead",
        in_process_ms=round(statistics.median(direct), 3),
        served_ms=round(statistics.median(served), 3),
        added_ms=round(statistics.median(added), 3),
        added_p95_ms=round(added[int(0.95 * len(added))], 3),
    )


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as folder:
        main(Path(folder))
