"""Against a real mosquitto."""

import ssl
import subprocess
from contextlib import closing

import pytest
from paho.mqtt.client import Client
from paho.mqtt.enums import CallbackAPIVersion

import lenscast
from lenscast.core.errors import LenscastError
from lenscast.runtime.frame_sources import Frame
from lenscast.serve.line import mqtt
from lenscast.serve.line.inspection import Inspection
from support import tiny_bundles as tiny
from support.line import BAD, GOOD, MOSQUITTO, broker, free_port, subscribed, until, watch_process

pytestmark = pytest.mark.skipif(not MOSQUITTO, reason="mosquitto is not installed")


def test_each_image_has_a_message_and_a_kill_leaves_the_last_will(inspector, folder, tmp_path):
    port = free_port()
    with (
        broker(tmp_path, port),
        subscribed(port, "hall/1/results") as result,
        watch_process(inspector, folder, "--mqtt", f"mqtt://127.0.0.1:{port}/hall/1") as process,
    ):
        for number, picture in enumerate([GOOD, BAD], 1):
            (folder / f"{number}.png").write_bytes(tiny.encoded(picture))
            message = result()
            assert (message["number"], message["passes"]) == (number, picture is GOOD)
        assert message["answer"]["objects"][0]["label"] == "red"
        with subscribed(port, "hall/1/status") as status:
            assert status()["online"]
            process.kill()
            assert status() == {"online": False}


def test_a_bounded_backlog_waits_for_the_broker(tmp_path, monkeypatch):
    monkeypatch.setattr(mqtt, "BACKLOG", 3)
    port, kept = free_port(), ("allow_anonymous true", "persistence true", f"persistence_location {tmp_path}/")

    def reader():
        return subscribed(port, "lenscast/results", Client(CallbackAPIVersion.VERSION2, "reader", clean_session=False))

    with broker(tmp_path, port, *kept) as process:
        with reader():
            pass
        process.terminate()
        process.wait()
    with closing(mqtt.MqttPublisher(f"mqtt://127.0.0.1:{port}")) as publisher:
        for number in range(5):
            publisher(Inspection(number=number, frame=Frame(file=""), model=""))
        with broker(tmp_path, port, *kept), reader() as result:
            assert [result()["number"] for _ in range(3)] == [0, 1, 2] and publisher.left_out == 2


def test_tls_on_a_plain_port_is_refused_and_unsent_messages_are_told(inspector, folder, tmp_path, caplog):
    (folder / "1.png").write_bytes(tiny.encoded(GOOD))
    with broker(tmp_path, port := free_port()), pytest.raises(LenscastError, match="has no TLS"):
        lenscast.watch(inspector, folder, mqtt=f"mqtts://127.0.0.1:{port}", count=1)
    seen = []
    assert lenscast.watch(inspector, folder, mqtt=f"mqtt://127.0.0.1:{port}", count=1, listener=seen.append).passed
    assert "is away" in seen[0].problems[0] and "are not sent" in caplog.text


def test_credentials_and_tls_are_checked(inspector, folder, tmp_path, monkeypatch):
    port, cert, key, users = free_port(), tmp_path / "cert.pem", tmp_path / "key.pem", tmp_path / "users"
    name = ["-subj", "/CN=broker", "-addext", "subjectAltName=IP:127.0.0.1"]
    curve = ["-newkey", "ec", "-pkeyopt", "ec_paramgen_curve:prime256v1", "-nodes"]
    subprocess.run(["openssl", "req", "-x509", *curve, *name, "-keyout", key, "-out", cert], check=True)
    subprocess.run(["mosquitto_passwd", "-c", "-b", users, "line", "p@ss"], check=True)
    (folder / "1.png").write_bytes(tiny.encoded(GOOD))
    url, client = f"mqtts://line@127.0.0.1:{port}", Client(CallbackAPIVersion.VERSION2)
    client.username_pw_set("line", "p@ss")
    client.tls_set_context(ssl.create_default_context(cafile=cert))
    monkeypatch.setattr(mqtt, "_WAIT_S", 100)
    with broker(tmp_path, port, f"certfile {cert}", f"keyfile {key}", f"password_file {users}"):
        for address, message in ((url, "TLS with"), (f"{url}?ca={cert}", "not authorized")):
            with pytest.raises(LenscastError, match=message):
                lenscast.watch(inspector, folder, mqtt=address)
        with closing(mqtt.MqttPublisher(f"mqtt://127.0.0.1:{port}")) as plain:
            assert "begin with mqtts://" in plain.problem
        monkeypatch.setenv(mqtt.PASSWORD_VARIABLE, "p@ss")
        with subscribed(port, "lenscast/#", client) as message:
            lenscast.watch(inspector, folder, mqtt=f"{url}?ca={cert}", count=1)
            assert until(lambda: message().get("passes")) and until(lambda: message() == {"online": False})
