from .ctc import merged_steps  # noqa: F401
