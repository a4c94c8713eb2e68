"""The outline tool's side of its worker process. It loads no Qt, and loads torch only in that process.

A thread embeds images while the calls answer clicks, so no call takes long and no click waits for another image.
"""

import threading
from functools import cache, partial
from typing import TYPE_CHECKING, NamedTuple

import numpy as np
from numpy.typing import NDArray

from lenscast.core.errors import Cancelled
from lenscast.core.images import read_image
from lenscast.core.intensity_range import Intensity
from lenscast.labels.outlines import Outline, Prompt, Region

if TYPE_CHECKING:
    from lenscast.models.outline import EmbeddedRegion, Outliner

_MAX_EMBEDDED = 8  # views, of 16 MB each
_PATIENCE = 0.1  # seconds for which a call waits for an embedding


class View(NamedTuple):
    """A part of an image."""

    path: str
    digest: bytes | None  # so that a file that was replaced is embedded again
    intensity: Intensity | None
    region: Region


class Waiting(NamedTuple):
    message: str
    done: int
    total: int
    loaded: bool  # whether the model is


class Answer(NamedTuple):
    outline: Outline
    contours: list[NDArray[np.float64]]  # to draw; tracing a large outline would hold up the window


def ask(views: tuple[View, ...], prompt: Prompt | None) -> Waiting | Answer | None:
    """Have `views` embedded, in this order, and answer the prompt in the first. On `Waiting`, ask again."""
    return _embedder().ask(views, prompt)


class _Embedder:
    def __init__(self) -> None:
        self._changed = threading.Condition()  # its lock is held during a click, which pauses the embedding
        self._outliner: Outliner | None = None
        self._failure: Exception | None = None  # of loading the model
        self._wanted: tuple[View, ...] = ()
        self._embedded: dict[View, EmbeddedRegion | Exception] = {}  # the one that was wanted last is last
        self._waiting = Waiting("Starting the outline tool", 0, 0, loaded=False)
        threading.Thread(target=self._work, daemon=True).start()

    def ask(self, views: tuple[View, ...], prompt: Prompt | None) -> Waiting | Answer | None:
        with self._changed:
            self._wanted = views
            self._embedded |= {view: self._embedded.pop(view) for view in views[::-1] if view in self._embedded}
            self._changed.notify_all()
            if not views:
                return None
            if not self._changed.wait_for(lambda: self._failure or views[0] in self._embedded, _PATIENCE):
                return self._waiting
            if isinstance(embedded := self._failure or self._embedded[views[0]], Exception):
                raise embedded
            if prompt is None or self._outliner is None:
                return None
            outline = self._outliner.outline(embedded, prompt)
            return Answer(outline, outline.contours(max(0.75, max(outline.patch.inside.shape) / 1000)))

    def _work(self) -> None:
        try:
            from lenscast.models.device import configure_device
            from lenscast.models.outline import Outliner

            self._outliner = outliner = Outliner(self._report)
            configure_device(outliner.device)
        except Exception as error:  # the next call raises it
            self._failure = error
            return
        while True:
            with self._changed:
                self._report("Preparing this image", 0, 0)
                view = self._changed.wait_for(self._next)
            assert view is not None
            result: EmbeddedRegion | Exception
            try:
                result = outliner.embed(read_image(view.path, view.intensity), view.region, partial(self._step, view))
            except Cancelled:
                continue
            except Exception as error:  # raised only if this view is asked about
                result = error
            with self._changed:
                self._embedded[view] = result
                for old in list(self._embedded)[:-_MAX_EMBEDDED]:
                    del self._embedded[old]
                self._changed.notify_all()

    def _next(self) -> View | None:
        return next((view for view in self._wanted if view not in self._embedded), None)

    def _step(self, view: View, message: str, done: int, total: int) -> None:
        with self._changed:
            if view not in self._wanted or self._wanted[0] not in (view, *self._embedded):
                raise Cancelled
            self._report(message, done, total)

    def _report(self, message: str, done: int, total: int) -> None:
        self._waiting = Waiting(message, done, total, loaded=self._outliner is not None)


_embedder = cache(_Embedder)
