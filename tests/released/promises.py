"""Today's interfaces, as a line for each fact, and which of those facts the user manual shows. See README.md."""

import base64
import inspect
import io
import json
import re
import typing
from contextlib import chdir, redirect_stdout, suppress
from enum import EnumType
from importlib import import_module
from unittest.mock import patch

import typer
from pydantic import BaseModel

import lenscast
from lenscast.aug.catalog import REGISTERED
from lenscast.backbones.catalog import CATALOG
from lenscast.cast.targets import TARGETS
from lenscast.datasets.formats import FORMATS
from lenscast.labels.task_spec import TASKS
from lenscast.serve.ops import OPS
from lenscast_studio import cli
from released import files
from support.servers import running

FILE = files.HERE / "promises.txt"
_DOCS = files.HERE.parents[1] / "docs"
_FOR_DEVELOPERS = "architecture.md", "extending.md", "figures.md"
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
_VARYING = "doctor", "compare", "/stats"  # whether a value is null depends on the computer or on timing


def pinned():
    return set(FILE.read_text(encoding="utf-8").splitlines())


def today(scratch, pinning=False):
    """The lines that hold today. For `pinning`, only those that the manual shows."""
    return {line for line, is_shown in _facts(scratch, _DOCS).items() if is_shown or not pinning}


def _facts(scratch, docs):
    """Maps each line that holds today to whether the manual shows it."""
    folder, manual = files.unpacked(files.ZIPS[0], scratch / "release"), Manual.read(docs)
    listed = dict.fromkeys([*_flags(), *_choices()], True)  # the manual leaves these to `--help` and `backbones`
    found = *_python(docs, manual), *_settings(manual), *_printed(folder), *_served(folder, manual)
    return dict(found) | listed


def _python(docs, manual):
    """The manual makes every name in these modules' `__all__` public."""
    page = (docs / "python.md").read_text(encoding="utf-8")
    first_cells = " ".join(re.findall(r"^\| (.*?) \|", page, re.MULTILINE))
    modules = map(import_module, re.findall(r"`(lenscast(?:\.\w+)*)`", first_cells))
    public = [(module.__name__, name, getattr(module, name)) for module in modules for name in module.__all__]
    classes = {value for *_, value in public if inspect.isclass(value)}
    for module, name, value in public:
        place = f"python {module}.{name}"
        yield place, True
        yield from _parameters(place, value, name, manual)
        if inspect.isclass(value):
            yield from _members(place, value, name, manual)
        elif inspect.isfunction(value):
            result = inspect.signature(value).return_annotation
            for kind in filter(_is_ours, typing.get_args(result) or [result]):
                if kind not in classes:
                    yield from _members(f"{place}()", kind, name, manual)


def _is_ours(value):
    return inspect.isclass(value) and value.__module__.startswith("lenscast")


def _members(place, kind, owner, manual):
    """`owner` is the name by which the manual knows the class: its own, or that of the function that returns it."""
    names = set()
    for base in filter(_is_ours, kind.__mro__):
        names |= {*vars(base), *inspect.get_annotations(base)}
        with suppress(OSError):
            names |= set(re.findall(r"self\.(\w+)(?=[\w., ]*(?::[^=\n]+)? = )", inspect.getsource(base)))
    about = manual.about(owner)
    for name in names:
        if name == "__call__" or not name.startswith("_"):
            shown = about.shows_member(owner, name)
            yield f"{place}.{name}", shown
            if inspect.isroutine(inspect.getattr_static(kind, name, None)) and hasattr(kind, name):
                for line, has in _parameters(f"{place}.{name}", getattr(kind, name), name, about):
                    yield line, shown and (has or " needs " in line)  # an override relies on the number of arguments
    if lenscast.LenscastError in kind.__mro__[1:]:
        yield f"{place} is a LenscastError", True


