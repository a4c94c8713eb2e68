"""The exported files are run as they are: the unit's command for each replica, and the nginx file in a real nginx."""

import configparser
import itertools
import json
import os
import random
import re
import shlex
import shutil
import socket
import subprocess
import sys
import threading
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, contextmanager, suppress
from importlib import metadata

import pytest
import yaml
from packaging.requirements import Requirement
from packaging.utils import canonicalize_name

from lenscast.core.errors import LenscastError
from lenscast.serve import Client, ServerError
from lenscast.serve.chain import chain
from lenscast.serve.definition import Definition, PipelineStep
from lenscast.serve.deploy import write_deployment
from lenscast.serve.export import export_pipeline
from lenscast.serve.limits import Limits
from support import line
from support import tiny_bundles as tiny

NGINX = shutil.which("nginx", path=f"{os.environ['PATH']}{os.pathsep}/usr/sbin")
needs_nginx = pytest.mark.skipif(not NGINX, reason="nginx is not installed")
TOKEN = "a-token"
AWKWARD = 'Größe "$x" %i; {a} #1 ' + "long " * 20


def three_free_ports():
    """The first of them. They lie below the ports that the system hands out, so no other test gets one meanwhile."""
    while True:
        port = random.SystemRandom().randrange(20_000, 30_000)
        with suppress(OSError), ExitStack() as stack:
            for each in range(port, port + 3):
                stack.enter_context(socket.create_server(("127.0.0.1", each)))
            return port


def wait_for(condition, *alive):
    deadline = time.perf_counter() + 120
    while not condition():
        assert time.perf_counter() < deadline and all(process.poll() is None for process in alive)
        time.sleep(0.05)


@contextmanager
def started(command, **options):
    with subprocess.Popen(command, **options) as process:
        try:
            yield process
        finally:
            process.kill()


def nginx_command(folder, site):
    """One process, with all its files under `folder`, so that it needs no privileges."""
    temporary = "".join(f"{kind}_temp_path {kind};" for kind in ("client_body", "proxy", "fastcgi", "uwsgi", "scgi"))
    shutil.copy(site, folder / "site.conf")
    main = "daemon off; master_process off; pid pid; error_log stderr; events {}"
    (folder / "nginx.conf").write_text(f"{main} http {{ access_log off; {temporary} include site.conf; }}")
    return [NGINX, "-p", folder, "-c", folder / "nginx.conf"]


def unit_of(folder):
    unit = configparser.ConfigParser(interpolation=None)
    unit.read(folder.glob("deploy/*@.service"))
    return unit["Service"]


def absent_modules(requirements):
    """Those that are installed here, but would not be after installing only the requirements."""
    stand_ins = {"opencv-python-headless": "opencv-python", "onnxruntime": "onnxruntime-gpu"}
    waiting, present = re.findall(r"^[\w-]+", requirements.read_text(), re.MULTILINE), {"lenscast"}
    waiting += [stand_ins[name] for name in waiting if name in stand_ins]
    while waiting:
        if (name := canonicalize_name(waiting.pop())) not in present:
            present.add(name)
            with suppress(metadata.PackageNotFoundError):
                needs = map(Requirement, metadata.requires(name) or ())
                waiting += [need.name for need in needs if not need.marker or need.marker.evaluate({"extra": ""})]
    owners = metadata.packages_distributions()
    return [module for module in owners if not present & set(map(canonicalize_name, owners[module]))]


def lean_command(folder):
    absent = absent_modules(folder / "deploy" / "requirements.txt")
    assert {"torch", "PySide6"} <= set(absent)
    script = f"import sys; sys.modules.update(dict.fromkeys({absent})); from lenscast_studio.cli import main; main()"
    return [sys.executable, "-c", script]


def replica_command(folder, port):
    unit = unit_of(folder)
    variable, value = unit["Environment"].split("=")
    _, *arguments = shlex.split(unit["ExecStart"].replace(f"${{{variable}}}", value).replace("%i", str(port)))
    arguments[1] = folder / "pipeline.toml"
    return [*lean_command(folder), *arguments]


