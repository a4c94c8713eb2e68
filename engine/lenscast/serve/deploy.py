"""The files that run an exported pipeline as an inspection station, or as replicas behind nginx or in Kubernetes."""

import math
import re
import unicodedata
from pathlib import Path

import jinja2

from lenscast.core import storage
from lenscast.core.environment import requirement
from lenscast.core.errors import LenscastError
from lenscast.labels.task_spec import TASKS, InputKind
from lenscast.runtime.bundle import Bundle
from lenscast.serve.bundles import open_bundle
from lenscast.serve.definition import Definition
from lenscast.serve.limits import KEEP_ALIVE_S, PORT, Limits
from lenscast.serve.ops import OPS
from lenscast_resources import FOLDER

_REPLICAS = 2
_LAST_PORT = 65535 - _REPLICAS
_MAX_NAME_LENGTH = 30  # it goes into the name of an nginx variable, and those have a limit
_SERVER_PACKAGES = (
    *("filelock", "httptools", "Jinja2", "numpy", "opencv-python-headless", "pi-heif", "pillow", "prometheus-client"),
    *("psutil", "pydantic", "python-multipart", "PyYAML", "starlette", "tomlkit", "typer", "uvicorn", "uvloop"),
    *("paho-mqtt", "pymodbus", "watchdog"),  # for `watch`
)
_RUNTIME_PACKAGES = {  # by export target
    "onnx": ["onnxruntime"],
    "onnx-file": ["onnxruntime", "onnx"],
    "pt2": ["torch"],
    "torchscript": ["torch"],
    "tensorrt": ["tensorrt"],
    "openvino": ["openvino"],
    "ncnn": ["ncnn"],
    "mnn": ["MNN"],
    "coreml": ["coremltools"],
}


def write_deployment(folder: Path, definition: Definition, port: int, limits: Limits) -> None:
    """Fill `deploy/` in an exported pipeline's folder. nginx takes `port`, and the replicas the ports after it."""
    if not 0 < port <= _LAST_PORT:
        raise LenscastError(f"Choose a port from 1 to {_LAST_PORT} for the export: its replicas take the next ones.")
    name = _slug(definition.name)
    service, own_code = f"lenscast-{name}", bool(definition.code_files())
    rows = any(step.op in TASKS and TASKS[step.op].input == InputKind.TABLE for step in definition.steps)
    variables = {
        "name": name,
        "service": service,
        "log_id": f"log_id_{name.replace('-', '_')}",
        "port": port,
        "replicas": range(port + 1, port + 1 + _REPLICAS),
        "container_port": PORT,
        "options": _limit_flags(limits) + ["--trust"] * own_code,
        "own_code": own_code,
        "rows": rows,
        "needs_gpu": "tensorrt" in _runtimes(definition),
        "body_bytes": limits.body_bytes,
        "keep_alive": KEEP_ALIVE_S - 15,
        "proxy_timeout": math.ceil(limits.seconds) + 5,  # seconds; so that the replica's own limit comes first
        "requirements": [
            requirement(name) for name in (*_SERVER_PACKAGES, *_runtimes(definition), *_op_packages(definition))
        ],
    }
    templates = jinja2.Environment(
        loader=jinja2.FileSystemLoader(FOLDER / "templates" / "deploy"),
        undefined=jinja2.StrictUndefined,
        trim_blocks=True,
        keep_trailing_newline=True,
    )
    renamed = {
        "unit.service": f"{service}@.service",
        "watch.service": f"{service}-watch.service",
        "nginx.conf": f"{service}.conf",
    }
    (folder / "deploy").mkdir()
    for file in templates.list_templates(filter_func=lambda file: not (rows and file == "watch.service")):
        storage.write_text(folder / "deploy" / renamed.get(file, file), templates.get_template(file).render(variables))


def _slug(name: str) -> str:
    """Return a name that needs no quoting in systemd, nginx, Kubernetes or a shell."""
    letters = unicodedata.normalize("NFKD", name).encode("ascii", "ignore").decode().lower()
    return "-".join(re.findall("[a-z0-9]+", letters))[:_MAX_NAME_LENGTH].rstrip("-") or "pipeline"


def _limit_flags(limits: Limits) -> list[str]:
    values = {
        "--max-body-mb": limits.body_mb,
        "--max-megapixels": limits.megapixels,
        "--max-queue": limits.queue,
        "--timeout": limits.seconds,
        "--workers": limits.workers,
    }
    return [word for flag, value in values.items() for word in (flag, f"{value:g}")]


def _op_packages(definition: Definition) -> list[str]:
    return sorted({package for step in definition.steps for package in OPS[step.op].packages})


def _runtimes(definition: Definition) -> list[str]:
    models = [step.model for step in definition.steps if step.model]
    targets = {open_bundle(model).manifest.target if Bundle.exists(model) else "onnx-file" for model in models}
    return sorted({package for target in targets for package in _RUNTIME_PACKAGES.get(target, ())})
