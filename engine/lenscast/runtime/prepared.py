from lenscast.runtime.decoders.tiles import Prepared, Size  # noqa: F401
