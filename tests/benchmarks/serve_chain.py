"""Finding and reading text in one service, beside two services with a client between them. Target: a ratio of 1.3.

The client between them decodes the image, rectifies each line with the pipeline's own crop, and posts it as a PNG.

python tests/benchmarks/serve_chain.py FINDER READER [--images FOLDER] [--clients N] [--seconds S]
"""

import argparse
import sys
import threading
import time
from concurrent.futures import ThreadPoolExecutor
from functools import cache
from pathlib import Path

from commands import SHARED, report

sys.path.append(str(Path(__file__).resolve().parents[1]))

from lenscast.images import SUFFIXES, read_image
from lenscast.serve import Client
from lenscast.serve.findings import Item
from lenscast.serve.ops.crop import Crop
from servers import running


@cache
def _client(url, thread):
    return Client(url)


def ask(server, image):
    return _client(server.url, threading.get_ident()).predict(image)


def main():
    parser = argparse.ArgumentParser()
    parser.add_argument("finder")
    parser.add_argument("reader")
    parser.add_argument("--images", type=Path, default=SHARED / "data" / "scene-text" / "ch4_test_images")
    parser.add_argument("--clients", type=int, default=4)
    parser.add_argument("--seconds", type=float, default=40)
    given = parser.parse_args()
    images = [path.read_bytes() for path in sorted(given.images.rglob("*")) if path.suffix.lower() in SUFFIXES][:50]
    with (
        running("--model", given.finder, given.reader) as both,
        running("--model", given.finder) as finder,
        running("--model", given.reader) as reader,
        ThreadPoolExecutor(given.clients) as pool,
    ):

        def one_service(image):
            return sorted(line["text"] for line in ask(both, image)["lines"])

        def two_services(image):
            lines = ask(finder, image)["lines"]
            picture = read_image(image) if lines else None
            crops = (Crop().view(picture, Item(("", 0), {"": line})).content for line in lines)
            return sorted(ask(reader, crop)["text"] for crop in crops)

        texts = {way: list(pool.map(way, images)) for way in (one_service, two_services)}  # also warms them
        seconds, rounds = dict.fromkeys(texts, 0), 0
        while sum(seconds.values()) < given.seconds:
            rounds += 1
            for way in seconds:
                began = time.perf_counter()
                list(pool.map(way, images))
                seconds[way] += time.perf_counter() - began
    report(
        "serve_chain",
        lines_an_image=round(sum(map(len, texts[one_service])) / len(images), 1),
        same_texts=texts[one_service] == texts[two_services],
        two_services_images_per_s=round(rounds * len(images) / seconds[two_services], 2),
        images_per_s=round(rounds * len(images) / seconds[one_service], 2),
        ratio=round(seconds[two_services] / seconds[one_service], 2),
    )


if __name__ == "__main__":
    main()
