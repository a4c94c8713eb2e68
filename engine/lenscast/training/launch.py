"""Starts several training processes on this computer through torchrun's launcher, and says why one of them died."""

import logging
import os
import signal
import sys
from concurrent.futures import ThreadPoolExecutor, wait
from contextlib import suppress
from pathlib import Path
from urllib.parse import unquote

import torch

from lenscast.config import Config
from lenscast.core import storage
from lenscast.core.errors import Crashed, LenscastError
from lenscast.core.parallel import cores
from lenscast.core.processes import module_command
from lenscast.runs.events import Ended, EventReader
from lenscast.runs.run import Run
from lenscast.training.distributed import RENDEZVOUS_VARIABLE, DistributedGroup
from lenscast.training.run_log import Listener, RunLog

_CONNECTION_ERRORS = ("connection closed", "connection reset", "gloo", "nccl")


def train_distributed(run: Run, config: Config, listener: Listener | None) -> None:
    for path in run.folder.glob("failure-*.txt"):
        path.unlink()
    events = EventReader(run.events_path)
    for _ in events.read():
        pass
    with ThreadPoolExecutor(1) as pool:  # off the main thread, the launcher leaves the signals to us
        ended = pool.submit(_launch, run, config.core.world_size)
        while True:
            finished = bool(wait([ended], 0.1).done)
            for event in events.read():
                if listener and not (isinstance(event, Ended) and event.status == "failed"):
                    listener(event)
            if finished:
                break
    if (killed := ended.result()) is None:
        return
    record = run.record
    message = (
        killed or (record.message if record.status == "failed" else "") or read_failure(run) or "A process failed."
    )
    if message != record.message:
        run.withdraw_stop()
        run.update(status="failed", message=message)
        RunLog(run).write(Ended(status="failed", message=message))
    raise (Crashed if killed or read_failure(run) else LenscastError)(message)


def write_failure(run: Run, group: DistributedGroup, reason: str) -> None:
    """A connection error is not recorded, because it only means that another process has failed."""
    if not any(word in reason.lower() for word in _CONNECTION_ERRORS):
        with suppress(OSError):
            path = run.folder / f"failure-{group.rank}.txt"
            path.write_text(f"The process of rank {group.rank} failed. {reason}", encoding="utf-8")


def read_failure(run: Run) -> str:
    return " ".join(path.read_text(encoding="utf-8") for path in sorted(run.folder.glob("failure-*.txt"))[:1])


def is_connection_error(error: BaseException) -> bool:
    return isinstance(error, RuntimeError) and any(word in str(error).lower() for word in _CONNECTION_ERRORS)


def _launch(run: Run, size: int) -> str | None:
    """Returns None on success. After a failure, it returns a message if a process was killed, and '' otherwise."""
    from torch.distributed.elastic.multiprocessing.errors import ChildFailedError
    from torch.distributed.launcher.api import LaunchConfig, elastic_launch

    logging.getLogger("torch.distributed.elastic").setLevel(logging.CRITICAL)
    os.environ["TORCH_DISABLE_SHARE_RDZV_TCP_STORE"] = "1"  # they meet in a file, so no port is opened to the network
    with storage.Scratch() as folder:
        rendezvous = unquote(Path(folder, "rendezvous").as_uri())  # torch takes the path as it stands
        variables = {RENDEZVOUS_VARIABLE: rendezvous, "OMP_NUM_THREADS": str(max(1, cores() // size))}
        if sys.platform == "linux":
            variables["GLOO_SOCKET_IFNAME"] = os.environ.get("GLOO_SOCKET_IFNAME", "lo")
        settings = LaunchConfig(
            1,
            1,
            size,
            logs_specs=torch.distributed.elastic.multiprocessing.DefaultLogsSpecs(str(folder)),
            run_id=run.name,
            rdzv_backend="c10d",
            rdzv_endpoint=str(Path(folder, "agent")),
            rdzv_configs={"store_type": "file"},
            max_restarts=0,
            local_addr="127.0.0.1",
        )
        program, *arguments = module_command("lenscast.training", run.folder, *map("=".join, variables.items()))
        try:
            elastic_launch(settings, program)(*arguments)
        except ChildFailedError as error:
            for rank, failure in error.failures.items():
                if failure.exitcode < 0 and -failure.exitcode != signal.SIGTERM:
                    name = signal.Signals(-failure.exitcode).name
                    hint = ", as happens when the computer runs out of memory" if name == "SIGKILL" else ""
                    return f"The process of rank {rank} was killed by {name}{hint}."
            return ""
    return None