@needs_nginx
def test_no_request_fails_while_replicas_behind_nginx_are_stopped_and_killed(tmp_path):
    port, folder = three_free_ports(), tmp_path / "exported"
    models = tiny.detector(tmp_path / "models" / "find"), tiny.classifier(tmp_path / "models" / "name")
    export = ["serve", "--model", *models, "--export", folder, "--port", str(port), "--max-body-mb", "1.5"]
    subprocess.run([sys.executable, "-m", "lenscast_studio", *export], check=True, timeout=120)
    shutil.rmtree(tmp_path / "models")
    answered, ending, numbers = [], threading.Event(), itertools.count()

    def at(number):
        return stack.enter_context(Client(f"http://127.0.0.1:{port + number}", TOKEN))

    def replica(number):
        options = {"env": os.environ | {"LENSCAST_TOKEN": TOKEN}, "stderr": subprocess.DEVNULL}
        process = stack.enter_context(started(replica_command(folder, port + number), **options))
        wait_for(at(number).ready, process)
        return process

    def call():
        with Client(f"http://127.0.0.1:{port}", TOKEN) as client:
            while not ending.is_set():
                number = next(numbers)
                colour, box = list(tiny.COLOURS)[number % 3], [16 * (number % 11), 32, 16 * (number % 11) + 48, 96]
                answer = client.predict(tiny.encoded(tiny.scene([(colour, box)])), log_id=f"call {number}")
                (found,) = answer["objects"]
                assert (answer["log_id"], found["label"]) == (f"call {number}", colour)
                assert found["box"] == pytest.approx(box, abs=1)
                answered.append(number)

    def keep_loaded(*sharing):
        """Until each of these replicas has answered many more."""
        for client in map(at, sharing):
            goal = client.stats()["requests"] + 30
            wait_for(lambda: client.stats()["requests"] >= goal or any(c.done() for c in callers))  # noqa: B023

    with ExitStack() as stack:
        first, second = replica(1), replica(2)
        nginx = stack.enter_context(started(nginx_command(tmp_path, folder / "deploy" / "lenscast-pipeline.conf")))
        wait_for(at(0).ready, nginx)
        pool = stack.enter_context(ThreadPoolExecutor(6))
        stack.callback(ending.set)
        callers = [pool.submit(call) for _ in range(6)]
        keep_loaded(1, 2)
        first.terminate()
        assert first.wait(120) == 0
        keep_loaded(2)
        first = replica(1)
        keep_loaded(1, 2)
        second.kill()
        keep_loaded(1)
        ending.set()
        for caller in callers:
            caller.result()
        assert sorted(answered) == list(range(next(numbers)))

        def refusal(client, body, log_id="refused"):
            with pytest.raises(ServerError) as caught:
                client.predict(body, log_id=log_id)
            return caught.value.status, str(caught.value)

        assert refusal(stack.enter_context(Client(at(0).url)), b"x")[0] == 401
        assert refusal(at(0), bytes(1_200_000))[0] == 400  # over nginx's own default
        assert refusal(at(0), bytes(1_600_000)) == (413, "The request is larger than 1572864 bytes.")
        first.kill()
        first.wait()
        assert refusal(at(0), b"x", 'a "quoted\\" id') == (503, "No replica is running.")


