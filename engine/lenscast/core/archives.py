"""Unpacks a zip, a tar or a 7z archive into the project, so that every sample is a file."""

import errno
import lzma
import os
import posixpath
import shutil
import stat
import tarfile
import tempfile
import zipfile
import zlib
from collections.abc import Callable, Iterable
from contextlib import AbstractContextManager, nullcontext, suppress
from dataclasses import dataclass, field
from functools import partial
from pathlib import Path, PurePath, PurePosixPath, PureWindowsPath
from types import SimpleNamespace
from typing import IO, Any

from lenscast.core import limits, storage
from lenscast.core.errors import LenscastError, Skipped
from lenscast.core.filenames import is_system_file
from lenscast.core.progress import Progress, silent

SUFFIXES = (".zip", ".7z", ".tar", ".tar.gz", ".tgz", ".tar.bz2", ".tbz2", ".tbz", ".tar.xz", ".txz")

_ENCRYPTED = 0x1  # flag bit of a zip's member
_BLOCK = 2**20  # bytes that are copied at once; no tar header or link is longer
_READ_ERRORS = (OSError, EOFError, UnicodeDecodeError, zipfile.BadZipFile, zlib.error, lzma.LZMAError)
_MEMBER_ERRORS: dict[int | None, str] = {  # of one member, by errno; any other, such as a full disk, ends the import
    None: "it is damaged inside the archive",
    errno.ENAMETOOLONG: "its name is too long",
    errno.EINVAL: "this system does not allow its name",
    **dict.fromkeys(
        (errno.EEXIST, errno.ENOTDIR, errno.EISDIR), "the archive has another file or folder of the same name"
    ),
}
_DAMAGED = "is damaged, cut short, or not the archive that its name says. Copy or download it again"
_NEEDS_PASSWORD = "needs a password. Unpack it and import the folder"
_UNSUPPORTED_COMPRESSION = "uses a rare compression. Unpack it and import the folder"


class _ArchiveError(LenscastError):
    """One archive cannot be unpacked; `reason` follows its name."""

    def __init__(self, archive: PurePath, reason: str) -> None:
        super().__init__(f"{archive} {reason}.")
        self.archive, self.reason = archive, reason

    def __reduce__(self) -> tuple[type, tuple[PurePath, str]]:
        return type(self), (self.archive, self.reason)


def is_archive(path: PurePath) -> bool:
    return path.name.lower().endswith(SUFFIXES)


def stem(path: PurePath) -> str:
    """Return `val` for both `val.zip` and `val.tar.gz`."""
    return PurePath(path.stem).stem if path.stem.lower().endswith(".tar") else path.stem


def unwrapped(folder: Path, archive: PurePath) -> Path:
    """Return the folder inside, if an archive holds only one folder of its own name."""
    inside = list(folder.iterdir())
    wrapped = len(inside) == 1 and inside[0].is_dir() and inside[0].name.casefold() == stem(archive).casefold()
    return inside[0] if wrapped else folder


def unpack(archive: Path, folder: Path, progress: Progress, depth: int = 0) -> list[Skipped]:
    """Fill `folder`, which the caller discards after an error, and return the members that were left out.

    Archives inside it, down to `depth`, become folders of their names.
    """
    folder.mkdir(parents=True, exist_ok=True)
    quota = _Quota(archive, archive.stat().st_size, shutil.disk_usage(folder).free)
    return _Extraction(archive, folder, quota, progress).run(archive, depth)


class Unpacked:
    """Archives that are unpacked to temporary folders until this is closed. A file in one is called ARCHIVE/PATH."""

    def __init__(self, progress: Progress = silent) -> None:
        self.skipped: list[Skipped] = []
        self._progress = progress
        self._scratches: dict[Path, storage.Scratch] = {}

    def folder(self, archive: Path) -> Path:
        if archive not in self._scratches:
            self._scratches[archive] = scratch = storage.Scratch()
            self.skipped += unpack(archive, scratch.path, self._progress, limits.INNER_ARCHIVES)
        return self._scratches[archive].path

    def place(self, file: str) -> str:
        """Return a readable path for a file, unpacking its archive if it is inside one."""
        archive = next((parent for parent in Path(file).parents if is_archive(parent) and parent.is_file()), None)
        return str(self.folder(archive) / Path(file).relative_to(archive)) if archive else file

    def close(self) -> None:
        for scratch in self._scratches.values():
            scratch.close()


