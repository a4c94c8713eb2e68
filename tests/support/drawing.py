"""Small data sets that tests draw for themselves, and a network that learns them in a second."""

import json

import numpy as np
from PIL import Image, ImageDraw, ImageFont

QUICK = {"backbones.name": "test_resnet", "backbones.pretrained": False, "core.image_size": 32, "core.epoch_num": 2}
"""Settings for a real run that needs no download."""


def draw_shape(kind, rng, size=(48, 48)):
    picture = Image.fromarray(rng.integers(0, 60, (size[1], size[0], 3), np.uint8))
    x, y = (rng.uniform(0.4, 0.6) * side for side in size)
    r, colour = rng.uniform(0.22, 0.35) * min(size), tuple(rng.integers(150, 256, 3).tolist())
    pen = ImageDraw.Draw(picture)
    if kind == "disc":
        pen.ellipse((x - r, y - r, x + r, y + r), colour)
    elif kind == "bar":
        pen.rectangle((x - r / 4, y - r, x + r / 4, y + r), colour)
    else:
        pen.rectangle((x - r, y - r / 4, x + r, y + r / 4), colour)
    return picture


def draw_shapes(folder, counts=20, seed=0, size=(48, 48)):
    """Class folders; `counts` is one number for the three classes, or a number for each that is wanted."""
    rng = np.random.default_rng(seed)
    for kind, count in (dict.fromkeys(("bar", "dash", "disc"), counts) if isinstance(counts, int) else counts).items():
        (folder / kind).mkdir(parents=True, exist_ok=True)
        for number in range(count):
            draw_shape(kind, rng, size).save(folder / kind / f"{seed}-{number:03}.png")
    return folder


COLOURS = {"disc": (235, 70, 60), "square": (70, 130, 245)}
WORDS = ("lens", "cast", "model", "train", "pixel", "image", "label", "tile")


def draw_boxes(folder, count=24, seed=0, size=(96, 64), landmarks=False, backgrounds=0):
    """COCO: up to three red discs and blue squares a picture. The last `backgrounds` of the pictures are empty."""
    rng, entries, objects = np.random.default_rng(seed), [], []
    (folder / "images").mkdir(parents=True, exist_ok=True)
    for number in range(count):
        picture, name = _ground(rng, size), f"{seed}-{number:03}.png"
        for kind, (x, y, side) in _things(rng, size) if number < count - backgrounds else ():
            _draw_thing(picture, kind, x, y, side, COLOURS[kind])
            item = {"image_id": number, "category_id": 1 + list(COLOURS).index(kind), "bbox": [x, y, side, side]}
            if landmarks:
                eyes = [(x + share * side, y + 0.4 * side) for share in (0.3, 0.7)]
                for eye in eyes:
                    ImageDraw.Draw(picture).circle(eye, 1, "white")
                item["keypoints"] = [value for eye in eyes for value in (*eye, 2)]
            objects.append({"id": len(objects) + 1, "iscrowd": 0, "area": side * side, **item})
        picture.save(folder / "images" / name)
        entries.append({"id": number, "file_name": name, "width": size[0], "height": size[1]})
    points = {"keypoints": ["left_eye", "right_eye"]} if landmarks else {}
    categories = [{"id": number, "name": kind, **points} for number, kind in enumerate(COLOURS, 1)]
    content = {"images": entries, "annotations": objects, "categories": categories}
    (folder / "annotations.json").write_text(json.dumps(content))
    return folder


def draw_masks(folder, count=24, seed=0, size=(96, 64), backgrounds=0):
    """The same pictures with masks of indices: background, disc and square."""
    rng = np.random.default_rng(seed)
    for part in ("images", "masks"):
        (folder / part).mkdir(parents=True, exist_ok=True)
    for number in range(count):
        picture, mask = _ground(rng, size), Image.new("L", size)
        for kind, place in _things(rng, size) if number < count - backgrounds else ():
            _draw_thing(picture, kind, *place, COLOURS[kind])
            _draw_thing(mask, kind, *place, 1 + list(COLOURS).index(kind))
        picture.save(folder / "images" / f"{seed}-{number:03}.png")
        mask.save(folder / "masks" / f"{seed}-{number:03}.png")
    (folder / "classes.txt").write_text("\n".join(["background", *COLOURS]))
    return folder


def draw_scenes(folder, count=24, seed=0, size=(128, 96)):
    """ICDAR: a word in the upper half of each picture, and often one in the lower."""
    rng, font = np.random.default_rng(seed), ImageFont.load_default(size[1] // 4)
    folder.mkdir(parents=True, exist_ok=True)
    for number in range(count):
        picture, lines = _ground(rng, size), []
        pen = ImageDraw.Draw(picture)
        for half in range(rng.integers(1, 3)):
            word = str(rng.choice(WORDS))
            at = (
                int(rng.integers(3, size[0] - font.getlength(word) - 3)),
                size[1] * (half / 2 + rng.uniform(0.02, 0.15)),
            )
            pen.text(at, word, "white", font)
            left, top, right, bottom = map(round, pen.textbbox(at, word, font))
            lines.append(f"{left},{top},{right},{top},{right},{bottom},{left},{bottom},{word}")
        picture.save(folder / f"{seed}-{number:03}.png")
        (folder / f"gt_{seed}-{number:03}.txt").write_text("\n".join(lines))
    return folder


def draw_lines(folder, count=24, seed=0, alphabet="0123456789", lengths=(3, 5)):
    """ICDAR's list of crops: random strings, 32 pixels high and as wide as they need."""
    rng, font, lines = np.random.default_rng(seed), ImageFont.load_default(24), []
    folder.mkdir(parents=True, exist_ok=True)
    for number in range(count):
        text = "".join(rng.choice(list(alphabet), rng.integers(lengths[0], lengths[1] + 1)))
        picture = _ground(rng, (round(font.getlength(text)) + 8, 32))
        ImageDraw.Draw(picture).text((4, 16), text, "white", font, "lm")
        picture.save(folder / f"{seed}-{number:03}.png")
        lines.append(f'{seed}-{number:03}.png, "{text}"')
    (folder / "gt.txt").write_text("\n".join(lines))
    return folder


def _ground(rng, size):
    """Dark, with blotches of its own, so that no two pictures pass for copies."""
    return Image.fromarray(rng.integers(0, 90, (6, 8, 3), np.uint8)).resize(size, Image.Resampling.BILINEAR)


def _things(rng, size):
    """Each in a third of the width of its own, so that none touch."""
    third = size[0] // 3
    for column in rng.permutation(3)[: rng.integers(1, 4)].tolist():
        side = round(rng.uniform(0.5, 0.85) * min(third, size[1]))
        x, y = column * third + int(rng.integers(1, third - side)), int(rng.integers(1, size[1] - side))
        yield str(rng.choice(list(COLOURS))), (x, y, side)


def _draw_thing(picture, kind, x, y, side, colour):
    pen = ImageDraw.Draw(picture)
    (pen.ellipse if kind == "disc" else pen.rectangle)((x, y, x + side - 1, y + side - 1), colour)
