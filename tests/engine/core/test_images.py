import io

import cv2
import numpy as np
import pytest
from PIL import Image, ImageOps

from lenscast.core.images import Header, ImageError, read_header, read_image

PIXELS = np.kron(
    np.array([[[200, 40, 40], [40, 200, 40], [40, 40, 200]], [[0, 0, 0], [128] * 3, [255] * 3]]), np.ones((16, 16, 1))
).astype(np.uint8)


def encoded(picture, kind, **options):
    picture.save(data := io.BytesIO(), kind, **options)
    return data.getvalue()


def patches(pixels):
    return pixels[8::16, 8::16].astype(int)


@pytest.mark.parametrize(
    ("kind", "mode"),
    [
        ("JPEG", "RGB"),
        ("JPEG", "CMYK"),
        ("PNG", "P"),
        ("PNG", "RGBA"),
        ("BMP", "RGB"),
        ("TIFF", "CMYK"),
        ("WEBP", "RGB"),
    ],
)
def test_every_kind_gives_the_same_colours_whatever_its_name(tmp_path, kind, mode):
    picture = Image.fromarray(PIXELS).convert(mode, palette=Image.Palette.ADAPTIVE)
    (tmp_path / "a.png").write_bytes(
        encoded(picture, kind, quality=98) if kind in ("JPEG", "WEBP") else encoded(picture, kind)
    )
    assert np.abs(patches(read_image(tmp_path / "a.png")) - patches(PIXELS)).max() <= 4


@pytest.mark.parametrize("orientation", range(1, 9))
@pytest.mark.parametrize("kind", ["JPEG", "PNG", "TIFF", "WEBP"])
def test_orientation_is_applied(kind, orientation):
    exif = Image.Exif()
    exif[0x0112] = orientation
    data = encoded(Image.fromarray(PIXELS), kind, exif=exif)
    expected, header = (
        np.asarray(ImageOps.exif_transpose(Image.open(io.BytesIO(data))).convert("RGB")),
        read_header(data),
    )
    np.testing.assert_array_equal(read_image(data), expected)
    assert (header.height, header.width) == expected.shape[:2] == ((48, 32) if orientation > 4 else (32, 48))


@pytest.mark.parametrize("suffix", [".png", ".tif"])
@pytest.mark.parametrize("channels", [slice(None), 0])
def test_deep_images_are_scaled_by_the_intensity_range(suffix, channels):
    expected = PIXELS if channels else PIXELS[..., :1].repeat(3, 2)
    for peak, intensity in ((65535, None), (4095, (0, 4095))):
        deep = np.rint(PIXELS[..., channels] * (peak / 255)).astype(np.uint16)
        data = cv2.imencode(suffix, deep[..., ::-1] if channels else deep)[1].tobytes()
        np.testing.assert_array_equal(read_image(data, intensity), expected)
        np.testing.assert_array_equal(read_image(deep, intensity), expected)


def test_transparency_lies_on_white():
    assert read_image(encoded(Image.new("LA", (2, 2), (0, 0)), "PNG")).min() == 255


@pytest.mark.parametrize(
    ("data", "reason"),
    [(b"", "empty"), (b"hello", "not a JPEG"), (encoded(Image.effect_noise((99, 99), 50), "JPEG")[:1500], "cut short")],
    ids=["empty", "text", "cut"],
)
def test_damage_is_named(data, reason):
    with pytest.raises(ImageError, match=reason):
        read_image(data)


def test_public_test_pictures_decode_as_opencv_decodes_them(shared_data):
    files = [path for path in shared_data.glob("formats/**/basn*.png") if path.name[4] in "023"]
    assert files
    for path in files:
        expected = cv2.imread(str(path), cv2.IMREAD_COLOR_RGB).astype(int)
        assert np.abs(read_image(path) - expected).max() <= 1, path


@pytest.mark.parametrize("options", [{}, {"progressive": True}, {"icc_profile": bytes(70_000)}, {"comment": "\xff"}])
@pytest.mark.parametrize("mode", ["RGB", "L", "CMYK"])
def test_a_jpegs_header_is_the_same_from_its_file_and_its_bytes(tmp_path, mode, options):
    Image.new(mode, (33, 17)).save(path := tmp_path / "a.jpg", **options)
    assert read_header(path) == read_header(path.read_bytes()) == Header(33, 17, 1, False)
    path.write_bytes(path.read_bytes()[:100])
    with pytest.raises(ImageError):
        read_header(path)
