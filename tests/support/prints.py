"""Lines of digits as machines mark them. They are drawn without fonts, and without Lenscast's own renderer."""

import cv2
import numpy as np

SEGMENTS = "abcdef", "bc", "abdeg", "abcdg", "bcfg", "acdfg", "acdefg", "abc", "abcdefg", "abcdfg"
ENDS = {"a": (0, 0, 1, 0), "b": (1, 0, 1, 1), "c": (1, 1, 1, 2), "d": (0, 2, 1, 2), "e": (0, 1, 0, 2)}
ENDS |= {"f": (0, 0, 0, 1), "g": (0, 1, 1, 1)}
DOTS = (  # seven rows of five dots, each row in base 32
    "ehjlphe", "4c4444e", "eh1248v", "v2421he", "26aiv22", "vgu11he", "68guhhe", "v124888", "ehhehhe", "ehhf12c",
)  # fmt: skip
CELL, HEIGHT = 48, 96


def seven_segment(text, rng):
    """A display whose unlit segments show faintly."""
    ink, unlit, thickness = _blank(text), rng.uniform(0, 0.3), int(rng.integers(3, 8))
    for place, digit in enumerate(text):
        for name, ends in ENDS.items():
            start, end = np.reshape(ends, (2, 2)) * (28, 32) + (CELL * place + 22, 16)
            points = (tuple(map(round, a + (b - a) * 0.22)) for a, b in ((start, end), (end, start)))
            cv2.line(ink, *points, 1 if name in SEGMENTS[int(digit)] else unlit, thickness)
    return ink


def dot_matrix(text, rng):
    """An inkjet's small dots, some of them astray or missing."""
    ink, radius = _blank(text), int(rng.integers(3, 5))
    for place, digit in enumerate(text):
        for row, bits in enumerate(DOTS[int(digit)]):
            for column in range(5):
                if int(bits, 32) >> (4 - column) & 1 and rng.random() > 0.06:
                    centre = rng.normal((CELL * place + 18 + 7.5 * column, 16 + 10.5 * row), 0.9)
                    cv2.circle(ink, tuple(map(round, centre)), radius, 1, -1)
    return ink


def stamped(text, rng):
    """Grooves in brushed metal, which show only by the light from one side."""
    depth = _blank(text)
    for place, digit in enumerate(text):
        at, mask = (CELL * place + 10, int(rng.integers(70, 80))), np.zeros(depth.shape, np.uint8)
        depth += cv2.putText(mask, digit, at, cv2.FONT_HERSHEY_SIMPLEX, 2.4, 255, 3) * rng.uniform(0.5, 1) / 255
    down, across = np.gradient(cv2.GaussianBlur(depth, (0, 0), 1.5))
    light = rng.uniform(0, 2 * np.pi)
    scratches = cv2.resize(rng.normal(0, 0.22, (HEIGHT // 2, 4)), depth.shape[::-1])
    return 3 * (np.cos(light) * across + np.sin(light) * down) + scratches


STYLES = {"seven-segment": seven_segment, "dot-matrix": dot_matrix, "stamped": stamped}


def draw_prints(folder, count, seed=0, styles=tuple(STYLES), symbols="0123456789"):
    """A list of crops, with the styles in turn. The labels call the ten digits by these `symbols`."""
    rng, lines = np.random.default_rng(seed), []
    folder.mkdir(parents=True, exist_ok=True)
    for number in range(count):
        digits = "".join(map(str, rng.integers(0, 10, 5)))
        ink = STYLES[styles[number % len(styles)]](digits, rng)
        slant = np.array([(1, lean := rng.uniform(-0.05, 0.15), -lean * HEIGHT / 2), (0, 1, 0)])
        ink = cv2.GaussianBlur(cv2.warpAffine(ink, slant, ink.shape[::-1]), (0, 0), rng.uniform(0.6, 1.6))
        ground = cv2.resize(rng.normal(rng.uniform(100, 160, 3), 10, (3, 6, 3)), ink.shape[::-1])
        pixels = ground + rng.choice((-1, 1)) * rng.uniform(50, 100) * ink[..., None] + rng.normal(0, 8, ground.shape)
        cv2.imwrite(str(folder / f"{seed}-{number:04}.png"), pixels.clip(0, 255).astype(np.uint8))
        lines.append(f"{seed}-{number:04}.png\t{''.join(symbols[int(digit)] for digit in digits)}")
    (folder / "labels.txt").write_text("\n".join(lines), encoding="utf-8")
    return folder


def _blank(text):
    return np.zeros((HEIGHT, CELL * len(text) + 24), np.float32)
