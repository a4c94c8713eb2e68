from lenscast.runtime.decoders.alphabet import Alphabet, normal, steps_needed  # noqa: F401