def _parameters(place, function, name, manual):
    """A new parameter changes no line, unless it is required or pushes others along."""
    try:
        parameters = [each for each in inspect.signature(function).parameters.values() if each.name != "self"]
    except (TypeError, ValueError):  # a constant, or an exception without a constructor of its own
        return
    calls = list(manual.calls(name))
    positions = max((count for count, _ in calls), default=0)
    named = manual.listed_with(name).words.union(*(keywords for _, keywords in calls))
    required = 0
    for number, each in enumerate(parameters):
        is_variadic = each.kind in (each.VAR_POSITIONAL, each.VAR_KEYWORD)
        required += each.default is each.empty and not is_variadic
        if not is_variadic:
            default = "" if each.default in (None, ()) else _default(each.default)
            yield f"{place}({each.name}{default})", each.name in named
        if each.kind not in (each.KEYWORD_ONLY, each.VAR_KEYWORD):
            yield f"{place}({each.name}) at {number}", number < positions and each.name in named
            yield f"{place} takes an argument at {number}", number < positions and each.name not in named
    yield f"{place} needs {required}", bool(calls)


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


def _choices():
    written = [name for name in FORMATS if FORMATS[name].writer]
    named = {"task": TASKS, "target": TARGETS, "format": FORMATS, "written format": written}
    yield from (f"{kind} {name}" for kind, names in (named | {"backbone": CATALOG}).items() for name in names)


def _settings(manual):
    """A line is shown if the manual has the setting's name and any choice that the line gives."""
    lines = list(_fields("setting ", lenscast.Config))
    for kind, ops in ("pipeline op", OPS), ("chain op", REGISTERED):
        for name in ops:
            lines.append(f"{kind} {name}")
            if issubclass(ops[name], BaseModel):
                lines += _fields(f"{kind} {name}.", ops[name])
    words = set(re.findall(r"\w+", " ".join(each.text for each in manual.passages)))
    for line in lines:
        place, _, choice = line.partition(": ")[0].partition(" may be ")
        yield line, {re.findall(r"\w+", place)[-1], *re.findall(r"\w+", choice)} <= words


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
        if origin is list and place.startswith("command "):  # a flag that may be repeated may also be given once
            yield from _values(place, parts[0])


def _printed(folder):
    """Building every backbone to time it would take long, and has no bearing on the keys."""
    latencies = patch("lenscast.backbones.build.measure_latencies", lambda progress: dict.fromkeys(CATALOG, 1.0))
    with chdir(folder), latencies:
        for line in _COMMANDS.strip().splitlines():
            words = line.split()
            with redirect_stdout(io.StringIO()) as printed:
                cli.app([*words, "--json"], standalone_mode=False)
            keys = _keys(f"json {words[0]} ", json.loads(printed.getvalue()), (), words[0] not in _VARYING)
            yield from ((line, True) for line, _ in keys)


def _served(folder, manual):
    image, model = (folder / "scene.png").read_bytes(), "/v2/models/everything"
    tensor = {"name": "image", "datatype": "BYTES", "shape": [1], "data": [base64.b64encode(image).decode()]}
    requests = {"/predict": image, f"{model}/infer": json.dumps({"inputs": [tensor]}).encode()}
    requests |= dict.fromkeys(["/stats", "/v2", "/v2/health/live", "/v2/health/ready", model, f"{model}/ready"])
    with running(folder / "pipeline", "--trust") as server:
        for path, body in [*requests.items(), ("/predict", b"")]:
            reply = server.send(path, body)
            shown = manual.about("predict").words | manual.naming(path).words
            for line, has in _keys(f"reply {reply.status} {path} ", reply.json, shown, path not in _VARYING):
                yield line, has or (path.startswith("/v2") and ": " in line)  # KServe's protocol fixes these keys
        pages = [path for path in ("/docs", "/openapi.json", "/metrics") if server.send(path).status == 200]
        for path, methods in ({path: ["get"] for path in pages} | server.send("/openapi.json").json["paths"]).items():
            is_shown = re.sub(r"{(\w+)}", lambda name: name[1].upper(), path) in manual.code.split()
            yield from ((f"route {method.upper()} {path}", is_shown) for method in methods)
        for name, kind in re.findall(r"# TYPE (lenscast_\w+) (\w+)", server.send("/metrics").body.decode()):
            yield f"metric {name}: {kind}", name in manual.words


