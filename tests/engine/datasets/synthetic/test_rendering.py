"""The renderer: its fonts, its texts, its pictures, and the data sets that it writes."""

import json
import re
import shutil
from collections import Counter
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from random import Random

import cv2
import numpy as np
import pytest
from fontTools.fontBuilder import FontBuilder
from fontTools.pens.ttGlyphPen import TTGlyphPen
from PIL import Image, ImageDraw, ImageFont, features

import lenscast
from lenscast.core.errors import Cancelled, LenscastError
from lenscast.datasets import edits
from lenscast.datasets.synthetic import fonts as font_files
from lenscast.datasets.synthetic.effects import draw_text, random_quad, warp_to_quad
from lenscast.datasets.synthetic.fonts import find_fonts
from lenscast.datasets.synthetic.renderer import Renderer, RenderOptions, TrainingLineRenderer
from lenscast.datasets.synthetic.texts import LabelLikeSampler
from lenscast.datasets.synthetic.typefaces import Typefaces
from lenscast.datasets.synthetic.typesetting import typeset
from lenscast.runtime.decoders import bidi
from support.training import command

CODE = r"[A-Z]{2}-\d{6}"
needs_raqm = pytest.mark.skipif(not features.check("raqm"), reason="Pillow has no FriBiDi here")


@pytest.fixture(scope="module")
def dejavu():
    return ImageFont.truetype("DejaVuSans.ttf").path


def block_font(path, family, glyphs):
    """Each character, given with its glyph's name, is a filled block."""
    names, pen = [".notdef", *glyphs.values()], TTGlyphPen(None)
    pen.moveTo((100, 0))
    for corner in ((100, 700), (500, 700), (500, 0)):
        pen.lineTo(corner)
    pen.closePath()
    builder = FontBuilder(1000)
    builder.setupGlyphOrder(names)
    builder.setupCharacterMap({ord(character): name for character, name in glyphs.items()})
    builder.setupGlyf(dict.fromkeys(names, pen.glyph()))
    builder.setupHorizontalMetrics(dict.fromkeys(names, (600, 100)))
    builder.setupHorizontalHeader(ascent=800, descent=-200)
    builder.setupNameTable({"familyName": family, "styleName": "Regular"})
    builder.setupPost()
    builder.save(path)
    return path


def lines_of(maker, count, length=9):
    return [maker(np.random.default_rng(number), length) for number in range(count)]


def test_symbol_fonts_and_damaged_files_are_left_out(tmp_path):
    block_font(tmp_path / "plain.TTF", "Plain", {"a": "a", "b": "b", "d": "d"})
    block_font(tmp_path / "greek.ttf", "Old", {"a": "alpha"})
    block_font(tmp_path / "flowers.ttf", "Flowers", {"a": "a60"})
    block_font(tmp_path / "bars.ttf", "Free Barcode 39", {"a": "a"})
    (tmp_path / "cut.otf").write_bytes((tmp_path / "plain.TTF").read_bytes()[:200])
    (font,) = find_fonts([tmp_path])
    assert (font.family, [font.covers(character) for character in "`abcde"]) == ("Plain", [0, 1, 1, 0, 1, 0])
    for name, cause in (("cut.otf", "holds no font"), ("greek.ttf", "symbol"), ("gone", "There is no font file")):
        with pytest.raises(LenscastError, match=cause):
            find_fonts([tmp_path / "plain.TTF", tmp_path / name])


def test_a_font_is_read_again_only_once_it_has_changed(tmp_path, monkeypatch):
    read, real = [], font_files._read
    monkeypatch.setattr(font_files, "_read", lambda file: read.append(file) or real(file))
    file = block_font(tmp_path / "one.ttf", "One", {"a": "a"})
    assert find_fonts([file]) == find_fonts([tmp_path])
    block_font(file, "Another", {"a": "a", "b": "b"})
    assert (find_fonts([file])[0].family, len(read)) == ("Another", 2)


