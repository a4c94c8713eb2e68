"""Writes rendered samples as a data set: ICDAR's word list for lines, PaddleOCR's list for scenes."""

import json
from collections.abc import Sequence
from contextlib import closing
from os import PathLike
from pathlib import Path

import tomlkit
from PIL import Image
from pydantic import BaseModel

from lenscast.core import storage
from lenscast.core.errors import LenscastError
from lenscast.core.parallel import cores, ordered_map
from lenscast.core.progress import Progress, silent
from lenscast.datasets.rendered import RENDERED_NAME, SETTINGS_FILE
from lenscast.datasets.synthetic.renderer import DEFAULT_SIZES, TASKS, PathName, Renderer, RenderOptions
from lenscast.labels.sample import Sample


class Rendered(BaseModel):
    folder: str
    task: str
    samples: int
    lines: int  # of text, in all the samples together
    warnings: list[str]


def render_lines(
    out: PathName,
    count: int,
    *,
    pattern: str | None = None,
    words: PathName | Sequence[str] | None = None,
    fonts: PathName | Sequence[PathName] = (),
    backgrounds: PathName | None = None,
    seed: int = 0,
    size: tuple[int, int] = DEFAULT_SIZES["lines"],
    progress: Progress = silent,
) -> Rendered:
    """Fill a new or empty folder with pictures of one line each, which import as text-recognize.

    Texts match the regular expression `pattern`, or come from `words`: a list, or a file with one on each line.
    `fonts` are files or folders, and `backgrounds` is a folder of photographs. `size` is the greatest width (0 for
    any) and the height.
    """
    options = RenderOptions("lines", size, pattern, words, fonts=_as_list(fonts), backgrounds=backgrounds, seed=seed)
    return render(options, out, count, progress)


def render_scenes(
    out: PathName,
    count: int,
    *,
    pattern: str | None = None,
    words: PathName | Sequence[str] | None = None,
    fonts: PathName | Sequence[PathName] = (),
    backgrounds: PathName | None = None,
    seed: int = 0,
    size: tuple[int, int] = DEFAULT_SIZES["scenes"],
    progress: Progress = silent,
) -> Rendered:
    """As `render_lines`, but pictures of this `size` with several lines each, which import as text-detect."""
    options = RenderOptions("scenes", size, pattern, words, fonts=_as_list(fonts), backgrounds=backgrounds, seed=seed)
    return render(options, out, count, progress)


def render(options: RenderOptions, out: PathName, count: int, progress: Progress = silent) -> Rendered:
    """The folder is filled whole or not at all."""
    folder = Path(out).expanduser().resolve()
    if count < 1:
        raise LenscastError("The count must be 1 or more.")
    if folder.exists() and (folder.is_file() or any(folder.iterdir())):
        raise LenscastError(f"{folder} is not an empty folder. Name a new one, so that nothing is overwritten.")
    progress("Finding fonts", 0, 0)
    renderer, rows, lines = Renderer(options), [], 0

    with storage.atomic_folder(folder) as draft:

        def save(number: int) -> tuple[str, int]:
            sample, name = renderer(number), f"images/{RENDERED_NAME.format(number + 1)}"
            Image.fromarray(sample.image).save(draft / name, quality=92, subsampling=0)
            return _label_line(name, sample), 1 if sample.texts is None else len(sample.texts)

        (draft / "images").mkdir()
        with closing(ordered_map(save, range(count), cores())) as saved:
            for row, held in saved:
                rows.append(row)
                lines += held
                progress(f"Rendering {options.kind}", len(rows), count)
        if not lines:
            raise LenscastError("The texts are too long to fit in a scene. Choose a larger size.")
        (draft / "labels.txt").write_text("".join(rows), encoding="utf-8", newline="")
        if options.kind == "lines" and (options.pattern or options.fonts):
            fonts = [str(Path(font).expanduser().resolve()) for font in options.fonts]
            settings = {name: value for name, value in (("pattern", options.pattern), ("fonts", fonts)) if value}
            (draft / SETTINGS_FILE).write_text(tomlkit.dumps({"datasets": settings}), encoding="utf-8")
    return Rendered(
        folder=str(folder), task=TASKS[options.kind], samples=count, lines=lines, warnings=renderer.warnings
    )


def _as_list(paths: PathName | Sequence[PathName]) -> Sequence[PathName]:
    return [paths] if isinstance(paths, str | PathLike) else paths


def _label_line(name: str, sample: Sample) -> str:
    if sample.text is not None:
        escaped = sample.text.replace("\\", "\\\\").replace('"', '\\"')
        return f'{name}, "{escaped}"\n'
    lines = [
        {"transcription": text, "points": quad.astype(float).round(1).tolist()}
        for text, (quad,) in zip(sample.texts or (), sample.polygons or (), strict=True)
    ]
    return f"{name}\t{json.dumps(lines, ensure_ascii=False)}\n"
