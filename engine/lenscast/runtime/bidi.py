from lenscast.runtime.decoders.bidi import *  # noqa: F403
