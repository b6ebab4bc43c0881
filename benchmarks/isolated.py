"""Run a job in a process of its own, with a time cap, and print Markdown tables.

A job is a generator of dicts of figures. Each is sent at once, so a job that is stopped still
reports the steps that it finished. Callers import only the standard library, since a child's peak
memory starts from its parent's.
"""

import json
import os
import subprocess
import sys
from pkgutil import resolve_name
from typing import Any

from benchmarks.cases import ROOT
from benchmarks.measure import ONE_THREAD, peak_megabytes

Figures = dict[str, Any]


def run(job: str, cap: float, one_thread: bool = True, **arguments: Any) -> Figures:
    """The figures of "module:function", or of a function in jobs.py, with `megabytes`, and
    `failure` if it did not end."""
    with subprocess.Popen(
        [sys.executable, "-m", "benchmarks.isolated", job, json.dumps(arguments)],
        cwd=ROOT,
        env=os.environ | (ONE_THREAD if one_thread else {}),
        stdout=subprocess.PIPE,
        stderr=subprocess.PIPE,
        text=True,
    ) as child:
        figures: Figures = {}
        try:
            output, errors = child.communicate(timeout=cap)
            if child.returncode:
                figures["failure"] = [f"status {child.returncode}", *errors.splitlines()][-1]
        except subprocess.TimeoutExpired:
            child.kill()
            output, _ = child.communicate()
            figures["failure"] = f"stopped at {cap:g} s"
    for line in output.splitlines():
        figures |= json.loads(line)
    return figures


def show(figures: Figures, key: str, style: str = ".2f") -> str:
    return format(figures[key], style) if key in figures else "-"


def print_row(*cells: str) -> None:
    print("|", " | ".join(cell.replace("|", r"\|") for cell in cells), "|", flush=True)


def print_header(*cells: str) -> None:
    print()
    print_row(*cells)
    print("|---" * len(cells) + "|")


if __name__ == "__main__":
    name = sys.argv[1] if ":" in sys.argv[1] else f"jobs:{sys.argv[1]}"
    for step in resolve_name(f"benchmarks.{name}")(**json.loads(sys.argv[2])):
        print(json.dumps(step | {"megabytes": peak_megabytes()}, default=float), flush=True)
