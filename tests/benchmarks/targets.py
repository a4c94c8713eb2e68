"""Every target for speed, memory and accuracy, and where its figure stands in a benchmark's reports."""

import operator
from collections.abc import Callable
from statistics import fmean
from typing import NamedTuple

_BOUNDS = {"≥": operator.ge, "≤": operator.le, "<": operator.lt}
FLAT = "≤ 1.05"  # memory at the end, over that after the first tenth


class Target(NamedTuple):
    what: str
    bound: str
    benchmark: str
    figure: Callable[[dict], float]  # from the benchmark's reports, by name

    def judge(self, results):
        """The figure and the verdict."""
        try:
            figure = self.figure(results[self.benchmark])
        except (KeyError, ValueError):  # a report is missing, or all of a kind are
            return "", "not measured"
        sign, limit = self.bound.split()
        met = _BOUNDS[sign](figure, float(limit.replace(",", "")))
        return f"{figure:,.0f}" if abs(figure) >= 1000 else f"{figure:.4g}", "met" if met else "**missed**"


def at(name, *keys):
    def figure(reports):
        found = reports[name]
        for key in keys:
            found = found[key]
        return found

    return figure


def ratio(name, over, under):
    return lambda reports: reports[name][over] / reports[name][under]


def growth(name, key):
    return lambda reports: reports[name][key][-1] / reports[name][key][0]


def best_bundle(precision):
    """Only verified bundles are timed, and INT8 is verified only within one point of accuracy."""
    return lambda reports: max(each.get("times_faster", 0) for name, each in reports.items() if precision in name)


def tile_ious(reports):
    return [reports[f"magnetic-tile{split}"]["metrics"]["defect_iou"] for split in ("", "-2", "-3")]


def beside_yolo(reports):
    latency = reports["shrink-bccd"]["latency_ms"]
    return latency["student"] / latency["yolo"]


def click(reports):
    report = reports["click"]
    return report["export_seconds"] / report["training_seconds"] if report["status"] == "verified" else float("inf")


