"""Which targets and precisions were asked for. A pair that cannot work is refused here, before any work is done."""

from collections.abc import Sequence

from lenscast.cast.target import Target
from lenscast.cast.targets import TARGETS
from lenscast.config import Config
from lenscast.core.errors import LenscastError
from lenscast.runtime.signature import Signature

Choice = tuple[Target, str]


def choose(targets: str | Sequence[str], precision: str | None, signature: Signature, config: Config) -> list[Choice]:
    """Each of `targets` is a name, or 'name:precision'."""
    chosen: dict[tuple[str, str], Choice] = {}
    for entry in filter(str.strip, targets.split(",") if isinstance(targets, str) else targets):
        name, _, requested = (part.strip() for part in entry.lower().partition(":"))
        target = TARGETS[name]
        default = "int8" if config.core.qat and "int8" in target.precisions else "fp32"
        selected = requested or (precision or config.cast.precision or default).lower()
        if refusal := target.refusal(selected, signature, config.cast):
            raise LenscastError(refusal)
        if not target.converts_here():
            raise LenscastError(target.how_to_install())
        chosen[name, selected] = target, selected
    if not chosen:
        raise LenscastError(f"Name a target to export to: {', '.join(TARGETS)}.")
    return list(chosen.values())
