"""Long parts at any angle, which touch and cross, with their outlines or their ends."""

import json

import cv2
import numpy as np
from PIL import Image

from lenscast.labels.rotated import RotatedBox
from support.drawing import COLOURS

SIZE = 96, 96


def draw_bars(folder, count=24, seed=0, points=False):
    """COCO: two or three bars a picture. With `points`, a bar has a white head, and a tail that may be covered."""
    rng, images, objects = np.random.default_rng(seed), [], []
    (folder / "images").mkdir(parents=True)
    for number in range(count):
        picture, name = rng.integers(0, 50, (*SIZE[::-1], 3), np.uint8), f"{seed}-{number:03}.png"
        for place in rng.permutation([(30, 30), (66, 30), (30, 66), (66, 66)])[: rng.integers(2, 4)]:
            box = RotatedBox(
                *place + rng.uniform(-5, 5, 2), rng.uniform(32, 44), rng.uniform(12, 16), rng.uniform(0, 360)
            )
            corners, kind = box.corners(), int(rng.integers(2))
            colour = rng.uniform(0.6, 1) * np.array(list(COLOURS.values())[kind])
            cv2.fillPoly(picture, [np.rint(16 * (corners - 0.5)).astype(np.int32)], colour.tolist(), shift=4)
            item = {"id": len(objects) + 1, "image_id": number, "category_id": kind + 1, "iscrowd": 0}
            item["bbox"] = [*corners.min(0), *np.ptp(corners, axis=0)]
            if points:
                along, covered = 0.35 * (corners[1] - corners[0]), bool(rng.random() < 0.3)
                head, tail = box[:2] + along, box[:2] - along
                cv2.circle(picture, head.astype(int), 3, (255, 255, 255), -1)
                cv2.circle(picture, tail.astype(int), 3 + 3 * covered, (0, 220, 0) if covered else (0, 0, 0), -1)
                item["keypoints"] = [*head, 2, *tail, 2 - covered]
            else:
                item["segmentation"] = [corners.ravel().tolist()]
            objects.append(item)
        Image.fromarray(picture).save(folder / "images" / name)
        images.append({"id": number, "file_name": name, "width": SIZE[0], "height": SIZE[1]})
    described = {"keypoints": ["head", "tail"], "skeleton": [[1, 2]]} if points else {}
    categories = [{"id": number, "name": name, **described} for number, name in enumerate(("red", "blue"), 1)]
    (folder / "annotations.json").write_text(
        json.dumps({"images": images, "annotations": objects, "categories": categories})
    )
    return folder