TARGETS = [
    Target("`fast`: times as fast as the yardstick", "≥ 18", "presets", at("fast", "times_faster")),
    Target("`balanced`: times as fast", "≥ 5", "presets", at("balanced", "times_faster")),
    Target("`accurate`: times as fast", "≥ 1", "presets", at("accurate", "times_faster")),
    Target("`fast`: accuracy on unseen flowers", "≥ 0.935", "accuracy", at("fast", "accuracy")),
    Target("`balanced`: accuracy", "≥ 0.96", "accuracy", at("balanced", "accuracy")),
    Target("`accurate`: accuracy", "≥ 0.975", "accuracy", at("accurate", "accuracy")),
    Target("`--minutes 1`: seconds off the minute", "≤ 6", "presets", lambda each: abs(each["1"]["seconds"] - 60)),
    Target("On a GPU: throughput, times the yardstick's", "≥ 3", "gpu", at("gpu", "ratio")),
    Target("On a GPU: share of the time that it is busy", "≥ 0.95", "gpu", at("gpu", "busy")),
    Target("Loop and window: percent slower than a bare loop", "< 3", "loop", at("overhead", "percent_slower")),
    Target("Memory over ten times the epochs: last over first", FLAT, "memory", growth("memory", "mb_at_every_8th")),
    Target("Memory with 10,000 pictures over 1,000", "≤ 1.25", "head-memory", growth("head_memory", "peak_mb")),
    Target("`housing.csv`: validation RMSE", "< 51,000", "housing", at("housing", "val", "rmse")),
    Target("Protective equipment: mAP", "≥ 0.85", "multi-label", at("protective-equipment", "metrics", "map")),
    Target("Bottle: AUROC", "≥ 0.998", "anomaly", at("bottle", "metrics", "auroc")),
    Target("Bottle: AUPRO", "≥ 0.95", "anomaly", at("bottle", "metrics", "aupro")),
    Target("Bottle: good pictures rejected, of 20", "≤ 2", "anomaly", at("bottle", "good_rejected")),
    Target("Bottle: bad pictures passed, of 63", "≤ 3", "anomaly", at("bottle", "bad_passed")),
    Target("Bottle: latency over the bare backbone's", "< 1.3", "anomaly", at("bottle", "latency_ratio")),
    Target("Bottle from 8 pictures: AUROC", "≥ 0.99", "anomaly", at("bottle-8", "metrics", "auroc")),
    Target("Toothbrush: AUPRO", "≥ 0.93", "anomaly", at("toothbrush", "metrics", "aupro")),
    Target("Magnetic tiles from good ones alone: AUROC", "≥ 0.90", "anomaly", at("tiles", "metrics", "auroc")),
    *(
        Target(f"{job}: {metric}", f"≥ {least}", benchmark, at(job, "metrics", metric))
        for benchmark, job, metric, least in (
            ("tasks", "bccd", "map50", 0.92),
            ("tasks", "bccd", "map", 0.62),
            ("tasks", "cable-damage", "map50", 0.88),
            ("tasks", "deeppcb", "map50", 0.93),
            ("tasks", "aquarium", "map50", 0.45),
            ("tasks", "scenes", "hmean", 0.9),
            ("objects", "pennfudan", "mask_map50", 0.92),
            ("objects", "pennfudan", "mask_map", 0.6),
            ("objects", "aerial", "map50", 0.8),
            ("objects", "glue-tubes", "oks_map50", 0.9),
            ("text-accuracy", "words test", "word_accuracy", 0.8),
            ("text-accuracy", "scene-text test", "hmean", 0.65),
            ("text-accuracy", "serial-codes test", "word_accuracy", 0.97),
            ("text-accuracy", "plates test", "word_accuracy", 0.92),
        )
    ),
    Target("`magnetic-tile`: mean defect IoU of three splits", "≥ 0.65", "tasks", lambda each: fmean(tile_ious(each))),
    Target("`magnetic-tile`: the lowest of them", "≥ 0.55", "tasks", lambda each: min(tile_ious(each))),
    *(
        Target(f"Shrinking {job}: {what}", bound, "shrink", at(f"shrink-{job}", key))
        for job, times in {"flowers": 8, "bccd": 5, "magnetic-tile": 5, "bottle": 5}.items()
        for what, bound, key in (
            ("times as fast", f"≥ {times}", "speedup"),
            ("points lost", "≤ 3", "points_lost"),
            ("MB", "≤ 20", "mb"),
        )
    ),
    Target("The shrunk detector's latency, over YOLO11n's", "< 1", "shrink", beside_yolo),
    Target("Loader alone, times the yardstick's", "≥ 10", "loader", at("loader", "ratio")),
    Target("Chain on one thread, times the faster peer", "≥ 1.5", "chain", at("chain", "ratio")),
    Target("Slider to twelve previews, slowest chain: ms", "≤ 100", "preview", at("preview", "slowest_median_ms")),
    Target("`prefetch`, both wait: times the consumer alone", "≤ 1.1", "stream", at("wait", "prefetch_ratio")),
    Target("`prefetch`, both compute", "≤ 1.1", "stream", at("compute", "prefetch_ratio")),
    Target("Import, slowest format: images/s", "≥ 2,000", "import", at("import", "slowest_images_per_s")),
    Target("Import of ten times the data: times the time", "≤ 12", "import", at("import", "greatest_time_ratio")),
    Target("Duplicate search in ten times the data", "≤ 12", "duplicates", at("duplicates", "time_ratio")),
    Target("A million samples: seconds to open", "≤ 2", "browser", at("browser", "open_s")),
    Target("A million samples: MB", "< 500", "browser", at("browser", "memory_mb")),
    Target("A million samples: longest freeze in ms", "< 100", "browser", at("browser", "freeze_ms")),
    Target("Window: seconds until visible", "≤ 1.5", "window", at("window", "visible_s")),
    Target("Window: MB", "< 300", "window", at("window", "memory_mb")),
    Target("Window: longest freeze in ms", "< 100", "window", at("window", "freeze_ms")),
    Target("Penn-Fudan: mask IoU of an outline from a box", "≥ 0.85", "outline", at("outline_accuracy", "box")),
    Target("Penn-Fudan: from three clicks", "≥ 0.80", "outline", at("outline_accuracy", "three_clicks")),
    Target("From a click to its outline: ms", "≤ 150", "outline", at("outline_window", "click_ms")),
    Target("Outlining: longest freeze in ms", "< 100", "outline", at("outline_window", "freeze_ms")),
    Target("ResNet-18, best fp32 bundle: times eager PyTorch", "≥ 2", "export-resnet", best_bundle("fp32")),
    Target("ResNet-18, best INT8 bundle", "≥ 5", "export-resnet", best_bundle("int8")),
    Target("One click to a verified bundle, over the training's time", "≤ 1", "export-click", click),
    Target("Proposals from 20 pictures, bccd: F1", "≥ 0.8", "labelling", at("boxes bccd", "f1")),
    Target("Proposals from 20 pictures, raccoon: F1", "≥ 0.8", "labelling", at("boxes raccoon", "f1")),
    Target("Proposals from 5 flowers a class: accuracy", "≥ 0.85", "labelling", at("classes flowers", "accuracy")),
    Target("Labelling bccd: share of the actions", "≤ 0.25", "labelling", at("loop bccd", "share")),
    Target("Labelling flowers: share of the actions", "≤ 0.25", "labelling", at("loop flowers", "share")),
    Target("Label next: accuracy above random labels", "≥ 0.001", "labelling", at("next flowers", "gain")),
    Target("Swapped labels in the first tenth", "≥ 0.9", "labelling", at("swapped flowers", "found")),
    Target("What the server adds to a request: ms", "< 2", "serve-overhead", at("serve_overhead", "added_ms")),
    Target("One service against two: times the throughput", "≥ 1.3", "serve-chain", at("serve_chain", "ratio")),
    Target("The PP-OCR pair, times RapidOCR", "≥ 1.2", "serve-ppocr", at("serve_ppocr", "ratio")),
    Target(
        "The PP-OCR pair: share of images with RapidOCR's texts",
        "≥ 1",
        "serve-ppocr",
        ratio("serve_ppocr", "images_with_the_same_texts", "images"),
    ),
    Target("Unfamiliar: share of other flowers", "≤ 0.02", "unfamiliar", at("flowers", "flagged", "own")),
    *(
        Target(f"Unfamiliar to a flowers model: {name}", "≥ 0.95", "unfamiliar", at("flowers", "flagged", name))
        for name in ("bccd", "raccoon", "blank")
    ),
    Target("Unfamiliar: latency, over that without it", "< 1.05", "unfamiliar", at("flowers", "latency_ratio")),
    Target("Soak: requests", "≥ 100,000", "serve-soak", lambda each: sum(each["serve_soak"]["statuses"].values())),
    Target("Soak: wrong or swapped answers", "≤ 0", "serve-soak", at("serve_soak", "wrong")),
    Target("Soak: memory, last over first", FLAT, "serve-soak", growth("serve_soak", "memory_mb_at_each_tenth")),
    Target("What `watch` adds, from trigger to result: ms", "< 5", "watch", at("line_overhead", "added_ms")),
    Target("`watch` on a video: share of the bare model's frame rate", "≥ 0.9", "watch", at("line_video", "share")),
    Target("`watch` with kills: images without exactly one row", "≤ 0", "watch", at("line_soak", "not_once")),
    Target("`watch`: memory, last over first", FLAT, "watch", growth("line_soak", "memory_mb")),
    Target("Modbus: stale results", "≤ 0", "watch", at("line_modbus", "stale")),
    Target("Modbus: wrong results", "≤ 0", "watch", at("line_modbus", "wrong")),
]


def table(results):
    rows = [("What", "Target", "Figure", "Result", "Benchmark"), ("---",) * 5]
    rows += [(target.what, target.bound, *target.judge(results), target.benchmark) for target in TARGETS]
    widths = [max(map(len, column)) for column in zip(*rows, strict=True)]
    return "\n".join(f"| {' | '.join(map(str.ljust, row, widths))} |" for row in rows)
