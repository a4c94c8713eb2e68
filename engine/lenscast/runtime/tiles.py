from lenscast.runtime.decoders.tiles import Region, Window, tiles_of, window_of, windows_along  # noqa: F401