def test_families_are_equally_likely_and_draw_only_what_they_have(tmp_path):
    for weight in range(9):
        block_font(tmp_path / f"many{weight}.ttf", "Many", {"a": "a"})
    block_font(tmp_path / "lone.ttf", "Lone", {"a": "a", "b": "b"})
    block_font(tmp_path / "han.ttf", "Han", {"序": "uni5E8F"})
    faces, random = Typefaces(find_fonts([tmp_path]), "abc序"), Random(0)

    def chosen(text):
        return [Path(face.path).stem for face in faces.choose(text, random)]

    assert 160 < Counter(chosen("a")[0] for _ in range(400))["lone"] < 240
    assert [chosen("ab"), chosen("序b"), chosen("ac"), faces.missing] == [["lone"], ["han", "lone"], [], {"c"}]


def test_a_maker_is_usable_while_most_labels_can_be_drawn(dejavu):
    assert not TrainingLineRenderer(["序列号", "日期"], None, [dejavu], 32).usable
    assert not TrainingLineRenderer([], None, [dejavu], 32).usable
    maker = TrainingLineRenderer([f"AB{number}" for number in range(30)] + ["序"], None, [dejavu], 32)
    assert maker.usable
    assert not any("序" in line.text for line in lines_of(maker, 60, length=1))


def test_a_line_depends_only_on_its_generator_whatever_the_threads_and_the_caches(dejavu):
    first, second = (TrainingLineRenderer(["AB-123456"], CODE, [Path(dejavu).parent], 48) for _ in range(2))
    with ThreadPoolExecutor(4) as pool:
        shuffled = list(pool.map(lambda number: second(np.random.default_rng(number), 9), range(99, -1, -1)))
    for line, again in zip(lines_of(first, 100), shuffled[::-1], strict=True):
        assert re.fullmatch(CODE, line.text)
        assert set(line.text) <= set(first.characters)
        assert (line.text, line.image.shape[::2], line.image.dtype) == (again.text, (48, 3), np.uint8)
        assert np.array_equal(line.image, again.image)


@pytest.mark.parametrize("height", [16, 64])
def test_odd_labels_are_drawn(dejavu, height):
    labels = ["-", ".", "I", "_ _", "q\u0323\u0307", "\u05d0\u05d1 (12", "\u0628\u062a 7", "W" * 90]
    maker = TrainingLineRenderer(labels, None, [dejavu], height)
    for length in (1, 4, 90):
        for line in lines_of(maker, 40, length):
            assert line.text and set(line.text) <= set(maker.characters)
            assert line.image.shape[0] == height and np.ptp(line.image) > 15


def test_fifty_labels_give_texts_in_their_style_that_are_seldom_the_same():
    random = Random(1)
    labels = [f"{''.join(random.choices('ABCDEFGH', k=2))}-{random.randrange(10**6):06}" for _ in range(50)]
    imitating = LabelLikeSampler(labels)
    texts = [imitating(random, 9) for _ in range(2000)]
    assert set("".join(texts)) == set("".join(labels))
    assert 0.03 < np.mean([text in labels for text in texts]) < 0.12
    assert len(set(texts)) > 1750
    assert 0.6 < np.mean([bool(re.fullmatch(CODE, text)) for text in texts]) < 0.95
    assert {len(imitating(random, 20)) for _ in range(50)} <= {9, 20}


@needs_raqm
@pytest.mark.parametrize("from_right", [True, False])
def test_the_order_on_the_page_is_that_of_fribidi(dejavu, from_right):
    font, random = ImageFont.truetype(dejavu, 16), Random(0)

    def drawn(text, direction):
        picture = Image.new("L", (200, 24))
        ImageDraw.Draw(picture).text((2, 2), text, 255, font, direction=direction, features=["-kern"])
        return picture.tobytes()

    for _ in range(300):
        # None of these Arabic letters joins the next, so that each looks the same in any order.
        letters = random.choices("\u05d0\u05d1\u062f\u0648ab123\u0661\u0662 -.,%+!", k=8)
        text = "".join(random.sample([*letters, "x", "\u05d2"], 10)).strip()
        forced = f"\u202d{bidi.visual(text, from_right)}\u202c"
        assert drawn(forced, "ltr") == drawn(text, "rtl" if from_right else "ltr"), ascii(text)