@dataclass(slots=True)
class _Quota:
    """Enforces the limits on what one source unpacks, including its nested archives."""

    archive: Path
    packed: int
    free: int
    files: int = 0
    size: int = 0

    def take(self, files: int, size: int) -> None:
        self.files += files
        self.size += size
        if self.files > limits.FILES:
            raise LenscastError(f"{self.archive} holds more than {limits.FILES:,} files. Import a part of it.")
        if self.size + 512 * self.files > max(limits.RATIO_FROM, limits.PACKING_RATIO * self.packed):
            raise LenscastError(
                f"{self.archive} would grow more than {limits.PACKING_RATIO:,} times, which no data set does. "
                "Nothing was unpacked. If you trust it, unpack it yourself and import the folder."
            )
        if self.size > min(limits.UNPACKED_BYTES, self.free):
            grows = f"{self.archive} unpacks to at least {self.size / 2**30:,.1f} GB"
            if self.size > limits.UNPACKED_BYTES:
                raise LenscastError(f"{grows}; the limit is {limits.UNPACKED_BYTES // 2**30} GB. Import a part of it.")
            raise LenscastError(
                f"{grows}, and the project's disk has {self.free / 2**30:,.1f} GB free. Free some space."
            )


@dataclass(slots=True)
class _Extraction:
    """Writes one archive's members as plain files. No link is ever made, so none can lead out of the folder."""

    archive: PurePath  # as messages name it
    folder: Path
    quota: _Quota
    progress: Progress
    total: int = 0  # members, where the archive lists them at its start
    written: set[PurePosixPath] = field(default_factory=set)
    links: dict[PurePosixPath, PurePosixPath] = field(default_factory=dict)
    skipped: list[Skipped] = field(default_factory=list)

    def run(self, file: Path, depth: int) -> list[Skipped]:
        {".zip": _extract_zip, ".7z": _extract_7z}.get(file.suffix.lower(), _extract_tar)(file, self)
        self._copy_links()
        for name in sorted(filter(is_archive, self.written)) if depth else ():
            if reason := self._unpack_inner(name, depth - 1):
                self.skip(name, reason)
            (self.folder / name).unlink()
        return self.skipped

    def skip(self, name: PurePosixPath, reason: str) -> None:
        self.skipped.append(Skipped(str(self.archive / name).encode(errors="replace").decode(), reason))

    def checked(self, given: str) -> PurePosixPath | None:
        """Return a member's safe path in the folder, or None for a system file."""
        name = PurePosixPath(given.replace("\\", "/"))
        if name.is_absolute() or ".." in name.parts or any(PureWindowsPath(part).drive for part in name.parts):
            reason = f"is not safe to unpack: {given!r} would be written outside its folder"
            raise _ArchiveError(self.archive, f"{reason}. Nothing was unpacked. Ask for a new archive")
        if len(name.parts) > limits.NESTING:
            raise _ArchiveError(self.archive, f"has folders nested more than {limits.NESTING} deep")
        return name if name.parts and not any(map(is_system_file, name.parts)) else None

    def write(self, name: PurePosixPath, opener: Callable[[], AbstractContextManager[Any]], link: bool = False) -> None:
        """With `link`, the content is the path that a symbolic link leads to."""
        self.progress(f"Unpacking {self.archive.name}", len(self.written), self.total)
        path, checksum = self.folder / name, 0
        if name in self.written:  # a later version, added to the archive
            self.written.remove(name)
            path.unlink()
        try:
            with opener() as packed:
                if link:
                    self.links[name] = name.parent / os.fsdecode(packed.read(_BLOCK))
                    return
                path.parent.mkdir(parents=True, exist_ok=True)
                with path.open("xb") as file:
                    while block := packed.read(_BLOCK):  # each library stops at the size that the member declared
                        file.write(block)
                        checksum = zlib.crc32(block, checksum)
        except _READ_ERRORS as error:
            if (code := getattr(error, "errno", None)) not in _MEMBER_ERRORS:
                raise
            if code is None:
                with suppress(OSError):
                    path.unlink()
            self.skip(name, _MEMBER_ERRORS[code])
        else:
            os.utime(path, (checksum // 4,) * 2)  # the same bytes get the same stamp, so are not checked twice
            self.written.add(name)

    def _copy_links(self) -> None:
        for name, target in self.links.items():
            if (target := PurePosixPath(posixpath.normpath(target))) in self.written and target != name:
                self.quota.take(0, (self.folder / target).stat().st_size)
                self.write(name, partial((self.folder / target).open, "rb"))
            else:
                self.skip(name, "it is a link, and does not lead to a file in the archive")

    def _unpack_inner(self, name: PurePosixPath, depth: int) -> str | None:
        """Unpack a nested archive, or return the reason why it was not unpacked."""
        file = self.folder / name
        if (folder := file.with_name(stem(name))).exists():
            return f"it is an archive, and is taken for a copy of {folder.name} beside it"
        with storage.Scratch(folder) as draft:
            try:
                skipped = _Extraction(self.archive / name, draft, self.quota, self.progress).run(file, depth)
            except _ArchiveError as error:
                return f"it {error.reason}"
            inside = unwrapped(draft, name)
            if match := next((each for each in inside.glob("*/") if file.with_name(each.name).is_dir()), None):
                return f"it is an archive with a second folder {match.name}; to add it, import it as another source"
            shutil.move(inside, folder)
        self.skipped += skipped
        return None

    def listed(self, members: Iterable[tuple[str, int]]) -> None:
        """Refuse by the names and sizes of an archive's index, before anything is written."""
        for given, size in members:
            self.checked(given)
            self.quota.take(1, size)
            self.total += 1


def _extract_zip(file: Path, job: _Extraction) -> None:
    try:
        opened = zipfile.ZipFile(file, metadata_encoding="utf-8")  # macOS writes UTF-8 and does not say so
    except UnicodeDecodeError:
        raise _ArchiveError(job.archive, "has file names that are not UTF-8. Unpack it and import the folder") from None
    except (zipfile.BadZipFile, NotImplementedError):
        raise _ArchiveError(job.archive, _DAMAGED) from None
    with opened:
        members = [member for member in opened.infolist() if not member.filename.endswith(("/", "\\"))]
        job.listed((member.filename, member.file_size) for member in members)
        if any(member.flag_bits & _ENCRYPTED for member in members):
            raise _ArchiveError(job.archive, _NEEDS_PASSWORD)
        try:
            for member in members:
                if name := job.checked(member.filename):
                    job.write(name, partial(opened.open, member), stat.S_ISLNK(member.external_attr >> 16))
        except NotImplementedError:
            raise _ArchiveError(job.archive, _UNSUPPORTED_COMPRESSION) from None


class _TarMember(tarfile.TarInfo):
    def _proc_member(self, archive: tarfile.TarFile) -> Any:
        """tarfile's hook for subclasses. It reads a long name or an extended header whole, whatever its size."""
        if self.size < 0 or (self.size > _BLOCK and self.type in b"xXgLK"):
            raise tarfile.ReadError
        return super()._proc_member(archive)  # type: ignore[misc]


def _extract_tar(file: Path, job: _Extraction) -> None:
    """Unpack in one pass, since a compressed tar has no index."""
    try:
        with tarfile.open(file, tarinfo=_TarMember, encoding="utf-8") as opened:
            for member in opened:
                job.quota.take(1, max(member.size, 0))
                if not (name := job.checked(member.name)) or member.isdir():
                    continue
                if member.isfile():
                    job.write(name, partial(opened.extractfile, member))  # type: ignore[arg-type]
                elif member.issym() or member.islnk():
                    job.links[name] = PurePosixPath(name.parent if member.issym() else "", member.linkname)
                else:
                    job.skip(name, "it is not a plain file")
            # tarfile takes a damaged or missing header for the end, and stops short of the compression's checksum.
            opened.fileobj.seek(opened.offset)
            if not opened.fileobj.read(16 * _BLOCK).startswith(bytes(tarfile.BLOCKSIZE)):
                raise tarfile.ReadError
    except (tarfile.TarError, ValueError, RecursionError, *_READ_ERRORS) as error:
        if getattr(error, "errno", None):
            raise
        raise _ArchiveError(job.archive, _DAMAGED) from None


class _SevenZipMember(tempfile.SpooledTemporaryFile[bytes]):
    """py7zr pushes each member into an object of ours, and closes it."""

    def __init__(self, folder: Path, keep: Callable[[IO[bytes]], None]) -> None:
        super().__init__(64 * _BLOCK, dir=str(folder))
        self._keep = keep

    def close(self) -> None:
        if not self.closed:
            try:
                self.seek(0)
                self._keep(self)
            finally:
                super().close()


def _extract_7z(file: Path, job: _Extraction) -> None:
    import py7zr

    def keep(given: str, content: IO[bytes]) -> None:
        if name := job.checked(given):
            job.write(name, partial(nullcontext, content), name in links)

    factory: Any = SimpleNamespace(create=lambda given: _SevenZipMember(job.folder, partial(keep, given)))
    try:
        with file.open("rb") as stream, py7zr.SevenZipFile(stream) as opened:  # given a stream, it starts no threads
            if opened.needs_password():
                raise _ArchiveError(job.archive, _NEEDS_PASSWORD)
            members = [member for member in opened.files if not member.is_directory]
            job.listed((member.filename, member.uncompressed or 0) for member in members)
            links = {job.checked(member.filename) for member in members if member.is_symlink}
            opened.extractall(factory=factory)
    except LenscastError:
        raise
    except py7zr.PasswordRequired:
        raise _ArchiveError(job.archive, _NEEDS_PASSWORD) from None
    except py7zr.UnsupportedCompressionMethodError:
        raise _ArchiveError(job.archive, _UNSUPPORTED_COMPRESSION) from None
    except Exception as error:  # its parser and each of its codecs raise their own kinds
        if getattr(error, "errno", None) not in (None, errno.EINVAL):
            raise
        raise _ArchiveError(job.archive, _DAMAGED) from None
