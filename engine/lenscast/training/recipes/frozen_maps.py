"""A frozen backbone's feature maps, computed once for each picture that it is shown and then read from disk."""

import hashlib
import time
from collections.abc import Iterator
from contextlib import contextmanager

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor

from lenscast.backbones.base import Features
from lenscast.models.device import autocast
from lenscast.models.state_file import digest
from lenscast.training.recipes.feature_store import FeatureStore
from lenscast.training.session import Session

_VERSION = 1  # of the layout of a file


class FrozenMaps:
    """Stands in for the backbone's `forward`. A picture goes through alone and is rounded to 16 bits, whether or not it
    was stored, so that the cache has no bearing on a result."""

    def __init__(self, session: Session, expected: int) -> None:
        """`expected` is how many different pictures will come."""
        self.session, self.expected = session, expected
        self._forward = session.network.backbone.forward
        weights = digest(session.network.backbone.state_dict())
        own = session.config.backbones.net is not None and str(session.run.folder)  # code changes, weights need not
        self._key = repr((_VERSION, weights, session.plan.backbone, session.plan.precision, session.device.type, own))
        self._store = FeatureStore(session.project.cache / "maps", session.config.datasets.disk_cache_mb << 20)
        self._unstored: dict[str, NDArray[np.float16]] = {}
        self._room = session.config.datasets.memory_cache_mb << 20
        self._shapes: dict[torch.Size, list[torch.Size]] = {}
        self._seen: set[str] = set()
        self.seconds = 0.0  # spent on computing

    @property
    def seconds_due(self) -> float:
        return max(0, self.expected - len(self._seen)) * self.seconds / max(1, len(self._seen))

    @contextmanager
    def standing_in(self) -> Iterator[None]:
        self._store.trim(room=0.5)
        self.session.network.backbone.forward = self
        try:
            yield
        finally:
            del self.session.network.backbone.forward

    def __call__(self, inputs: Tensor) -> Features:
        if inputs.shape[1:] not in self._shapes:
            self._shapes[inputs.shape[1:]] = [each.shape[1:] for each in self._compute(inputs[:1])]
        shapes = self._shapes[inputs.shape[1:]]
        rows = torch.from_numpy(np.stack([self._row(picture) for picture in inputs.split(1)])).to(inputs.device)
        parts = zip(rows.split([shape.numel() for shape in shapes], 1), shapes, strict=True)
        return Features(rows[:, :0], [part.float().unflatten(1, shape).permute(0, 3, 1, 2) for part, shape in parts])

    def _row(self, picture: Tensor) -> NDArray[np.float16]:
        hashed = hashlib.sha1(f"{self._key}{picture.shape}".encode(), usedforsecurity=False)
        hashed.update(picture.permute(0, 2, 3, 1).half().contiguous().cpu().numpy().data)
        name = hashed.hexdigest()
        self._seen.add(name)
        if (row := self._unstored.get(name)) is not None or (row := self._store.read(name)) is not None:
            return row
        began = time.monotonic()
        row = torch.cat([each.flatten() for each in self._compute(picture)]).half().cpu().numpy()
        if not self._store.write(name, row) and row.nbytes <= self._room:
            self._unstored[name], self._room = row, self._room - row.nbytes
        self.seconds += time.monotonic() - began
        return row

    def _compute(self, picture: Tensor) -> list[Tensor]:
        """Each 1, H, W, C."""
        self.session.network.backbone.eval()
        with torch.no_grad(), autocast(self.session.device, self.session.plan.precision):
            return [each.permute(0, 2, 3, 1) for each in self._forward(picture).maps]
