"""Bundles against eager PyTorch, from file to answer, one picture at a time. Download the weights first.

    python tests/benchmarks/export_speed.py latency OUT [--backbone resnet18|dinov2-small] [--to PAIR,PAIR...]
    python tests/benchmarks/export_speed.py timing OUT
    python tests/benchmarks/export_speed.py click OUT

`latency` fits a head on the flowers, exports it, and times the verified bundles in turns with a plain
PyTorch script. Targets, for ResNet-18: the best fp32 bundle 2 times as fast, and the best INT8 bundle 5 times.
`timing` times those bundles again.
`click` trains the balanced preset on all flowers, and then times the export command; target: no longer than training.
"""

import argparse
import statistics
import subprocess
import sys
import time
from pathlib import Path

import commands
from commands import FLOWERS, report

PAIRS = "onnx,openvino,ncnn,mnn,onnx:int8,openvino:int8,ncnn:int8"


def plain_pytorch(run):
    """As a tutorial has it: Pillow, torchvision's transforms and the eager network, with the same weights."""
    import torch
    from PIL import Image
    from torchvision import transforms

    from lenscast.models.load import load_network

    network, signature = load_network(run)
    network.familiarity, seen = None, signature.input  # a plain script does not tell unfamiliar input
    steps = (
        transforms.Resize((seen.height, seen.width)),
        transforms.ToTensor(),
        transforms.Normalize(seen.mean, seen.std),
    )
    prepare = transforms.Compose(steps)

    @torch.inference_mode()
    def predict(file):
        return signature.classes[network(prepare(Image.open(file).convert("RGB"))[None]).softmax(1).argmax()]

    return predict


def medians(contenders, files, clock):
    """Milliseconds. They take turns of several pictures, so that a slow spell of the machine hits all alike."""
    times = {name: [] for name in contenders}
    for start in range(0, len(files), 10):
        for name, predict in contenders.items():
            predict(files[0])  # brings its weights back into the caches
            for file in files[start : start + 10]:
                began = clock()
                predict(file)
                times[name].append(clock() - began)
    return {name: round(1000 * statistics.median(each), 2) for name, each in times.items()}


def latency(given):
    import lenscast

    for folder in filter(Path.is_dir, given.data.iterdir()):
        (given.out / "data" / folder.name).mkdir(parents=True)
        for file in sorted(folder.iterdir())[: given.per_class]:
            (given.out / "data" / folder.name / file.name).write_bytes(file.read_bytes())
    project = lenscast.import_data(given.out / "data", given.out / "project")
    settings = {"backbones.name": given.backbone, "core.image_size": given.size, "core.epoch_num": 0}
    run = lenscast.train(project, settings=settings)
    lenscast.export(run, given.to)
    subprocess.run([sys.executable, __file__, "timing", given.out, *["--cpu-time"] * given.cpu_time], check=True)


def timing(given):
    """In a process that has not trained, since training tunes the allocator, which a plain script does not."""
    import lenscast
    from lenscast.cast.result import exports_of
    from lenscast.core.environment import processor_name

    run = lenscast.Run(max((given.out / "project" / "runs").glob("0*")))
    bundles = {f"{each.target}:{each.precision}": each for each in exports_of(run.project)}
    models = {name: lenscast.load(each.path) for name, each in bundles.items() if each.status == "verified"}
    contenders = {"eager": plain_pytorch(run), "decoding": next(iter(models.values())).prepared}
    contenders |= {name: model.predict for name, model in models.items()}
    files = [record.path for record in run.project.index.records("val")]
    files, clock = files[:: max(1, len(files) // 40)], time.process_time if given.cpu_time else time.perf_counter
    ms = medians(contenders, files, clock)
    report("eager", ms=ms["eager"], accuracy=run.metrics["accuracy"], computer=processor_name())
    report("decoding and preprocessing, within each bundle's time", ms=ms["decoding"])
    for name, each in bundles.items():
        figures = {"ms": ms[name], "times_faster": round(ms["eager"] / ms[name], 2)} if name in ms else {}
        found = each.model_dump(include={"status", "samples", "relative_error", "float_layers"})
        report(name, **figures, **found, accuracy=each.metrics.get("accuracy"), mb=round(each.bytes / 1e6, 1))
    tuned = medians({"ms": lenscast.load(run.folder).predict}, files, clock)
    report("for comparison, PyTorch as Lenscast runs a checkpoint", **tuned)


def click(given):
    trained = commands.train(given.data, given.out / "project", "--preset", "balanced")
    began = time.perf_counter()
    (bundle,) = commands.lenscast("export", trained["run"])["bundles"]
    seconds = round(time.perf_counter() - began, 1)
    report("click", status=bundle["status"], export_seconds=seconds, training_seconds=trained["wall_seconds"])


def main():
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("what", choices=["latency", "timing", "click"])
    parser.add_argument("out", type=Path, help="a new folder")
    parser.add_argument("--data", type=Path, default=FLOWERS)
    parser.add_argument("--backbone", default="resnet18")
    parser.add_argument("--size", type=int, default=224)
    parser.add_argument("--per-class", type=int, default=250, help="a fifth of them validate")
    parser.add_argument("--to", default=PAIRS)
    parser.add_argument("--cpu-time", action="store_true", help="for one core that other work shares")
    given = parser.parse_args()
    given.out.mkdir(parents=True, exist_ok=given.what == "timing")
    {"latency": latency, "timing": timing, "click": click}[given.what](given)


if __name__ == "__main__":
    main()
