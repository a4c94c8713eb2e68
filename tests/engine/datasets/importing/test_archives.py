import io
import tarfile
import zipfile
import zlib

import py7zr
import pytest
from PIL import Image

from lenscast.core import limits
from lenscast.core.errors import LenscastError
from lenscast.datasets.importing.importer import import_data
from lenscast.datasets.tfrecord import encode_example, read_records, write_records
from support.data_files import Imported, noise

KINDS = [".zip", ".tar", ".tar.gz", ".TGZ", ".tar.bz2", ".tar.xz", ".7z"]


def jpeg(seed):
    Image.fromarray(noise(seed)).save(file := io.BytesIO(), "JPEG")
    return file.getvalue()


PETS = {name: jpeg(name) for name in ("cat/1.jpg", "cat/2.jpg", "dög/3.jpg", "dög/4.jpg")}


def packed(kind, members, **options):
    """A member is its bytes, or a type of tar member and its target."""
    file = io.BytesIO()
    if kind == ".zip":
        with zipfile.ZipFile(file, "w", zipfile.ZIP_DEFLATED) as archive:
            for name, content in members.items():
                archive.writestr(name, content)
    elif kind == ".7z":
        with py7zr.SevenZipFile(file, "w", **options) as archive:
            for name, content in members.items():
                archive._writestr(content, name)  # the public one refuses the names that some tests need
    else:
        mode = {".tar": "", ".TGZ": "gz"}.get(kind, kind[5:])
        with tarfile.open(fileobj=file, mode=f"w:{mode}", **options) as archive:
            for name, content in members.items():
                member = tarfile.TarInfo(name)
                if isinstance(content, tuple):
                    (member.type, member.linkname), content = content, b""
                member.size = len(content)
                archive.addfile(member, io.BytesIO(content))
    return file.getvalue()


@pytest.fixture
def opened(tmp_path):
    def opened(name, content):
        (tmp_path / name).write_bytes(content)
        return Imported(tmp_path / name, tmp_path / "project")

    return opened


@pytest.mark.parametrize("kind", KINDS)
def test_an_archive_is_like_its_folder(opened, kind):
    members = {f"pets/{name}": content for name, content in PETS.items()} | {"pets/cat/clip.mp4": b"x", ".junk": b"x"}
    found = opened(f"pets{kind}", packed(kind, members))
    assert (found.classes, found.summary.samples, list(found.skipped)) == (["cat", "dög"], 4, ["clip.mp4"])


@pytest.mark.parametrize("kind", [".tar.gz", ".7z"])
@pytest.mark.parametrize("name", ["../out.jpg", "{tmp}/out.jpg", "a\\..\\..\\out.jpg"])
def test_an_archive_that_escapes_is_refused_whole(opened, tmp_path, kind, name):
    with pytest.raises(LenscastError, match="outside its folder"):
        opened(f"bad{kind}", packed(kind, PETS | {name.format(tmp=tmp_path): b"x"}))
    assert [path.name for path in tmp_path.iterdir()] == [f"bad{kind}"]


def test_links_become_copies_or_are_named(opened, tmp_path):
    (tmp_path / "private.jpg").write_bytes(jpeg(0))
    links = {
        "cat/soft.jpg": (tarfile.SYMTYPE, "1.jpg"),
        "cat/hard.jpg": (tarfile.LNKTYPE, "cat/2.jpg"),
        "cat/out.jpg": (tarfile.SYMTYPE, str(tmp_path / "private.jpg")),
        "cat/up.jpg": (tarfile.LNKTYPE, "../../../private.jpg"),
        "cat/door": (tarfile.SYMTYPE, str(tmp_path)),
        "cat/door/through.jpg": jpeg(1),
        "cat/pipe.jpg": (tarfile.FIFOTYPE, ""),
    }
    found = opened("pets.tar", packed(".tar", PETS | links))
    assert found.records.keys() >= {"soft.jpg", "hard.jpg"} and not (tmp_path / "through.jpg").exists()
    assert found.skipped.keys() == {"out.jpg", "up.jpg", "door", "pipe.jpg"}
    assert not any(path.is_symlink() for path in tmp_path.rglob("*"))


@pytest.mark.parametrize("kind", [".tar", ".tar.gz", ".tar.xz", ".7z"])
def test_a_cut_archive_is_refused(opened, kind):
    whole = packed(kind, PETS)
    for length in (0, 100, 2048, 2100, len(whole) // 3):
        with pytest.raises(LenscastError, match="cut short"):
            opened(f"pets{kind}", whole[:length])


@pytest.mark.parametrize("kind", [".tar.gz", ".7z"])
def test_a_changed_byte_is_noticed(opened, kind):
    content = bytearray(packed(kind, PETS))
    content[len(content) // 2] ^= 1
    with pytest.raises(LenscastError, match="damaged"):
        opened(f"pets{kind}", content)


@pytest.mark.parametrize("names_too", [False, True])
def test_a_password_is_named(opened, names_too):
    with pytest.raises(LenscastError, match="needs a password"):
        opened("pets.7z", packed(".7z", PETS, password="x", header_encryption=names_too))


@pytest.mark.parametrize("kind", [".tar.bz2", ".7z"])
def test_an_archive_that_would_swell_is_refused_also_inside_another(opened, monkeypatch, kind):
    monkeypatch.setattr(limits, "RATIO_FROM", 2**20)
    bomb = packed(kind, {"a/1.jpg": bytes(2**23)})
    for name, content in ((f"big{kind}", bomb), ("outer.zip", packed(".zip", {f"big{kind}": bomb}))):
        with pytest.raises(LenscastError, match="would grow"):
            opened(name, content)


def test_a_huge_tar_header_is_not_read(opened):
    with pytest.raises(LenscastError, match="damaged"):
        opened("pets.tar.gz", packed(".tar.gz", PETS, pax_headers={"comment": "x" * 2**21}))


def test_archives_inside_an_archive_are_folders(opened):
    more = {"val/cat/5.jpg": jpeg(5), "val/dög/6.jpg": jpeg(6)}
    inner = {"train.zip": packed(".zip", PETS), "val.tar.gz": packed(".tar.gz", more), "test.7z": b"broken"}
    found = opened("all.tar", packed(".tar", inner))
    assert (found.classes, found.summary.splits["val"], found.summary.samples) == (["cat", "dög"], 2, 6)
    assert list(found.skipped) == ["test.7z"] and "damaged" in found.skipped["test.7z"]


def test_a_backup_inside_an_archive_is_no_class_and_depth_has_a_limit(opened):
    deep = packed(".zip", {"5.jpg": jpeg(5)})
    for level in range(limits.INNER_ARCHIVES):
        deep = packed(".zip", {f"{level}.zip": deep})
    found = opened("all.zip", packed(".zip", PETS | {"backup.zip": packed(".zip", PETS), "cat/deep.zip": deep}))
    assert (found.classes, found.skipped.keys()) == (["cat", "dög"], {"backup.zip", "0.zip"})


def test_zlib_tfrecords(tmp_path):
    records = [encode_example({"image/encoded": data, "image/class/text": name[:3]}) for name, data in PETS.items()]
    write_records(path := tmp_path / "train-00000-of-00001", records * 20)
    path.write_bytes(zlib.compress(path.read_bytes()))
    assert list(read_records(path)) == records * 20
    assert Imported(path, tmp_path / "project").classes == ["cat", "dög"]
    path.write_bytes(path.read_bytes()[:-9])
    with pytest.raises(LenscastError, match="cut short"):
        import_data(path, tmp_path / "other")
