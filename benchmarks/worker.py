"""Run one runner on one workload, and print its runs as a last line of JSON.

python -m benchmarks.worker peers.with_pymc:sample cars DATA_SEED REPEATS
"""

import json
import sys
from pkgutil import resolve_name

from benchmarks.measure import peak_megabytes
from benchmarks.workloads import WORKLOADS


def main(runner: str, workload: str, data_seed: str, repeats: str) -> None:
    data = WORKLOADS[workload](seed=int(data_seed))
    runs = resolve_name(f"benchmarks.{runner}")(workload, data, range(1, int(repeats) + 1))
    print(json.dumps([run | {"megabytes": peak_megabytes()} for run in runs], default=float))


if __name__ == "__main__":
    main(*sys.argv[1:])
