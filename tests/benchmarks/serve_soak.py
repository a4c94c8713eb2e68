"""Many requests from 32 clients, a tenth of them bad. Target: no wrong or swapped answer, and flat memory.

python tests/benchmarks/serve_soak.py [--requests N]
"""

import argparse
import sys
import tempfile
import time
from pathlib import Path

from commands import report

sys.path.append(str(Path(__file__).resolve().parents[1]))

from support.soak import soak


def main(scratch):
    parser = argparse.ArgumentParser()
    parser.add_argument("--requests", type=int, default=100_000)
    requests, began = parser.parse_args().requests, time.perf_counter()
    result = soak(scratch, requests)
    report(
        "serve_soak",
        statuses=result.statuses,
        wrong=len(result.wrong),
        first_wrong=result.wrong[:3],
        memory_mb_at_each_tenth=result.memory_mb,
        requests_per_s=round(requests / (time.perf_counter() - began)),
        server_cpu_ms_a_request=round(1000 * result.cpu_seconds / requests, 2),
    )


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as folder:
        main(Path(folder))
