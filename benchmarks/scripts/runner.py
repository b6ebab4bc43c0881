"""Time a script in a process of its own, after one run that fills every cache."""

import resource
import subprocess
import sys
import tempfile
from collections.abc import Iterator
from functools import partial
from pathlib import Path

import pandas as pd

from benchmarks.measure import Run


def children_seconds() -> float:
    usage = resource.getrusage(resource.RUSAGE_CHILDREN)
    return usage.ru_utime + usage.ru_stime


def time_script(script: str, workload: str, data: pd.DataFrame, seeds: range) -> Iterator[Run]:
    with tempfile.TemporaryDirectory() as folder:
        path = Path(folder) / "data.csv"
        data.to_csv(path, index=False)
        command = [sys.executable, "-m", f"benchmarks.scripts.{script}", str(path)]
        subprocess.run([*command, "0"], check=True, stdout=subprocess.DEVNULL)
        for seed in seeds:
            start = children_seconds()
            subprocess.run([*command, str(seed)], check=True, stdout=subprocess.DEVNULL)
            yield {"seconds": children_seconds() - start}


gpreg = partial(time_script, "cars_gpreg")
bambi = partial(time_script, "cars_bambi")
