"""Bundles against eager PyTorch, from file to answer, one picture at a time. Download the weights first.

    python tests/benchmarks/export_speed.py latency OUT [--backbone resnet18|dinov2-small] [--to PAIR,PAIR...]
    python tests/benchmarks/export_speed.py click OUT

`latency` fits a head on a share of the flowers, exports it, and times the verified bundles in turns with a plain
PyTorch script. Targets, for ResNet-18: the best fp32 bundle 2 times as fast, and the best INT8 bundle 5 times.
`click` trains the balanced preset on all flowers, and then times the export command; target: no longer than training.
"""

import argparse
import statistics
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

    from lenscast.training.saved import load_network

    network, signature = load_network(run)
    seen = signature.input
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
    from lenscast.computer import processor_name

    for folder in filter(Path.is_dir, given.data.iterdir()):
        (given.out / "data" / folder.name).mkdir(parents=True)
        for file in sorted(folder.iterdir())[: given.per_class]:
            (given.out / "data" / folder.name / file.name).write_bytes(file.read_bytes())
    project = lenscast.import_data(given.out / "data", given.out / "project")
    settings = {"backbones.name": given.backbone, "core.image_size": given.size, "core.epoch_num": 0}
    run = lenscast.train(project, settings=settings)
    bundles = {f"{each.target}:{each.precision}": each for each in lenscast.export(run, given.to)}
    models = {name: lenscast.load(each.path) for name, each in bundles.items() if each.status == "verified"}
    contenders = {"eager": plain_pytorch(run), "decoding": next(iter(models.values())).prepared}
    contenders |= {name: model.predict for name, model in models.items()}
    files = [record.path for record in project.index.records("val")][:30]
    ms = medians(contenders, files, time.process_time if given.cpu_time else time.perf_counter)
    report("eager", ms=ms["eager"], accuracy=run.metrics["accuracy"], computer=processor_name())
    report("decoding and preprocessing, within each bundle's time", ms=ms["decoding"])
    for name, each in bundles.items():
        figures = {"ms": ms[name], "times_faster": round(ms["eager"] / ms[name], 2)} if name in ms else {}
        found = each.model_dump(include={"status", "samples", "relative_error", "float_layers"})
        report(name, **figures, **found, accuracy=each.metrics.get("accuracy"), mb=round(each.bytes / 1e6, 1))


def click(given):
    trained = commands.train(given.data, given.out / "project", "--preset", "balanced")
    began = time.perf_counter()
    (bundle,) = commands.lenscast("export", trained["run"])["bundles"]
    seconds = round(time.perf_counter() - began, 1)
    report("click", status=bundle["status"], export_seconds=seconds, training_seconds=trained["wall_seconds"])


def main():
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("what", choices=["latency", "click"])
    parser.add_argument("out", type=Path, help="a new folder")
    parser.add_argument("--data", type=Path, default=FLOWERS)
    parser.add_argument("--backbone", default="resnet18")
    parser.add_argument("--size", type=int, default=224)
    parser.add_argument("--per-class", type=int, default=100, help="a fifth of them validate")
    parser.add_argument("--to", default=PAIRS)
    parser.add_argument("--cpu-time", action="store_true", help="for one core that other work shares")
    given = parser.parse_args()
    given.out.mkdir(parents=True)
    {"latency": latency, "click": click}[given.what](given)


if __name__ == "__main__":
    main()
