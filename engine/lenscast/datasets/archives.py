"""Unpacks a zip into the project, so that every sample is a file."""

import errno
import lzma
import os
import shutil
import zipfile
import zlib
from pathlib import Path, PurePosixPath, PureWindowsPath

from lenscast.datasets import limits
from lenscast.datasets.formats.names import is_clutter
from lenscast.datasets.records import Skipped
from lenscast.errors import LenscastError
from lenscast.progress import Progress

_ENCRYPTED = 0x1  # flag bit of a member
_FAULTS: dict[int | None, str] = {  # of one member, by errno; any other, such as a full disk, ends the import
    None: "it is damaged inside the zip",
    errno.ENAMETOOLONG: "its name is too long",
    errno.EINVAL: "this system does not allow its name",
    **dict.fromkeys((errno.EEXIST, errno.ENOTDIR, errno.EISDIR), "the zip has another file or folder of the same name"),
}


def unpack(archive: Path, folder: Path, progress: Progress) -> list[Skipped]:
    """Fill `folder`, and return the members that are damaged. A zip that is unsafe is refused before any is written."""
    try:
        opened = zipfile.ZipFile(archive, metadata_encoding="utf-8")  # macOS writes UTF-8 and does not say so
    except UnicodeDecodeError:
        raise LenscastError(f"{archive} has file names that are not UTF-8. Unpack it and import the folder.") from None
    except (zipfile.BadZipFile, NotImplementedError):
        raise LenscastError(f"{archive} is not a zip, or is cut short. Copy or download it again.") from None
    skipped = []
    with opened:
        members = _members(archive, opened)
        folder.mkdir(parents=True, exist_ok=True)
        _check_size(archive, sum(member.file_size for member in members.values()), folder)
        for done, (name, member) in enumerate(members.items()):
            progress(f"Unpacking {archive.name}", done, len(members))
            path = folder / name
            try:
                path.parent.mkdir(parents=True, exist_ok=True)
                with opened.open(member) as packed, path.open("xb") as file:
                    shutil.copyfileobj(packed, file)  # zipfile stops at the size that the member declared
            except NotImplementedError:
                raise LenscastError(f"{archive} uses a rare compression. Unpack it and import the folder.") from None
            except (OSError, zipfile.BadZipFile, zlib.error, lzma.LZMAError, EOFError, UnicodeDecodeError) as error:
                if (code := getattr(error, "errno", None)) not in _FAULTS:
                    raise
                if code is None:
                    path.unlink(missing_ok=True)
                skipped.append(Skipped(str(archive / name), _FAULTS[code]))
            else:
                os.utime(path, (member.CRC // 4,) * 2)  # the same bytes get the same stamp, so are not checked twice
    return skipped


def _members(archive: Path, opened: zipfile.ZipFile) -> dict[PurePosixPath, zipfile.ZipInfo]:
    if len(opened.infolist()) > limits.FILES:
        raise LenscastError(f"{archive} holds more than {limits.FILES:,} files. Import a part of it.")
    members = {}
    for member in opened.infolist():
        name = PurePosixPath(member.filename.replace("\\", "/"))
        if name.is_absolute() or ".." in name.parts or any(PureWindowsPath(part).drive for part in name.parts):
            raise LenscastError(
                f"{archive} is not safe to unpack: '{member.filename}' would be written outside its folder. "
                "Nothing was unpacked. Ask for a new zip."
            )
        if len(name.parts) > limits.NESTING:
            raise LenscastError(f"{archive} has folders nested more than {limits.NESTING} deep.")
        if member.flag_bits & _ENCRYPTED:
            raise LenscastError(f"{archive} needs a password. Unpack it and import the folder.")
        if name.parts and not member.filename.endswith(("/", "\\")) and not any(map(is_clutter, name.parts)):
            members[name] = member
    return members


def _check_size(archive: Path, size: int, folder: Path) -> None:
    if size > max(limits.RATIO_FROM, limits.PACKING_RATIO * archive.stat().st_size):
        raise LenscastError(
            f"{archive} would grow more than {limits.PACKING_RATIO:,} times, to {size / 2**30:,.1f} GB, which no data "
            "set does. Nothing was unpacked. If you trust it, unpack it yourself and import the folder."
        )
    grows = f"{archive} unpacks to {size / 2**30:,.1f} GB"
    if size > limits.UNPACKED_BYTES:
        raise LenscastError(f"{grows}; the limit is {limits.UNPACKED_BYTES // 2**30} GB. Import a part of it.")
    if size > (free := shutil.disk_usage(folder).free):
        raise LenscastError(f"{grows}, and the project's disk has {free / 2**30:,.1f} GB free. Free some space.")
