"""Writes small videos."""

import struct

import cv2
import numpy as np

_MATRICES = {90: (0, 1, -1, 0), 180: (-1, 0, 0, -1), 270: (0, -1, 1, 0)}


def write_video(path, frames, fps=10):
    """`frames` are RGB. An AVI file gets Motion JPEG, and any other MPEG-4."""
    path.parent.mkdir(parents=True, exist_ok=True)
    codec, writer = "MJPG" if path.suffix.lower() == ".avi" else "mp4v", None
    for frame in frames:
        writer = writer or cv2.VideoWriter(
            str(path), cv2.CAP_FFMPEG, cv2.VideoWriter.fourcc(*codec), fps, frame.shape[1::-1]
        )
        writer.write(cv2.cvtColor(frame, cv2.COLOR_RGB2BGR))
    writer.release()
    return path


def rotate_as_a_phone_does(path, degrees):
    """Set the display matrix of an MP4 file's track, so that players turn it clockwise."""
    data = bytearray(path.read_bytes())
    a, b, c, d = (value << 16 for value in _MATRICES[degrees])
    struct.pack_into(">9i", data, data.rindex(b"tkhd") + 44, a, b, 0, c, d, 0, 0, 0, 1 << 30)
    path.write_bytes(data)


def scene(seed, size=(160, 120)):
    """A smooth, colourful background."""
    coarse = np.random.default_rng(seed).integers(40, 200, (6, 8, 3), np.uint8)
    return cv2.resize(coarse, size, interpolation=cv2.INTER_CUBIC)


def moving_part(seed, count, size=(160, 120), side=16):
    """A white square that crosses a still scene from left to right."""
    background = scene(seed, size)
    for left in np.linspace(0, size[0] - side, count).astype(int):
        frame = background.copy()
        frame[size[1] // 2 : size[1] // 2 + side, left : left + side] = 255
        yield frame
