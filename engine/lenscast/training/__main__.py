"""`python -m lenscast.training RUN` trains or resumes a run. The window, the queue and torchrun start this.

Further arguments, NAME=VALUE, go into the environment, which the launcher of several processes has no way to set.
"""

import os
import sys
import time
from contextlib import nullcontext

from lenscast.core.errors import explain
from lenscast.core.processes import ignore_write_errors, open_standard_streams, raise_gc_threshold


def main(folder: str) -> int:
    began = time.perf_counter()
    raise_gc_threshold()
    from lenscast.runs.run import Run

    try:
        run = Run(folder)
        with run.claim() if os.environ.get("RANK", "0") == "0" else nullcontext():  # so it reads as running at once
            from lenscast.training.process import train_run  # loads torch
        train_run(run, spent=time.perf_counter() - began)
    except Exception as error:
        if not (message := explain(error)):
            raise
        print(message, file=sys.stderr)
        return 2
    return 0


if __name__ == "__main__":
    open_standard_streams()
    sys.stdout, sys.stderr = ignore_write_errors(sys.stdout), ignore_write_errors(sys.stderr)
    os.environ.update(variable.partition("=")[::2] for variable in sys.argv[2:])
    sys.exit(main(sys.argv[1]))