def test_the_stations_unit_runs_with_only_the_requirements(tmp_path):
    folder, unit = tmp_path / "exported", configparser.ConfigParser(interpolation=None)
    definition = chain([line.inspector(tmp_path / "model")])
    export_pipeline(definition, folder, lambda draft: write_deployment(draft, definition, 8000, Limits()))
    unit.read(folder.glob("deploy/*-watch.service"))
    (tmp_path / "camera").mkdir()
    (tmp_path / "camera" / "part.png").write_bytes(tiny.encoded(line.GOOD))
    values = {"${SOURCE}": tmp_path / "camera", "${TRIGGER}": "every", "%S/lenscast-pipeline": tmp_path / "out"}
    _, *arguments = (values.get(word, word) for word in shlex.split(unit["Service"]["ExecStart"]))
    arguments[1] = folder
    links = {"LENSCAST_MODBUS": "0", "LENSCAST_MQTT": f"mqtt://127.0.0.1:{line.free_port()}"}
    subprocess.run([*lean_command(folder), *arguments, "--count", "1"], check=True, env=os.environ | links, timeout=120)
    assert line.rows(tmp_path / "out")[0]["passes"] == "true"


@pytest.fixture
def awkward(tmp_path):
    definition = chain([tiny.classifier(tmp_path / "model")]).model_copy(update={"name": AWKWARD})
    write_deployment(tmp_path, definition, 8000, Limits(body_mb=2, seconds=7.5))
    return tmp_path


@needs_nginx
def test_nginx_takes_the_file_of_a_pipeline_with_any_name(awkward):
    (site,) = awkward.glob("deploy/*.conf")
    site.write_text(site.read_text().replace(":8000", f":{three_free_ports()}"))  # the check listens for a moment
    subprocess.run([*nginx_command(awkward, site), "-t"], check=True, timeout=60)


@pytest.mark.skipif(not shutil.which("systemd-analyze"), reason="systemd is not installed")
@pytest.mark.parametrize("kind", ["@", "-watch"])
def test_systemd_finds_no_fault_in_the_unit(awkward, kind):
    (unit,) = awkward.glob(f"deploy/*{kind}.service")
    unit.write_text(unit.read_text().replace("/opt/lenscast/venv/bin/lenscast", "/bin/true"))  # it has to exist
    done = subprocess.run(["systemd-analyze", "verify", unit], capture_output=True, text=True, timeout=60)
    assert done.returncode == 0 and "lenscast" not in done.stderr


def test_the_kubernetes_files_agree_with_each_other_and_with_the_unit(awkward):
    deployment, service, budget = yaml.safe_load_all((awkward / "deploy" / "kubernetes.yaml").read_text())
    assert re.fullmatch(r"[a-z]([-a-z0-9]{0,61}[a-z0-9])?", service["metadata"]["name"])
    pod = deployment["spec"]["template"]
    assert pod["metadata"]["labels"] == service["spec"]["selector"] == budget["spec"]["selector"]["matchLabels"]
    (container,) = pod["spec"]["containers"]
    command = json.loads((awkward / "deploy" / "Dockerfile").read_text().partition("ENTRYPOINT")[2])
    options = dict(zip(command[3::2], command[4::2], strict=True))
    assert int(options["--port"]) == container["ports"][0]["containerPort"]
    assert (options["--max-body-mb"], options["--timeout"]) == ("2", "7.5")
    assert command[7:] == shlex.split(unit_of(awkward)["ExecStart"])[7:]
    assert pod["spec"]["terminationGracePeriodSeconds"] > 7.5 + int(
        container["lifecycle"]["preStop"]["exec"]["command"][1]
    )


def test_only_a_pipeline_with_code_of_its_own_is_started_with_trust(awkward):
    assert "--trust" not in unit_of(awkward)["ExecStart"]
    (folder := awkward / "other").mkdir()
    step = PipelineStep(name="own", op="python", settings={"code": "own.py", "class": "Own"})
    write_deployment(folder, Definition(steps=[step]), 8000, Limits())
    assert "--trust" in unit_of(folder)["ExecStart"] and "--trust" in (folder / "deploy" / "README.md").read_text()


@pytest.mark.parametrize("port", [0, 65534])
def test_a_port_that_leaves_none_for_the_replicas_is_refused(tmp_path, port):
    with pytest.raises(LenscastError, match="Choose a port"):
        write_deployment(tmp_path, Definition(), port, Limits())
