"""A small client of `lenscast serve`. For a file or its bytes, it needs only the standard library."""

import base64
import http.client
import io
import json
import ssl
from contextlib import suppress
from os import PathLike
from typing import Any, Self
from urllib.parse import urlsplit

from lenscast.core.errors import LenscastError
from lenscast.core.filenames import user_path
from lenscast.serve.limits import LOOPBACK, PORT


class ServerError(LenscastError):
    """`status` is the HTTP status, or 0 if the server did not reply."""

    def __init__(self, message: str, status: int = 0, log_id: str | None = None) -> None:
        super().__init__(message)
        self.status, self.log_id = status, log_id


class Client:
    """Keeps one connection open, so use one for each thread."""

    def __init__(self, url: str = f"http://{LOOPBACK}:{PORT}", token: str | None = None, timeout: float = 60) -> None:
        parts = urlsplit(url)
        if parts.scheme not in ("http", "https") or not parts.hostname:
            raise LenscastError(f"'{url}' should be an address such as http://127.0.0.1:{PORT}.")
        connection_class = http.client.HTTPSConnection if parts.scheme == "https" else http.client.HTTPConnection
        self.url, self._root = url, parts.path.rstrip("/")
        self._connection = connection_class(parts.netloc, timeout=timeout)
        self._headers = {"Authorization": f"Bearer {token}"} if token else {}

    def predict(self, item: Any, threshold: float | None = None, *, log_id: str | None = None) -> dict[str, Any]:
        """Return the answer for a path, encoded bytes, an RGB array, a PIL image or a row. A mask is an array."""
        headers = {"Content-Type": "application/json" if isinstance(item, dict) else "application/octet-stream"}
        if log_id:
            if not (log_id.isascii() and log_id.isprintable()):
                raise LenscastError(f"The log id {log_id!r} should be printable ASCII, since it travels in a header.")
            headers["X-Request-ID"] = log_id
        path = "/predict" if threshold is None else f"/predict?threshold={float(threshold)}"
        return self._request("POST", path, _encode_body(item), headers)

    def ready(self) -> bool:
        try:
            return bool(self._request("GET", "/v2/health/ready"))
        except ServerError:
            return False

    def stats(self) -> dict[str, Any]:
        """Return the server's request counts, and its recent throughput and latency."""
        return self._request("GET", "/stats")

    def close(self) -> None:
        self._connection.close()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *error: object) -> None:
        self.close()

    def _request(self, method: str, path: str, body: bytes | None = None, headers: dict[str, str] | None = None) -> Any:
        try:
            response, data = self._response(method, self._root + path, body, self._headers | (headers or {}))
        except (OSError, http.client.HTTPException) as error:
            self.close()
            raise ServerError(f"{self.url} gave no answer: {error}.") from error
        is_json = response.headers.get_content_type() == "application/json"  # a proxy's errors are not
        has_maps = b'"mask"' in data or b'"heat"' in data
        reply = json.loads(data, object_hook=_decode_maps if has_maps else None) if is_json else {}
        if response.status != 200 or not is_json:
            message = reply.get("error", f"{self.url} answered {response.status} {response.reason}, without an answer.")
            raise ServerError(message, response.status, response.headers["X-Request-ID"])
        return reply

    def _response(self, *request: Any) -> tuple[http.client.HTTPResponse, bytes]:
        """Retry once, since an idle connection may be closed, or a replica killed, and requests are idempotent."""
        idle_errors = (ConnectionError, ssl.SSLEOFError) if self._connection.sock else ()
        with suppress(http.client.IncompleteRead, *idle_errors):
            return self._exchange(*request)
        self._connection.close()
        return self._exchange(*request)

    def _exchange(self, *request: Any) -> tuple[http.client.HTTPResponse, bytes]:
        self._connection.request(*request)
        response = self._connection.getresponse()
        return response, response.read()


def _encode_body(item: Any) -> bytes:
    if isinstance(item, bytes):
        return item
    if isinstance(item, str | PathLike):
        return user_path(item).read_bytes()
    if isinstance(item, dict):
        return json.dumps({"row": item}, default=str).encode()  # dates and NumPy numbers are sent as text
    return encode_png(item)


def encode_png(image: Any) -> bytes:
    """Encode an array or a PIL image without loss. Greyscale stays greyscale, and 16 bits stay 16 bits."""
    import cv2

    from lenscast.core.images import read_native, to_rgb

    pixels = read_native(image)
    if not (pixels.dtype in ("uint8", "uint16") and pixels.size and pixels.shape[2:] in ((), (3,)) and pixels.ndim > 1):
        pixels = to_rgb(pixels)
    return cv2.imencode(".png", pixels[..., ::-1] if pixels.ndim == 3 else pixels)[1].tobytes()


def _decode_maps(answer: dict[str, Any]) -> dict[str, Any]:
    for key in "mask", "heat":
        if isinstance(answer.get(key), str):
            import numpy as np
            from PIL import Image

            answer[key] = np.asarray(Image.open(io.BytesIO(base64.b64decode(answer[key]))))
    return answer
