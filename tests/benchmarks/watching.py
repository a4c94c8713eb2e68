"""`lenscast watch`: what it adds to a model's time, a video's frame rate, kills and Modbus handshakes.

python tests/benchmarks/watching.py [overhead|video|soak|modbus]... [--bundle DIR] [--video FILE] [--count N]

`overhead` and `video` run a ResNet-18 at 224 pixels unless a bundle is named, and a drawn 720p clip unless a video is.
"""

import argparse
import random
import sys
import tempfile
import threading
import time
from collections import Counter
from contextlib import ExitStack
from pathlib import Path
from statistics import median

import cv2
import numpy as np
import psutil
from commands import report

import lenscast
from lenscast.core.video import Video
from lenscast.runtime.bundle import Manifest, checksum, write_manifest
from lenscast.serve.line.handshake import State

sys.path.append(str(Path(__file__).resolve().parents[1]))

from support import line
from support import tiny_bundles as tiny


def resnet(folder):
    """Untrained, with a threshold that rejects every image, so that all are kept."""
    import timm
    import torch

    (model := folder / "model.onnx").parent.mkdir()
    network = timm.create_model("resnet18", num_classes=2).eval()
    torch.onnx.export(network, (torch.zeros(1, 3, 224, 224),), model, dynamo=False)
    given = {"width": 224, "height": 224, "mean": (0.5,) * 3, "std": (0.25,) * 3, "kind": "image"}
    signature = {"classes": ["good", "bad"], "thresholds": {"score": 0}, "details": {"inspects": True, "good": "good"}}
    files = {"model": model.name, "checksums": {model.name: checksum(model)}}
    write_manifest(
        folder, Manifest(task="classify", target="onnx", precision="fp32", input=given, **signature, **files)
    )
    return folder


def clip(path, frames=600):
    belt = cv2.resize(np.random.default_rng(0).integers(60, 120, (45, 80, 3), np.uint8), (1280, 720))
    writer = cv2.VideoWriter(str(path), cv2.VideoWriter.fourcc(*"mp4v"), 30, (1280, 720))
    for number in range(frames):
        writer.write(cv2.circle(belt.copy(), (number * 16 % 1280, 360), 120, (30, 200, 240), -1))
    writer.release()
    return path


def decoded(video, limit):
    with Video(video) as frames:
        return [frame.image for frame, _ in zip(frames, range(limit), strict=False)]


def bare_ms(model, frames):
    times = []
    for frame in frames:
        began = time.perf_counter()
        model.predict(frame)
        times.append(1000 * (time.perf_counter() - began))
    return times


def overhead(scratch, given):
    """From a real client's trigger until it reads the result, less the pipeline's own time for that frame."""
    port, out, waits = line.free_port(), scratch / "overhead", []
    with (
        line.watch_process(given.bundle, given.video, "--modbus", port, "--out", out),
        ExitStack() as stack,
    ):
        plc = line.Plc(f"127.0.0.1:{port}")
        stack.callback(plc.close)
        line.until(plc.connect)
        for _ in range(300):
            plc.wait(State.READY)
            time.sleep(0.03)
            began = time.perf_counter()
            plc.write_register(0, 0b01)
            while State.RESULT_VALID not in plc.read().state:
                time.sleep(0.001)
            waits.append(1000 * (time.perf_counter() - began))
            plc.write_register(0, 0b10)
    bare = median(bare_ms(lenscast.load(given.bundle), decoded(given.video, 100)))
    inside = [float(row["ms"]) for row in line.rows(out)]
    added = median(wait - ms for wait, ms in zip(waits, inside, strict=False))
    report("line_overhead", added_ms=round(added, 2), whole_ms=round(median(waits), 2), bare_ms=round(bare, 2))


def video(scratch, given):
    model, frames, rates = lenscast.load(given.bundle), decoded(given.video, 150), []
    for turn in range(3):
        bare, times = 1000 / np.mean(bare_ms(model, frames)[5:]), []
        options = {"out": scratch / f"video-{turn}", "count": 300}
        lenscast.watch(given.bundle, given.video, listener=lambda _: times.append(time.perf_counter()), **options)  # noqa: B023
        rates.append((bare, (len(times) - 2) / (times[-1] - times[1])))
    bare, ours = map(median, zip(*rates, strict=True))
    report("line_video", bare_fps=round(bare, 1), fps=round(ours, 1), share=round(ours / bare, 3))


