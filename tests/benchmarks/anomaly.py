"""Anomaly detection with the defaults, scored from the ONNX export on a test split that no design choice has seen.

python tests/benchmarks/anomaly.py FOLDER [JOB...] [--most N] [--patchcore PYTHON]

Each job is laid out in FOLDER as an MVTec tree. --most takes a random N of its training pictures, of its good test
pictures and of its bad ones. PYTHON is the interpreter of an environment with anomalib, whose PatchCore then gets the
same tree. Its time grows with the square of the pictures, to over an hour for all bottles, so give it --most.
"""

import argparse
import json
import random
import re
import shutil
import statistics
import subprocess
import sys
import time
from pathlib import Path

from commands import DATA, download_weights, lenscast, report, train

TILE_GAP = 150  # the exposures of one magnetic tile have frame numbers this close


def bottle(count=None):
    """The training pictures, the good test pictures, and the bad ones with their masks."""
    root = DATA / "bottle"
    bad = [path for path in sorted(root.glob("test/*/*.png")) if path.parent.name != "good"]
    masks = [root / "ground_truth" / path.parent.name / f"{path.stem}_mask.png" for path in bad]
    return (
        sorted(root.glob("train/good/*"))[:count],
        sorted(root.glob("test/good/*")),
        list(zip(bad, masks, strict=True)),
    )


def toothbrush():
    """The first 48 good pictures and the even bad ones served to design the model, so the others test it."""
    root = DATA / "toothbrush"
    good, bad = sorted(root.glob("train/good/*")), sorted(root.glob("train/defective/*"))[1::2]
    return good[:48], good[48:], [(path, root / "ground_truth/defective" / f"{path.stem}_mask.png") for path in bad]


def tiles():
    """The even tiles of each kind served to design the model. Their good ones train it, and the odd tiles test it."""

    def exposures(folder, first):
        groups, last = [], -TILE_GAP - 1
        for number, path in sorted((int(re.findall(r"\d+", path.stem)[1]), path) for path in folder.glob("Imgs/*.jpg")):
            groups += [[]] if number - last > TILE_GAP else []
            groups[-1].append(path)
            last = number
        return [path for group in groups[first::2] for path in group]

    free = DATA / "magnetic-tiles" / "MT_Free"
    bad = [path for kind in sorted(free.parent.glob("MT_*")) if kind != free for path in exposures(kind, 1)]
    return exposures(free, 0), exposures(free, 1), [(path, path.with_suffix(".png")) for path in bad]


JOBS = {"bottle": bottle, "bottle-8": lambda: bottle(8), "toothbrush": toothbrush, "tiles": tiles}


def lay_out(job, tree, most):
    learn, good, bad = (random.Random(0).sample(part, min(len(part), most or len(part))) for part in JOBS[job]())
    copies = {f"train/good/{number}{path.suffix}": path for number, path in enumerate(learn)}
    copies |= {f"test/good/{number}{path.suffix}": path for number, path in enumerate(good)}
    for number, (path, mask) in enumerate(bad):
        copies |= {f"test/bad/{number}{path.suffix}": path, f"ground_truth/bad/{number}_mask.png": mask}
    for name, path in copies.items():
        (tree / name).parent.mkdir(parents=True, exist_ok=True)
        shutil.copyfile(path, tree / name)
    return {"train": len(learn), "good": len(good), "bad": len(bad)}


def latency_ratio(bundle):
    """The whole graph over its part that ends at the last feature map, from which the head takes its mean."""
    import numpy as np
    import onnx

    from lenscast.cast.graph import prune, with_outputs
    from lenscast.runtime.backends.onnx import cpu_session
    from lenscast.runtime.bundle import Bundle

    manifest = Bundle(bundle).manifest
    whole = onnx.load(Path(bundle) / manifest.model)
    first = next(node for node in whole.graph.node if "head.mean" in "".join(node.input))
    bare = with_outputs(whole, first.input[:1])
    prune(bare.graph)
    sessions = [cpu_session(model.SerializeToString()) for model in (whole, bare)]
    feed, times = {whole.graph.input[0].name: np.zeros((1, *manifest.input.shape), np.float32)}, [[], []]
    for _ in range(9):
        for session, own in zip(sessions, times, strict=True):
            began = time.perf_counter()
            session.run(None, feed)
            own.append(time.perf_counter() - began)
    return round(statistics.median(times[0]) / statistics.median(times[1]), 3)


