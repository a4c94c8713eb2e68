"""Today's interfaces, as a line for each fact that somebody's code may rely on."""

import base64
import inspect
import io
import json
import re
import typing
from contextlib import chdir, redirect_stdout, suppress
from enum import EnumType
from functools import cache
from importlib import import_module
from unittest.mock import patch

import typer
from pydantic import BaseModel

import lenscast
from lenscast.aug.catalog import REGISTERED
from lenscast.backbones import timing
from lenscast.backbones.catalog import CATALOG
from lenscast.cast.targets import TARGETS
from lenscast.datasets import writers
from lenscast.datasets.formats import FORMATS
from lenscast.serve.limits import Limits
from lenscast.serve.ops import OPS
from lenscast.serve.web.routes import application
from lenscast.tasks import TASKS
from lenscast_studio import cli
from released import files
from servers import running

FILE = files.HERE / "promises.txt"
_MANUAL = files.HERE.parents[1] / "docs"
_COMMANDS = f"""
    import pictures --project new
    split new --val 0.3
    write new --format folders --out written
    relocate new pictures
    render lines rendered --count 1
    runs project
    compare project
    queue project
    report {files.FINISHED}
    eval {files.FINISHED}
    threshold {files.FINISHED} --good disc
    threshold {files.FINISHED} 0.5 --good disc
    export {files.FINISHED} --out exported
    train project --resume
    trust project
    trust pipeline
    predict {files.BUNDLE} {files.PICTURE}
    predict pipeline scene.png --out answers
    predict bundles/line_reader line.png --threshold 0.5
    predict bundles/regressor rows.csv
    serve pipeline --export replica
    bench load project
    backbones
    doctor
"""
_VARYING = "doctor", "compare"  # whether a value is null depends on the computer, or on how training went


def pinned():
    return set(FILE.read_text(encoding="utf-8").splitlines())


def today(scratch, pinning=False):
    """For `pinning`, without what is true but not promised."""
    folder = files.unpacked(files.ZIPS[0], scratch / "release")
    return {*_python(pinning), *_flags(), *_settings(), *_printed(folder, pinning), *_served(folder, pinning)}


def _python(pinning):
    page = (_MANUAL / "python.md").read_text(encoding="utf-8")
    first_cells = " ".join(re.findall(r"^\| (.*?) \|", page, re.MULTILINE))
    for module in map(import_module, re.findall(r"`(lenscast(?:\.\w+)*)`", first_cells)):
        for name in module.__all__:
            value, place = getattr(module, name), f"python {module.__name__}.{name}"
            yield place
            yield from _parameters(place, value)
            if inspect.isclass(value):
                yield from _members(place, value, pinning)
            elif inspect.isfunction(value):
                result = inspect.signature(value).return_annotation
                for kind in filter(_is_ours, typing.get_args(result) or [result]):
                    yield from _members(f"{place}()", kind, pinning)


def _is_ours(value):
    return inspect.isclass(value) and value.__module__.startswith("lenscast")


def _members(place, kind, pinning):
    names = set()
    for base in filter(_is_ours, kind.__mro__):
        names |= {*vars(base), *inspect.get_annotations(base)}
        with suppress(OSError):
            names |= set(re.findall(r"self\.(\w+)(?=[\w., ]*(?::[^=\n]+)? = )", inspect.getsource(base)))
    for name in names:
        if name == "__call__" or not (name.startswith("_") or (pinning and name not in _documented())):
            yield f"{place}.{name}"
            if inspect.isroutine(member := inspect.getattr_static(kind, name, None)) and hasattr(kind, name):
                yield from _parameters(f"{place}.{name}", getattr(member, "__func__", member))
    yield from (f"{place} is a {base.__name__}" for base in kind.__mro__[1:] if base is lenscast.LenscastError)


@cache
def _documented():
    text = "".join(page.read_text(encoding="utf-8") for page in sorted(_MANUAL.glob("*.md")))
    code = "".join(re.findall(r"```python.*?```|`[^`\n]+`", text, re.DOTALL))
    return set(re.findall(r"\w+", code))


def _parameters(place, function):
    """A new parameter changes no line, unless it is required or pushes others along."""
    try:
        parameters = [each for each in inspect.signature(function).parameters.values() if each.name != "self"]
    except (TypeError, ValueError):  # a constant, or an exception without a constructor of its own
        return
    required = []
    for number, each in enumerate(parameters):
        name = {each.VAR_POSITIONAL: "*", each.VAR_KEYWORD: "**"}.get(each.kind, each.name)
        if each.default is each.empty and "*" not in name:
            required.append(name)
        at = "" if each.kind in (each.KEYWORD_ONLY, each.VAR_KEYWORD) else f" at {number}"
        yield f"{place}({name}{_default(each.default)}){at}"
    yield f"{place} needs ({', '.join(required)})"


def _default(value):
    return f"={value!r}" if isinstance(value, bool | int | float | str | tuple | None) else ""


