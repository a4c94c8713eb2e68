"""Opens a source by its name, from where earlier records of it end."""

from os import PathLike, fspath
from pathlib import Path

from lenscast.core.errors import LenscastError
from lenscast.core.filenames import user_path
from lenscast.core.images import is_image
from lenscast.runtime.frame_sources import Camera, FrameSource, VideoFile, file_stamp, is_camera, without_credentials
from lenscast.serve.line.folder import WatchedFolder
from lenscast.serve.line.kept_images import SHARES
from lenscast.serve.line.records import Records


def open_source(source: str | PathLike[str], records: Records | None = None, out: Path | None = None) -> FrameSource:
    """`out` is the folder that images from the source are saved in."""
    if not fspath(source):
        raise LenscastError("Name a source: a folder, a video file, a camera's number or an rtsp:// address.")
    if is_camera(source):
        return Camera(fspath(source))
    path, judged = user_path(source), records.judged() if records else iter(())
    if path.is_dir():
        if out and path in (out, *(out / kind for kind in SHARES)):
            raise LenscastError(f"The kept images would be judged again in {path}. Give --out another folder.")
        files = ((file, stamp, checksum) for file, _, stamp, checksum in judged)
        return WatchedFolder(path, files, out)
    if is_image(path) or not path.is_file():
        raise LenscastError(
            f"'{without_credentials(fspath(source))}' is not a folder, a video file, a camera's number or an "
            "rtsp:// address."
        )
    this = str(path), file_stamp(path)
    return VideoFile(path, max((frame or 0 for file, frame, stamp, _ in judged if (file, stamp) == this), default=-1))