def test_a_quadrilateral_holds_the_ink_and_touches_it_on_every_side(tmp_path):
    faces = Typefaces(find_fonts([block_font(tmp_path / "blocks.ttf", "Blocks", {"a": "a"})]), "a")
    for seed in range(40):
        random = Random(seed)
        letters = typeset("aaaa", faces.choose("a", random), False, random)
        quad = random_quad(160, 40, random.uniform(-0.4, 0.4), 0.15, random) + 100
        rows, columns = np.nonzero(warp_to_quad(letters.mask, letters.box, quad, 200, 200) > 100)
        for start, end in zip(quad, np.roll(quad, -1, 0), strict=True):
            x, y = (end - start) / np.hypot(*(end - start))
            depths = x * (rows + 0.5 - start[1]) - y * (columns + 0.5 - start[0])
            assert -1 < depths.min() < 2.5


def test_ink_stands_out_from_any_ground():
    ink, rng = np.zeros((40, 120), np.uint8), np.random.default_rng(0)
    ink[10:30, 10:30] = 255
    for seed in range(200):
        ground = rng.normal(rng.uniform(0, 255, 3), rng.choice([2, 80]), (40, 120, 3)).clip(0, 255).astype(np.uint8)
        grey = cv2.cvtColor(draw_text(ground, ink, 28, False, Random(seed))[0], cv2.COLOR_RGB2GRAY)
        assert abs(grey[ink > 0].mean() - grey[:, 50:].mean()) > max(50, 3 * grey[:, 50:].std())


def test_the_lines_of_a_scene_lie_inside_it_and_apart(dejavu):
    renderer = Renderer(RenderOptions("scenes", (640, 480), CODE, fonts=[dejavu]))
    for scene in map(renderer, range(12)):
        covered = np.zeros((480, 640), int)
        assert scene.image.shape == (480, 640, 3)
        assert len(scene.texts) >= 2
        for (quad,) in scene.polygons:
            assert (quad >= 0).all() and (quad <= (640, 480)).all()
            assert 13.5 < np.linalg.norm(quad[0] + quad[1] - quad[2] - quad[3]) / 2 < 61
            x, y = quad[1] + quad[2] - quad[0] - quad[3]
            assert abs(np.degrees(np.arctan2(y, x))) < 25.1
            covered += cv2.fillConvexPoly(np.zeros((480, 640), np.uint8), np.rint(quad).astype(np.int32), 1)
        assert covered.max() == 1


def test_rendered_lines_import_with_their_texts(dejavu, tmp_path):
    words = ['say "hi"', "a\\b", "1,5; 2", "007", "Größe", '"', "#N/A", "x\\"]
    file = tmp_path / "wörter [1].txt"
    file.write_bytes(("\r\n\r\n".join(f" {word}" for word in words) + "\r\n").encode("utf-8-sig"))
    result = lenscast.render_lines(tmp_path / "out", 60, words=file, fonts=dejavu, size=(96, 32), seed=3)
    project = lenscast.import_data(result.folder, tmp_path / "project")
    records = sorted(project.index.records(), key=lambda record: record.path)
    renderer = Renderer(RenderOptions("lines", (96, 32), words=words, fonts=[dejavu], seed=3))
    assert (project.task, result.task, result.samples) == ("text-recognize", "text-recognize", 60)
    assert [record.text for record in records] == [renderer(number).text for number in range(60)]
    assert {record.text for record in records} == set(words)
    assert {record.height for record in records} == {32}
    assert max(record.width for record in records) == 96
    assert project.index.split_counts()["val"] > 0


def test_the_command_renders_scenes_over_photographs(dejavu, tmp_path):
    (photographs := tmp_path / "photographs").mkdir()
    Image.new("RGB", (90, 700), (0, 200, 0)).save(photographs / "lawn.JPG")
    options = "--count", "4", "--size", "320x240", "--pattern", CODE, "--fonts", dejavu, "--backgrounds", photographs
    ended = command("render", "scenes", tmp_path / "out", *options, "--json")
    result = json.loads(ended.stdout)
    project = lenscast.import_data(result["folder"], tmp_path / "project")
    records = list(project.index.records())
    assert (project.task, len(records)) == ("text-detect", 4)
    assert sum(bool(re.fullmatch(CODE, shape.text)) for each in records for shape in each.shapes) == result["lines"]
    for record in records:
        red, green, blue = np.median(np.asarray(Image.open(record.path)), (0, 1))
        assert (record.width, record.height) == (320, 240) and green > 100 > red + blue


