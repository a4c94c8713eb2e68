"""What a bundle holds besides its model: a card, examples, and for a converted one the check for the device."""

from lenscast.cast.kit.filling import Case as Case
from lenscast.cast.kit.filling import fill as fill