def soak(scratch, given):
    """A camera writes as fast as the station judges, and tidies up after itself. The last half has no kill."""
    count, port, folder, out = given.count or 100_000, line.free_port(), scratch / "camera", scratch / "soak"
    model, images = line.inspector(scratch / "soak-model"), [tiny.encoded(line.GOOD), tiny.encoded(line.BAD)]
    folder.mkdir()
    judged, memory = 0, []

    def count_rows():
        nonlocal judged
        with (out / "results.csv").open("rb") as file:
            judged = -1
            while judged < count:
                judged += file.read().count(b"\n")
                time.sleep(0.01)

    def camera():
        for number in range(count):
            line.until(lambda: number - judged < 500)  # noqa: B023
            (folder / f"{number}.png").write_bytes(images[number % 10 == 0])
            (folder / f"{number - 5000}.png").unlink(missing_ok=True)

    def comings_and_goings():
        while judged < count:
            with line.broker(scratch, port):
                time.sleep(4)
            time.sleep(3)

    others = [threading.Thread(target=job, daemon=True) for job in (count_rows, camera, comings_and_goings)]
    kills = sorted(random.Random(0).sample(range(1, count // 2), 20))
    for life, goal in enumerate([*kills, count]):
        with line.watch_process(model, folder, "--out", out, "--mqtt", f"mqtt://127.0.0.1:{port}") as process:
            if not life:
                line.until((out / "results.csv").exists)
                [thread.start() for thread in others]
            for step in range(count // 2, count + 1, count // 10) if goal == count else [max(goal, judged + 1)]:
                while (before := judged) < step:  # it gives up only when no more rows come
                    line.until(lambda: judged > before)
                memory += [round(psutil.Process(process.pid).memory_info().rss / 2**20)] * (goal == count)
    [thread.join() for thread in others]
    rows = line.rows(out)
    seen = Counter(int(Path(row["file"]).stem) for row in rows)
    wrong = sum((row["passes"] == "true") == (int(Path(row["file"]).stem) % 10 == 0) for row in rows)
    not_once = sum(seen[number] != 1 for number in range(count))
    report("line_soak", pictures=count, not_once=not_once, wrong=wrong, memory_mb=memory)


def modbus(scratch, given):
    count, port, folder, draw = given.count or 10_000, line.free_port(), scratch / "parts", random.Random(0).random
    images, stale, wrong = [tiny.encoded(line.BAD), tiny.encoded(line.GOOD)], 0, 0
    folder.mkdir()
    with line.watch_process(line.inspector(scratch / "plc-model"), folder, "--modbus", port), ExitStack() as stack:
        plc = line.Plc(f"127.0.0.1:{port}")
        stack.callback(plc.close)
        line.until(plc.connect)
        for number in range(1, count + 1):
            good = draw() < 0.5
            result = plc.inspect(lambda: (folder / f"{number}.png").write_bytes(images[good]))  # noqa: B023
            stale += result.number != number
            wrong += (State.PASS in result.state) != good or bool(result.fault)
    report("line_modbus", handshakes=count, stale=stale, wrong=wrong)


def main(scratch):
    parts = {part.__name__: part for part in (overhead, video, soak, modbus)}
    parser = argparse.ArgumentParser()
    parser.add_argument("parts", nargs="*", default=list(parts))
    parser.add_argument("--bundle", type=Path)
    parser.add_argument("--video", type=Path)
    parser.add_argument("--count", type=int)
    given = parser.parse_args()
    if {"overhead", "video"} & set(given.parts):
        given.bundle, given.video = (
            given.bundle or resnet(scratch / "resnet"),
            given.video or clip(scratch / "belt.mp4"),
        )
    for name in given.parts:
        parts[name](scratch, given)


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as folder:
        main(Path(folder))