def test_what_cannot_be_used_is_named(dejavu, tmp_path):
    (tmp_path / "empty.jpg").touch()
    words = [*"abcdefgh", "序"]
    result = lenscast.render_lines(tmp_path / "out", 6, words=words, fonts=dejavu, backgrounds=tmp_path)
    assert ["序" in result.warnings[0], "empty.jpg" in result.warnings[1]] == [True, True]


@pytest.mark.parametrize(
    ("options", "cause"),
    [
        ({"pattern": "[A-"}, "not a regular expression"),
        ({"pattern": "a", "words": ["a"]}, "not both"),
        ({"pattern": "序+"}, "No font has the characters 序"),
        ({"pattern": "W{190}"}, "too long to fit"),
        ({"words": "missing.txt"}, "missing.txt cannot be read"),
        ({"words": "blank.txt"}, "has no words"),
        ({"words": "columns.txt"}, "line 2 has several columns"),
        ({"backgrounds": "."}, "no images"),
        ({"backgrounds": "nowhere"}, "no folder of backgrounds"),
        ({"size": (640, 9)}, "from 64 to 4,096"),
        ({"count": 0}, "1 or more"),
        ({"out": "."}, "not an empty folder"),
    ],
)
def test_bad_input_is_explained_and_leaves_nothing(dejavu, tmp_path, monkeypatch, options, cause):
    monkeypatch.chdir(tmp_path)
    Path("blank.txt").write_text("\n \n")
    Path("columns.txt").write_text("one\ntwo\t2\n")
    with pytest.raises(LenscastError, match=cause):
        lenscast.render_scenes(**{"out": "out", "count": 1, "fonts": dejavu, "size": (128, 96)} | options)
    assert sorted(path.name for path in tmp_path.iterdir()) == ["blank.txt", "columns.txt"]


def test_cancelling_leaves_nothing(dejavu, tmp_path):
    def progress(message, done, total):
        if done == 3:
            raise Cancelled

    with pytest.raises(Cancelled):
        lenscast.render_lines(tmp_path / "out", 50, fonts=dejavu, progress=progress)
    assert not list(tmp_path.iterdir())


@pytest.mark.parametrize("order", [1, -1])
@pytest.mark.parametrize("render", [lenscast.render_lines, lenscast.render_scenes])
def test_beside_photographs_rendered_samples_are_only_trained_on(dejavu, tmp_path, render, order):
    rendered, real = tmp_path / "rendered", tmp_path / "real"
    for seed, (folder, count) in enumerate(((rendered, 40), (tmp_path / "draft", 10))):
        render(folder, count, fonts=dejavu, seed=seed, size=(128, 64))
    (real / "images").mkdir(parents=True)
    for file in (tmp_path / "draft" / "images").iterdir():
        shutil.copy(file, real / "images" / file.name.replace("rendered", "photo"))
    (real / "labels.txt").write_text((tmp_path / "draft" / "labels.txt").read_text().replace("rendered", "photo"))
    for source in [rendered, real][::order]:
        project = lenscast.import_data(source, tmp_path / "project")
    for _ in range(2):
        splits = Counter((Path(record.path).name.split("-")[0], record.split) for record in project.index.records())
        assert splits == {("rendered", "train"): 40, ("photo", "train"): 8, ("photo", "val"): 2}
        edits.split_again(project, everything=True, split_seed=5)


def test_the_manuals_example(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    page, names = (Path(__file__).resolve().parents[4] / "docs" / "text.md").read_text(encoding="utf-8"), {}
    exec(re.findall(r"```python\n(.*?)```", page, re.DOTALL)[0], names)
    assert (names["project"].task, names["project"].index.count()) == ("text-recognize", 200)


def test_a_new_project_keeps_the_pattern_and_the_fonts(tmp_path, dejavu):
    folder = Path(lenscast.render_lines(tmp_path / "codes", 6, pattern=CODE, fonts=dejavu).folder)
    for number, source in enumerate([folder, folder / "labels.txt", shutil.make_archive(folder, "zip", folder)]):
        project = lenscast.import_data(source, tmp_path / str(number))
        assert (project.config.datasets.pattern, project.index.skipped()) == (CODE, [])
        assert [*map(Path, project.config.datasets.fonts)] == [Path(dejavu).resolve()]
    others = lenscast.render_lines(tmp_path / "words", 6, words=["nut", "bolt"], fonts=dejavu).folder
    assert lenscast.import_data([folder, others], tmp_path / "mixed").config.datasets.pattern is None
