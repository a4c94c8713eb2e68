"""Label files as CVAT and Label Studio write them, for images of 40 by 30 pixels."""

import itertools
import json

import numpy as np


def cvat(body, labels="", meta=""):
    head = f"<version>1.1</version><meta><task>{meta}<labels>{labels}</labels></task></meta>"
    return f'<?xml version="1.0" encoding="utf-8"?>\n<annotations>\n{head}\n{body}\n</annotations>'


def cvat_image(name, *elements, more=""):
    return f'<image id="0" name="{name}" width="40" height="30" {more}>{"".join(elements)}</image>\n'


def cvat_box(label, left, top, right, bottom, more=""):
    return f'<box label="{label}" occluded="0" xtl="{left}" ytl="{top}" xbr="{right}" ybr="{bottom}" {more}></box>'


def studio_result(kind, id, parent=None, **value):
    result = {"id": id, "type": kind, "from_name": kind, "to_name": "image", "value": value}
    result |= {"original_width": 40, "original_height": 30} if value.keys() & {"x", "points", "rle"} else {}
    return result | ({"parentID": parent} if parent else {})


def studio_box(label, id="r", **more):
    value = {"x": 25, "y": 10, "width": 50, "height": 20, "rotation": 0, "rectanglelabels": [label]} | more
    return studio_result("rectanglelabels", id, **value)


def studio_task(url, *results, **more):
    annotation = {"result": list(results), "was_cancelled": False, "created_at": "2025-01-02T00:00:00Z"}
    return {"id": 1, "annotations": [annotation], "data": {"image": url}} | more


def studio(*tasks):
    return json.dumps(tasks)


def brush(inside):
    """Runs of one value, and plain values where a run would be no longer than a pixel."""
    values = np.repeat(inside.ravel() * 255, 4).tolist()
    bits = f"{len(values):032b}{7:05b}" + "".join(f"{size - 1:04b}" for size in (3, 4, 8, 16))
    for value, run in itertools.groupby(values):
        count = len(list(run))
        bits += f"111{count - 1:016b}{value:08b}" if count > 4 else f"000{count - 1:03b}" + f"{value:08b}" * count
    bits += "0" * (-len(bits) % 8)
    return [int(bits[start : start + 8], 2) for start in range(0, len(bits), 8)]
