"""Loads a real server, which finds and grades objects, and checks each reply against what its own picture holds.

The ops are as light as can be, so that requests crowd each other in the queue and in the classifier's batches.
"""

import asyncio
import base64
import json
import random
from collections import Counter
from dataclasses import dataclass, field

import numpy as np
import psutil

from support.servers import running
from support.tiny_bundles import COLOURS, classifier, encoded, scene

GRADES = dict(zip(COLOURS, ("ripe", "unripe", "mouldy"), strict=True))
_PLACES = [(x, 0, x + 16, 16) for x in range(0, 128, 16)]
_FINDER = """
class Places:
    def answer(self, picture, found):
        return {"objects": [{"box": [x, 0, x + 16, 16]} for x in range(0, 128, 16) if picture[0, x].any()]}
"""
_PIPELINE = """ops = [
    { op = "python", code = "places.py", class = "Places", gives = ["objects"] },
    { op = "crop" },
    { op = "classify", model = "grade" },
]"""
_FORM = b'--cut\r\nContent-Disposition: form-data; name="image"; filename="a"\r\n\r\n%b\r\n--cut--\r\n'


@dataclass
class Result:
    statuses: Counter = field(default_factory=Counter)
    wrong: list = field(default_factory=list)
    memory_mb: list = field(default_factory=list)
    cpu_seconds: float = 0


def _good(luck):
    """A content type, a body, and the status and objects that it should get."""
    objects = [(luck.choice(list(COLOURS)), box) for box in luck.sample(_PLACES, luck.choice([0, 1, 2, 2, 3]))]
    file = encoded(scene(objects)[:16, :128], "BMP" if luck.random() < 0.5 else "PNG")
    kind, body = luck.choice(
        [
            ("image/png", file),
            ("application/json", b'{"image": "%b"}' % base64.b64encode(file)),
            ("multipart/form-data; boundary=cut", _FORM % file),
        ]
    )
    return kind, body, 200, sorted((GRADES[colour], list(box)) for colour, box in objects)


def _bad():
    noise = encoded(np.random.default_rng(0).integers(0, 255, (64, 64, 3), np.uint8), "JPEG")
    return [
        ("image/png", b"", 400, None),
        ("image/png", b"not an image", 400, None),
        ("image/jpeg", noise[: len(noise) // 2], 400, None),
        ("application/json", b'{"image": ', 400, None),
        ("application/json", b'{"image": "photo.png"}', 400, None),
        ("multipart/form-data; boundary=cut", b"--other\r\n", 400, None),
        ("image/png", encoded(np.zeros((1100, 1000), np.uint8)), 413, None),
        ("image/png", bytes(300_000), 413, None),
    ]


def soak(folder, requests, clients=32):
    luck, result, numbers = random.Random(0), Result(), iter(range(requests))
    good, bad = [_good(luck) for _ in range(min(requests, 500))], _bad()
    classifier(folder / "grade", GRADES.values())
    (folder / "places.py").write_text(_FINDER)
    (folder / "pipeline.toml").write_text(_PIPELINE)

    async def client(server, process):
        reader, writer = await asyncio.open_connection(*server.address.split(":"))
        for number in numbers:
            kind, body, status, objects = luck.choice(bad if number % 10 == 0 else good)
            head = f"POST /predict HTTP/1.1\r\nHost: {server.address}\r\nX-Request-ID: {number}\r\n"
            writer.write(f"{head}Content-Type: {kind}\r\nContent-Length: {len(body)}\r\n\r\n".encode() + body)
            head = await reader.readuntil(b"\r\n\r\n")
            reply = json.loads(await reader.readexactly(int(head.split(b"content-length: ")[1].split()[0])))
            found = reply.get("objects") and sorted((each["label"], each["box"]) for each in reply["objects"])
            result.statuses[got := int(head.split()[1])] += 1
            if (got, reply["log_id"], found) != (status, str(number), objects):
                result.wrong.append((number, objects, reply))
            if (number + 1) % (requests // 10) == 0:
                result.memory_mb.append(round(process.memory_info().rss / 2**20, 1))
        writer.close()

    async def load(server):
        process = psutil.Process(server.process.pid)
        before = sum(process.cpu_times()[:2])
        await asyncio.gather(*(client(server, process) for _ in range(clients)))
        result.cpu_seconds = sum(process.cpu_times()[:2]) - before

    with running(folder, "--trust", "--max-body-mb", 0.25, "--max-megapixels", 1) as server:
        asyncio.run(load(server))
    return result
