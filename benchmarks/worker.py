"""Run one runner on one workload, and print its runs as a last line of JSON.

python -m benchmarks.worker peers.with_pymc:sample cars DATA_SEED REPEATS
"""

import json
import resource
import sys
from pkgutil import resolve_name

from benchmarks.workloads import WORKLOADS


def peak_megabytes() -> float:
    """The peak resident memory of this process or of its largest child."""
    who = (resource.RUSAGE_SELF, resource.RUSAGE_CHILDREN)
    unit = 1 if sys.platform == "darwin" else 1024
    return max(resource.getrusage(one).ru_maxrss for one in who) * unit / 1e6


def main(runner: str, workload: str, data_seed: str, repeats: str) -> None:
    data = WORKLOADS[workload](seed=int(data_seed))
    runs = resolve_name(f"benchmarks.{runner}")(workload, data, range(1, int(repeats) + 1))
    print(json.dumps([run | {"megabytes": peak_megabytes()} for run in runs], default=float))


if __name__ == "__main__":
    main(*sys.argv[1:])
