"""The server's default address and its limits."""

from dataclasses import dataclass

LOOPBACK, PORT = "127.0.0.1", 9292
KEEP_ALIVE_S = 75  # longer than a proxy's 60, so that it never sends on a connection that we are closing
READ_TIMEOUT_S = 10  # for all of a request's headers, and between two parts of its body
MAX_CONNECTIONS = 4096  # or fewer, where the process may not open as many files
LATENCY_BUCKETS_S = [0.0005 * 2**power for power in range(18)]
WATCH_TIMEOUT_S, KEEP_MB = 10.0, 1000.0


@dataclass(frozen=True)
class Limits:
    body_mb: float = 32  # of 2**20 bytes
    megapixels: float = 50
    queue: int = 64  # requests that wait, beyond those being worked on
    seconds: float = 30  # from a request's headers to its answer
    workers: int = 8  # requests that are worked on together, and so can share batches

    @property
    def body_bytes(self) -> int:
        return round(self.body_mb * 2**20)

    @property
    def pixels(self) -> int:
        return round(self.megapixels * 1e6)
