"""Runs the server as a child of the window: `python -m lenscast.serve PIPELINE PORT`.

It prints one line of JSON, with `url` or `error`. It exits when its standard input closes, and so with its parent.
"""

import json
import os
import signal
import sys
import threading
from pathlib import Path

from lenscast.core.errors import explain
from lenscast.serve.pipeline import Pipeline
from lenscast.serve.server import log_to_stderr, serve


def _stop_with_input(pipe: int) -> None:
    while os.read(pipe, 4096):  # a buffered read would hold a lock that the interpreter needs to exit
        pass
    signal.raise_signal(signal.SIGTERM)


def main(source: str, port: str) -> int:
    pipe = os.dup(0)
    with Path(os.devnull).open("rb") as nothing:  # on Windows, loading a library hangs while standard input is read
        os.dup2(nothing.fileno(), 0)
    threading.Thread(target=_stop_with_input, args=(pipe,), daemon=True).start()
    log_to_stderr("warning")
    parent, sys.stdout = sys.stdout, sys.stderr  # a user's op may print

    def tell(**message: object) -> None:
        print(json.dumps(message), file=parent, flush=True)

    try:
        pipeline = Pipeline(source)
        serve(lambda: pipeline, port=int(port), ready=lambda url: tell(url=url, name=pipeline.name, pid=os.getpid()))
    except Exception as error:
        if not (message := explain(error)):
            raise
        tell(error=message)
        return 2
    return 0


if __name__ == "__main__":
    sys.exit(main(*sys.argv[1:]))
