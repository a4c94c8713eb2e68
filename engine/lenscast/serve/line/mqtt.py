"""Publishes each inspection, and a retained status, to an MQTT broker."""

import logging
import os
import ssl
import threading
from contextlib import suppress
from dataclasses import asdict
from typing import Any
from urllib.parse import parse_qsl, unquote, urlsplit

from paho.mqtt.client import Client
from paho.mqtt.enums import CallbackAPIVersion, MQTTErrorCode

from lenscast.core.errors import LenscastError
from lenscast.serve.line.inspection import Inspection, Status, plain_json

BACKLOG = 10_000  # messages that wait for the broker; later ones are left out
PASSWORD_VARIABLE = "LENSCAST_MQTT_PASSWORD"
_PORTS = {"mqtt": 1883, "mqtts": 8883}
_TLS_FILES = "ca", "cert", "key"
_KEEP_ALIVE_S, _WAIT_S = 10, 5
_OFFLINE = b'{"online":false}'
_log = logging.getLogger("lenscast.watch")


class MqttPublisher:
    """A broker that refuses the credentials or the certificate is an error. One that is away is tried again."""

    def __init__(self, url: str) -> None:
        host, port, self._topic, self._client = _client_for(url)
        self._name, self._status, self._refusal, self._answered = f"{host}:{port}", b"", "", threading.Event()
        self.left_out, self.problem = 0, ""
        client = self._client
        client.on_connect, client.on_disconnect = self._connected, self._disconnected
        client.will_set(f"{self._topic}/status", _OFFLINE, qos=1, retain=True)
        client.max_queued_messages_set(BACKLOG)
        client.reconnect_delay_set(1, 4)
        try:
            client.connect(host, port, _KEEP_ALIVE_S)
        except (ssl.SSLError, ConnectionResetError) as error:
            remedy = (
                "If its certificate is from an authority of your own, add ?ca=FILE to the address."
                if isinstance(error, ssl.SSLCertVerificationError)
                else "If that port has no TLS, begin the address with mqtt://."
            )
            raise LenscastError(f"TLS with the MQTT broker {self._name} failed: {error}. {remedy}") from None
        except OSError as error:
            self._report(f"is away ({error.strerror or error})")
            self._answered.set()
        client.loop_start()
        if self._answered.wait(_WAIT_S) and self._refusal:
            self.close()
            raise LenscastError(
                f"The MQTT broker {self._name} refused: {self._refusal}. Give the user in the address, and the "
                f"password in {PASSWORD_VARIABLE}."
            )

    def __call__(self, event: Inspection | Status) -> None:
        if isinstance(event, Inspection):
            self._publish(event)
        else:
            self._status = plain_json({"online": True, **asdict(event)})
            self._publish_status()

    def _publish(self, inspection: Inspection) -> None:
        sent = self._client.publish(f"{self._topic}/results", inspection.to_json(), qos=1)
        if sent.rc == MQTTErrorCode.MQTT_ERR_QUEUE_SIZE:
            if not self.left_out:
                _log.error("%d messages wait for the MQTT broker, and further ones are left out.", BACKLOG)
            self.left_out += 1

    def close(self) -> None:
        """Wait a little for the backlog. A clean disconnection sends no last will, so the status is sent here."""
        has_started, self._status, delivered = bool(self._status), _OFFLINE, False
        if self._client.is_connected():
            with suppress(RuntimeError, ValueError):
                last = self._client.publish(f"{self._topic}/status", _OFFLINE, qos=1, retain=True)
                last.wait_for_publish(_WAIT_S)
                delivered = last.is_published()
            self._publish_status()
        if has_started and not delivered:
            _log.error("Any messages that still wait for the MQTT broker %s are not sent.", self._name)
        self._client.on_disconnect = None
        self._client.disconnect()
        self._client.loop_stop()

    def _publish_status(self) -> None:
        """At QoS 0 it never waits in the backlog, where it would go stale. Each connection sends it again."""
        if self._status:
            self._client.publish(f"{self._topic}/status", self._status, retain=True)

    def _connected(self, client: Client, data: Any, flags: Any, reason: Any, properties: Any) -> None:
        if not reason.is_failure:
            self._refusal = self.problem = ""
        elif reason != "Server unavailable":
            self._refusal = str(reason).lower()
        self._publish_status()
        self._answered.set()

    def _disconnected(self, client: Client, data: Any, flags: Any, reason: Any, properties: Any) -> None:
        if self._refusal:
            self._report(f"refused: {self._refusal}")
        elif self._answered.is_set():
            self._report("is away")
        else:
            self._report("hung up without an answer, as it does if the address should begin with mqtts://")
            self._answered.set()

    def _report(self, what: str) -> None:
        """Say it once, and not at each attempt to connect."""
        if not self.problem or self._refusal not in self.problem:
            self.problem = f"The MQTT broker {self._name} {what}. Messages wait for it."
            _log.warning("%s", self.problem)


def _client_for(url: str) -> tuple[str, int, str, Client]:
    """Return the host, the port, the topic and a client with the credentials."""
    try:
        parts = urlsplit(url)
        port, files = parts.port or _PORTS[parts.scheme], dict(parse_qsl(parts.query))
        topic = unquote(parts.path).strip("/") or "lenscast"
        if not parts.hostname or parts.fragment or set(topic) & set("+#") or parts.scheme not in _PORTS:
            raise ValueError
        if "@" in parts.path or not parts.hostname.encode("idna"):  # a slash in a password makes the user the host
            raise ValueError
    except (ValueError, KeyError):
        raise LenscastError(
            "The MQTT address should be like mqtt://HOST/TOPIC or mqtts://USER@HOST:PORT/TOPIC, with no +, # or @ in "
            f"the topic. A password belongs in {PASSWORD_VARIABLE}."
        ) from None
    if files and (parts.scheme != "mqtts" or files.keys() - _TLS_FILES):
        raise LenscastError("After its question mark, only an mqtts:// address may name files: ca, cert and key.")
    client = Client(CallbackAPIVersion.VERSION2)
    if parts.username:
        password = unquote(parts.password) if parts.password else os.environ.get(PASSWORD_VARIABLE)
        client.username_pw_set(unquote(parts.username), password)
    if parts.scheme == "mqtts":
        try:
            client.tls_set(files.get("ca"), files.get("cert"), files.get("key"))
        except (OSError, ValueError) as error:
            raise LenscastError(f"The TLS files in the MQTT address cannot be read: {error}.") from None
    return parts.hostname, port, topic, client
