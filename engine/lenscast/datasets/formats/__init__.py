"""The formats that can be imported. Each looks at a source and says how it could read it."""

from lenscast.datasets.formats.reading import Format
from lenscast.registry import Registry

FORMATS: Registry[Format] = Registry("format")
for _name in ("folders", "images", "table"):
    FORMATS.add(_name, f"{__name__}.{_name}:readings")