def patchcore(tree):
    """anomalib's model with its defaults, but for ResNet-18. Its own loop is left out, which only saves it time."""
    import numpy as np
    import torch
    from anomalib.models import Patchcore
    from PIL import Image
    from torchvision.transforms.v2.functional import to_image

    from lenscast.runtime.metrics.anomaly import RegionOverlap, auroc

    began, module = time.perf_counter(), Patchcore(backbone="resnet18.a1_in1k")
    model, overlap, scores, maps = module.model, RegionOverlap(), {"good": [], "bad": []}, {}

    def run(path):
        with torch.no_grad():
            return model(module.pre_processor.transform(to_image(Image.open(path).convert("RGB")) / 255)[None])

    for path in tree.glob("train/good/*"):
        run(path)
    model.subsample_embedding(module.coreset_sampling_ratio)
    seconds = round(time.perf_counter() - began, 1)
    model.eval()
    for path in tree.glob("test/*/*"):
        answer = run(path)
        scores[path.parent.name].append(float(answer.pred_score))
        maps[path] = answer.anomaly_map[0, 0].numpy()
    peak = max(each.max() for each in maps.values())
    for path, heat in maps.items():
        mask, size = tree / "ground_truth" / path.parent.name / f"{path.stem}_mask.png", Image.open(path).size
        defects = np.asarray(Image.open(mask).convert("L")) > 127 if mask.exists() else np.zeros(size[::-1], bool)
        overlap.add(np.asarray(Image.fromarray(heat / peak).resize(size, Image.Resampling.BILINEAR)), defects)
    return {"seconds": seconds, "auroc": auroc(scores["good"], scores["bad"]), "aupro": overlap.area()}


def measure(job, folder, most, peer):
    shutil.rmtree(folder / job, ignore_errors=True)
    counts = lay_out(job, tree := folder / job / "data", most)
    trained = train(tree, folder / job / "project")
    (bundle,) = lenscast("export", trained["run"])["bundles"]
    metrics = lenscast("eval", bundle["path"], "--split", "test")["metrics"]
    figures = {
        "good_rejected": round((1 - metrics["specificity"]) * counts["good"]),
        "bad_passed": round((1 - metrics["sensitivity"]) * counts["bad"]),
        "bytes": (Path(bundle["path"]) / "model.onnx").stat().st_size,
        "latency_ratio": latency_ratio(bundle["path"]),
    }
    speed = {"seconds": trained["wall_seconds"], "latency_ms": bundle["latency_ms"]}
    report(job, **counts, **speed, status=bundle["status"], metrics=metrics, **figures)
    if peer:
        theirs = json.loads(subprocess.check_output([peer, __file__, tree, "--as-peer"]).splitlines()[-1])
        ahead = {"times_faster": theirs["seconds"] / speed["seconds"], "lead": metrics["auroc"] - theirs["auroc"]}
        report(f"{job}-patchcore", **theirs, **ahead)


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", type=Path)
    parser.add_argument("jobs", nargs="*", default=list(JOBS))
    parser.add_argument("--most", type=int)
    parser.add_argument("--patchcore", metavar="PYTHON")
    parser.add_argument("--as-peer", action="store_true", help="only run PatchCore, on the tree in FOLDER")
    arguments = parser.parse_intermixed_args()
    if arguments.as_peer:
        print(json.dumps(patchcore(arguments.folder)))
        sys.exit()
    download_weights("dinov2-small")
    for job in arguments.jobs:
        measure(job, arguments.folder.resolve(), arguments.most, arguments.patchcore)