def _keys(place, value, shown, typed):
    """The path to each key, with its type. Where the keys are the names of classes, ops or settings, they are data."""
    if isinstance(value, list):
        yield from (line for each in value for line in _keys(f"{place.rstrip('.')}[].", each, shown, typed))
    for key, part in value.items() if isinstance(value, dict) else ():
        kind = {bool: "boolean", int: "number", float: "number", str: "string", list: "list", dict: "object"}
        has_type = typed and part is not None
        if has_type:
            yield f"{place}{key}: {kind[type(part)]}", key in shown
        yield place + key, key in shown and not has_type
        if key not in ("scores", "areas", "times_ms", "earlier", "differences", "parameters"):
            yield from _keys(f"{place}{key}.", part, shown if key in shown else (), typed)


class Passage(typing.NamedTuple):
    """One paragraph, table row or example."""

    text: str
    code: str
    kind: str
    section: tuple[str, int]


class Manual:
    """Finds what the manual, or some passages of it, show as code."""

    def __init__(self, passages):
        self.passages = passages
        self.code = "\n".join(passage.code for passage in passages)
        self.words = set(re.findall(r"\w+", self.code))

    @classmethod
    def read(cls, folder):
        pages = [page for page in sorted(folder.glob("*.md")) if page.name not in _FOR_DEVELOPERS]
        return cls([each for page in pages for each in _passages(page.name, page.read_text(encoding="utf-8"))])

    def naming(self, name):
        """The passages that have `name` in their code."""
        pattern = re.compile(rf"(?<![\w/-]){re.escape(name)}(?![\w/-])")
        return Manual([each for each in self.passages if name in each.code and pattern.search(each.code)])

    def about(self, name):
        """The table rows that name it, and the whole sections whose text or examples do."""
        naming = self.naming(name).passages
        sections = {each.section for each in naming if each.kind != "row"}
        return Manual([each for each in self.passages if each.section in sections or each in naming])

    def listed_with(self, name):
        """The paragraphs and table rows that name it. The words of examples are mostly variables."""
        return Manual([each for each in self.naming(name).passages if each.kind != "example"])

    def shows_member(self, owner, name):
        """Whether it is listed beside its owner, or is used as an attribute or a method in a section about it."""
        used = rf"(?<!lenscast)\.{name}\b|(?<![\w.])(?<!def ){name}\("
        return name in self.listed_with(owner).code.split() or bool(re.search(used, self.about(owner).code))

    def calls(self, name):
        """For each signature or call of `name`: how many positions it shows, and the parameters that it names."""
        for passage in self.naming(name).passages:
            for start in re.finditer(rf"\b{name}\(", passage.code):
                arguments = _arguments(passage.code[start.end() :])
                if passage.kind == "example":
                    keywords = {each.partition("=")[0] for each in arguments if "=" in each}
                    yield len(arguments) - len(keywords), keywords
                else:
                    yield [*arguments, "*"].index("*"), {each.partition("=")[0] for each in arguments}


def _passages(page, text):
    section = 0
    for part in re.findall(r"^```.*?^```|^[|#][^\n]*|(?:^[^\n]+\n)+", text, re.DOTALL | re.MULTILINE):
        section += part.startswith("## ")
        if part.startswith("```"):
            yield Passage(part, part, "example", (page, section))
        else:
            code = "\n".join(re.findall(r"`([^`]+)`", part))
            yield Passage(part, code, "row" if part.startswith("|") else "paragraph", (page, section))


def _arguments(text):
    """Splits at the outermost commas, up to the closing parenthesis."""
    outermost, depth = "", 0
    for character in re.sub(r'"[^"\n]*"', "_", text):
        depth += (character in "([{") - (character in ")]}")
        if depth < 0:
            break
        outermost += character if depth == 0 else "_"
    return [each for each in map(str.strip, outermost.split(",")) if each not in ("", "self", "...")]
