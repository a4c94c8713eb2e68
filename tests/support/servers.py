"""The real `lenscast serve`, on a free port of loopback."""

import http.client
import json
import subprocess
import sys
import tempfile
from contextlib import closing, contextmanager
from pathlib import Path
from typing import NamedTuple
from urllib.parse import urlsplit


class Reply(NamedTuple):
    status: int
    headers: http.client.HTTPMessage
    body: bytes

    @property
    def json(self):
        return json.loads(self.body)


class Server(NamedTuple):
    url: str
    process: subprocess.Popen
    log: Path

    @property
    def address(self):
        return urlsplit(self.url).netloc

    def connect(self):
        return http.client.HTTPConnection(self.address, timeout=120)

    def send(self, path, body=None, headers=None):
        with closing(self.connect()) as connection:
            connection.request("GET" if body is None else "POST", path, body, headers or {})
            reply = connection.getresponse()
            return Reply(reply.status, reply.headers, reply.read())


@contextmanager
def running(*arguments, **options):
    command = [sys.executable, "-m", "lenscast_studio", "serve", "--port", "0", "--json", *map(str, arguments)]
    with tempfile.TemporaryDirectory() as folder:
        log = Path(folder, "log")
        with (
            log.open("wb") as file,
            subprocess.Popen(command, stdout=subprocess.PIPE, stderr=file, **options) as process,
        ):
            try:
                line = process.stdout.readline()
                assert line, log.read_text()
                yield Server(json.loads(line)["url"], process, log)
            finally:
                process.kill()
