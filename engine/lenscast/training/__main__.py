"""`python -m lenscast.training RUN` trains or resumes a run. The window, the queue and torchrun start this."""

import sys
import time

from lenscast.errors import explain


def main(folder: str) -> int:
    began = time.monotonic()
    from lenscast.runs.run import Run
    from lenscast.training.process import train_run

    try:
        train_run(Run(folder), spent=time.monotonic() - began)
    except Exception as error:
        if not (message := explain(error)):
            raise
        print(message, file=sys.stderr)
        return 2
    return 0


if __name__ == "__main__":
    sys.exit(main(sys.argv[1]))
