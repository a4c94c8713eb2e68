"""Who may reach the real server, and for how long. Every connection goes to its own port on loopback."""

import socket
import sys
from contextlib import ExitStack, suppress

import pytest

from support.servers import running
from support.tiny_bundles import encoded, page

SIGN = encoded(page(["RGB"]))
HEAD = b"POST /predict HTTP/1.1\r\nHost: localhost\r\n"
STALLS = {
    "nothing": b"",
    "empty lines": b"\r\n",
    "half of the headers": HEAD,
    "half of the body": HEAD + b"Content-Length: 9\r\n\r\nhalf",
    "half of a second request": b"GET /v2 HTTP/1.1\r\nHost: localhost\r\n\r\nGET /",
}


def connect(server, sent):
    connection = socket.create_connection(("127.0.0.1", int(server.url.rpartition(":")[2])), timeout=60)
    connection.sendall(sent)
    return connection


@pytest.fixture(scope="module")
def server(bundles):
    with running("--model", bundles / "line_reader", "--allow-host", "Line.example") as server:
        yield server


def test_stalled_connections_are_closed_and_an_idle_one_is_kept(server):
    with ExitStack() as stack:
        kept = server.connect()
        stack.callback(kept.close)
        kept.request("POST", "/predict", SIGN)
        assert kept.getresponse().read()
        stalled = [stack.enter_context(connect(server, sent)) for sent in STALLS.values()]
        for connection in stalled:
            with suppress(ConnectionError):  # but not a timeout
                while connection.recv(4096):
                    pass
        kept.request("POST", "/predict", SIGN)
        assert kept.getresponse().status == 200
    assert server.send("/stats").json["in_flight"] == 0


@pytest.mark.skipif(sys.platform == "win32", reason="it has no limit on open files")
def test_more_idle_connections_than_open_files_do_not_block_it(bundles):
    import resource

    def limit():
        resource.setrlimit(resource.RLIMIT_NOFILE, (256, 256))

    with running("--model", bundles / "line_reader", preexec_fn=limit) as server, ExitStack() as stack:
        for _ in range(300):  # idle after a request, which no timeout ends soon
            assert stack.enter_context(connect(server, b"GET /v2 HTTP/1.1\r\n\r\n")).recv(12) == b"HTTP/1.1 200"
        for number in range(300):
            stack.enter_context(connect(server, HEAD * (number % 2)))
        assert server.send("/predict", SIGN).status == 200


@pytest.mark.parametrize(
    ("headers", "status"),
    [
        ({"Host": "localhost:9292"}, 200),
        ({"Host": "[::1]:9292"}, 200),
        ({"Host": socket.gethostname().upper()}, 200),
        ({"Host": "127.0.0.1:80", "Origin": "http://127.0.0.1:80"}, 200),
        ({"Host": "line.example", "Origin": "https://line.example"}, 200),
        ({"Origin": "https://line.example:8443"}, 200),
        ({"Host": "other.example"}, 403),
        ({"Host": "other.example:9292", "Origin": "http://other.example:9292"}, 403),
        ({"Host": "localhost.other.example"}, 403),
        ({"Host": "127.0.0.1.other.example"}, 403),
        ({"Host": "inspection"}, 403),
        ({"Origin": "https://other.example"}, 403),
        ({"Host": "localhost:9292", "Origin": "http://localhost:3000"}, 403),
        ({"Origin": "null"}, 403),
    ],
)
def test_without_a_token_foreign_hosts_and_origins_are_refused(server, headers, status):
    for reply in (server.send("/predict", SIGN, headers), server.send("/stats", None, headers)):
        assert reply.status == status
        assert status == 200 or "--allow-host" in reply.json["error"]


@pytest.mark.parametrize(
    ("flags", "statuses"), [(["--no-token"], [200, 200, 403]), (["--token", "sesame"], [200, 200, 200])]
)
def test_a_proxy_or_a_neighbour_may_use_its_own_name_for_the_server(bundles, flags, statuses):
    with running("--model", bundles / "line_reader", *flags) as server:
        names = "inspection:9292", "line-7.local", "models.example"
        sent = [{"Host": name, "Authorization": "Bearer sesame"} for name in names]
        assert [server.send("/predict", SIGN, headers).status for headers in sent] == statuses


def test_headers_and_body_leave_together_so_that_a_proxy_never_gets_half_a_response(server):
    for _ in range(50):
        with connect(server, HEAD + b"Content-Length: %d\r\n\r\n" % len(SIGN) + SIGN) as connection:
            assert connection.recv(65536).endswith(b"}")