def _flags(command=None, place="command lenscast"):
    command = command or typer.main.get_command(cli.app)
    kinds = typing.get_type_hints(inspect.unwrap(command.callback)) if command.params else {}
    arguments, required = [each for each in command.params if each.param_type_name == "argument"], []
    for each in command.params:
        for name in [f"argument {arguments.index(each) + 1}"] if each in arguments else each.opts:
            required += [name] * each.required
            yield f"{place} {name}{_default(getattr(each.default, 'value', each.default))}"
            yield from _values(f"{place} {name}", kinds[each.name])
            if each.envvar:
                yield f"{place} {name} from ${each.envvar}"
    yield f"{place} needs ({', '.join(required)})"
    for name, below in getattr(command, "commands", {}).items():
        yield from _flags(below, f"{place} {name}")


def _settings():
    yield from _fields("setting ", lenscast.Config)
    for name in OPS:
        yield from (f"pipeline op {name}", *_fields(f"pipeline op {name}.", OPS[name]))
    for name, op in REGISTERED.items():
        yield f"chain op {name}"
        if issubclass(op, BaseModel):
            yield from _fields(f"chain op {name}.", op)
            yield from (f"chain op {name}.{key} at {number}" for number, key in enumerate(op.model_fields))
    named = {"task": TASKS, "target": TARGETS, "format": FORMATS, "written format": writers._WRITERS}
    yield from (f"{kind} {name}" for kind, names in (named | {"backbone": CATALOG}).items() for name in names)


def _fields(prefix, model):
    for name, field in model.model_fields.items():
        yield from _values(prefix + (field.alias or name), field.annotation)


def _values(place, kind):
    """What a setting or a flag takes. It may come to take more."""
    origin, parts = typing.get_origin(kind), typing.get_args(kind)
    if origin is typing.Literal:
        yield from (f"{place} may be {choice!r}" for choice in parts)
    elif isinstance(kind, EnumType):
        yield from (f"{place} may be {choice.value!r}" for choice in kind)
    elif origin is typing.Annotated:
        yield from _values(place, parts[0])
    elif origin in (typing.Union, type(int | None)):
        yield from (line for part in parts for line in _values(place, part))
    elif not origin and inspect.isclass(kind) and issubclass(kind, BaseModel):
        yield from _fields(f"{place}.", kind)
    elif kind is not type(None):
        yield f"{place}: {(origin or kind).__name__}"


def _printed(folder, pinning):
    """Building every backbone to time it would take long, and has no bearing on the keys."""
    with chdir(folder), patch.object(timing, "measure_latencies", lambda progress: dict.fromkeys(CATALOG, 1.0)):
        for line in _COMMANDS.strip().splitlines():
            words = line.split()
            with redirect_stdout(io.StringIO()) as printed:
                cli.app([*words, "--json"], standalone_mode=False)
            yield from _keys(f"json {words[0]} ", json.loads(printed.getvalue()), pinning, words[0] not in _VARYING)


def _served(folder, pinning):
    for route in application(lenscast.Pipeline(folder / "pipeline", trust=True), Limits()).routes:
        yield from (f"route {method} {route.path}" for method in route.methods - {"HEAD"})
    image, model = (folder / "scene.png").read_bytes(), "/v2/models/everything"
    tensor = {"name": "image", "datatype": "BYTES", "shape": [1], "data": [base64.b64encode(image).decode()]}
    requests = {"/predict": image, f"{model}/infer": json.dumps({"inputs": [tensor]}).encode()}
    requests |= dict.fromkeys(["/stats", "/v2", "/v2/health/live", "/v2/health/ready", model, f"{model}/ready"])
    with running(folder / "pipeline", "--trust") as server:
        for path, body in [*requests.items(), ("/predict", b"")]:
            reply = server.send(path, body)
            yield from _keys(f"reply {reply.status} {path} ", reply.json, pinning, typed=path != "/stats")
        for name, kind in re.findall(r"# TYPE (lenscast_\w+) (\w+)", server.send("/metrics").body.decode()):
            if not name.endswith("_created"):
                yield f"metric {name}: {kind}"


def _keys(place, value, pinning, typed):
    """The path to each key, with its type. Where the keys are the names of classes, ops or settings, they are data."""
    if isinstance(value, list):
        yield from (line for each in value for line in _keys(f"{place.rstrip('.')}[].", each, pinning, typed))
    for key, part in value.items() if isinstance(value, dict) else ():
        kind = {bool: "boolean", int: "number", float: "number", str: "string", list: "list", dict: "object"}
        has_type = typed and part is not None
        if has_type:
            yield f"{place}{key}: {kind[type(part)]}"
        if not (has_type and pinning):
            yield place + key
        if key not in ("scores", "areas", "times_ms", "earlier", "differences", "parameters"):
            yield from _keys(f"{place}{key}.", part, pinning, typed)
