"""A real station on a thread or in a process, with a real broker, a PLC's client and a streamed camera on loopback."""

import csv
import json
import os
import queue
import random
import shutil
import socket
import subprocess
import sys
import threading
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, contextmanager, suppress
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from types import SimpleNamespace

from paho.mqtt.client import Client
from paho.mqtt.enums import CallbackAPIVersion
from pymodbus.client import ModbusTcpClient

from lenscast.serve.line.handshake import REGISTERS, State
from lenscast.serve.line.inspection import Inspection
from lenscast.serve.line.watch import watch
from support import tiny_bundles as tiny

MOSQUITTO = shutil.which("mosquitto", path=f"{os.environ['PATH']}{os.pathsep}/usr/sbin")
PATIENCE = 120
GOOD, BAD = tiny.scene(), tiny.scene([("red", [32, 32, 96, 96])])


def inspector(folder):
    """It passes GOOD and rejects BAD."""
    return tiny.detector(folder, inspects=True)


def until(condition):
    deadline = time.perf_counter() + PATIENCE
    while not (value := condition()):
        assert time.perf_counter() < deadline
        time.sleep(0.005)
    return value


def rows(out):
    with suppress(FileNotFoundError), (out / "results.csv").open(encoding="utf-8-sig", newline="") as file:
        return list(csv.DictReader([line for line in file if line.endswith("\n")]))  # one may be half written
    return []


def free_port():
    """It lies below the ports that the system hands out, so it stays free while its server is away."""
    while True:
        port = random.SystemRandom().randrange(10_000, 20_000)
        with suppress(OSError), socket.create_server(("127.0.0.1", port)):
            return port


@contextmanager
def watching(model, source, **options):
    inspections, statuses, addresses, stop = queue.SimpleQueue(), [], [], threading.Event()

    options.setdefault("timeout", PATIENCE)

    def listener(event):
        inspections.put(event) if isinstance(event, Inspection) else statuses.append(event)

    with ThreadPoolExecutor(1) as pool:
        try:
            done = pool.submit(watch, model, source, listener=listener, ready=addresses.append, stop=stop, **options)
            until(lambda: statuses or (done.done() and done.result()))
            yield SimpleNamespace(
                next=lambda: inspections.get(timeout=PATIENCE),
                statuses=statuses,
                **addresses[0],
            )
        finally:
            stop.set()
        done.result()


@contextmanager
def started(*command, **options):
    with subprocess.Popen(list(map(str, command)), **{"stderr": subprocess.DEVNULL} | options) as process:
        try:
            yield process
        finally:
            process.kill()


def watch_process(*arguments, **options):
    return started(sys.executable, "-m", "lenscast_studio", "watch", "--quiet", *arguments, **options)


@contextmanager
def broker(folder, port, *settings):
    user = ["user root"] if os.geteuid() == 0 else []
    lines = [*user, f"listener {port} 127.0.0.1", *(settings or ["allow_anonymous true"])]
    (folder / "mosquitto.conf").write_text("\n".join(lines) + "\n")
    with started(MOSQUITTO, "-c", folder / "mosquitto.conf") as process:

        def listens():
            assert process.poll() is None
            with socket.socket() as probe:
                return probe.connect_ex(("127.0.0.1", port)) == 0

        until(listens)
        yield process


@contextmanager
def subscribed(port, topic, client=None):
    """Gives a function that waits for the next message's JSON."""
    messages, done = queue.SimpleQueue(), threading.Event()
    client = client or Client(CallbackAPIVersion.VERSION2)
    client.on_connect = lambda *_: client.subscribe(topic, qos=1)
    client.on_subscribe = lambda *_: done.set()
    client.on_message = lambda _, __, message: messages.put(json.loads(message.payload))
    client.connect("127.0.0.1", port)
    client.loop_start()
    try:
        assert done.wait(PATIENCE)
        yield lambda: messages.get(timeout=PATIENCE)
    finally:
        client.disconnect()
        client.loop_stop()


class Plc(ModbusTcpClient):
    def __init__(self, address):
        host, port = address.split(":")
        super().__init__(host, port=int(port), timeout=PATIENCE)

    def read(self):
        words = self.read_holding_registers(0, count=REGISTERS).registers
        number, *counts = (high << 16 | low for high, low in zip(words[5::2], words[6::2], strict=True))
        return SimpleNamespace(state=State(words[1]), fault=words[2], beats=words[3], number=number, counts=counts)

    def wait(self, bit):
        return until(lambda: bit in (now := self.read()).state and now)

    def inspect(self, after_trigger=lambda: None):
        self.wait(State.READY)
        self.write_coil(0, True)
        after_trigger()
        result = self.wait(State.RESULT_VALID)
        self.write_register(0, 0b10)
        self.write_register(0, 0)
        return result


@contextmanager
def streaming(port, picture):
    """A camera's Motion JPEG stream of whatever `picture()` gives."""
    ending = threading.Event()

    class Stream(BaseHTTPRequestHandler):
        def do_GET(self):
            self.send_response(200)
            self.send_header("Content-Type", "multipart/x-mixed-replace; boundary=frame")
            self.end_headers()
            with suppress(ConnectionError):
                while not ending.wait(0.02):
                    data = tiny.encoded(picture(), "JPEG", quality=100, subsampling=0)
                    head = f"--frame\r\nContent-Type: image/jpeg\r\nContent-Length: {len(data)}\r\n\r\n"
                    self.wfile.write(head.encode() + data + b"\r\n")

        def log_message(self, *_):
            pass

    with ExitStack() as stack:
        server = stack.enter_context(ThreadingHTTPServer(("127.0.0.1", port), Stream))
        threading.Thread(target=server.serve_forever, args=(0.02,), daemon=True).start()
        stack.callback(server.shutdown)
        stack.callback(ending.set)
        yield
