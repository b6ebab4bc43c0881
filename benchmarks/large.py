"""Large data: time and memory, the accuracy of the chosen solver, and the gain from two cores."""

import argparse
import sys
from collections.abc import Iterator
from itertools import product
from math import inf

from benchmarks import isolated
from benchmarks.isolated import Figures, print_header, print_row, show

GAUSSIAN, ORDINAL = "y ~ z + gp(x1) + gp(x2)", "ordinal(grade) ~ z + gp(x1) + gp(x2)"
KERNELS = ("se", "matern12", "matern32", "matern52", "rq", "spherical")
SAMPLED = (
    (GAUSSIAN, 400),
    (ORDINAL, 300),
    ("y ~ z + gp(x1, x2)", 500),
    ("y ~ z + gp(x1, kernel='matern32')", 500),
    ("repeated ~ gp(x1) + gp(x1, group=subject)", 400),
    ("y ~ z + gp(x1, kernel='powexp', gamma=1.5)", 1200),
    ("y ~ z + gp(x1, x2, x3, x4, x5)", 1200),
    ("functional ~ gp(curve(cols('s_*')))", 1000),
    ("binary(event) ~ z + gp(x1, x2, x3, x4)", 800),
)
MOST_MEGABYTES, MOST_ORDINAL_SECONDS, MOST_SHIFT, LEAST_GAIN = 2000, 300, 0.1, 1.7
FIT_COLUMNS = (
    "model",
    "method",
    "rows",
    "fit, s",
    "predict, s",
    "loo, s",
    "MB",
    "solver",
    "target",
)

# Each part prints its table and yields, for each row, whether the target was met.


def verdict(met: bool, figures: Figures) -> str:
    return figures.get("failure", "met" if met else "MISSED")


def large_fit(
    args: argparse.Namespace, formula: str, rows: int, method: str, most_seconds: float
) -> tuple[Figures, bool]:
    rows = round(rows * args.scale)
    job = {"formula": formula, "rows": rows, "method": method, "seed": args.seed}
    figures = isolated.run("large_fit", args.cap, one_thread=False, **job)
    met = "failure" not in figures and figures["converged"]
    met = met and figures["fit"] <= most_seconds and figures["megabytes"] < MOST_MEGABYTES
    target = f"converged, {MOST_MEGABYTES} MB" + f", {most_seconds:.1f} s" * (most_seconds < inf)
    cells = [show(figures, step) for step in ("fit", "predict", "loo")]
    cells += [show(figures, "megabytes", ".0f"), show(figures, "solver", "")]
    print_row(f"`{formula}`", method, f"{rows:,}", *cells, f"{target}: {verdict(met, figures)}")
    return figures, met


def million(args: argparse.Namespace) -> Iterator[bool]:
    print_header(*FIT_COLUMNS)
    ml, met = large_fit(args, GAUSSIAN, 1_000_000, "ml", inf)
    yield met
    yield large_fit(args, GAUSSIAN, 1_000_000, "mcmc", 3 * ml.get("fit", 0) + 5)[1]


def ordinal(args: argparse.Namespace) -> Iterator[bool]:
    print_header(*FIT_COLUMNS)
    yield large_fit(args, ORDINAL, 100_000, "mcmc", MOST_ORDINAL_SECONDS)[1]


def accuracy(args: argparse.Namespace) -> Iterator[bool]:
    print_header("kernel", "inputs", "ℓ / range", "solver", "inside", "outside", f"{MOST_SHIFT} sd")
    for inputs, kernel in product((1, 2), KERNELS):
        job = {"kernel": kernel, "inputs": inputs, "rows": round(2000 * args.scale)}
        figures = isolated.run("accuracy", args.cap, seed=args.seed, **job)
        figures.pop("megabytes", None)
        failure = figures.pop("failure", None)
        for lengthscale, (solver, *shifts) in figures.items():
            met = all(shift <= MOST_SHIFT for shift in shifts)
            cells = [f"{shift:.4f}" for shift in shifts]
            print_row(kernel, str(inputs), lengthscale, solver, *cells, verdict(met, figures))
            yield met
        if failure:
            print_row(kernel, str(inputs), *"----", failure)
            yield False


def medians(args: argparse.Namespace) -> Iterator[bool]:
    print_header("model", "rows", "solver", "shift", "its error", "prediction", "0.1 + 2 errors")
    for formula, usual in SAMPLED:
        rows = round(usual * args.scale)
        job = {"formula": formula, "rows": rows, "seed": args.seed}
        figures = isolated.run("medians", args.cap, one_thread=False, **job)
        met = figures.get("shift", inf) <= MOST_SHIFT + 2 * figures.get("error", 0)
        cells = [show(figures, key) for key in ("shift", "error", "prediction")]
        solver = show(figures, "solver", "")
        print_row(f"`{formula}`", f"{rows:,}", solver, *cells, verdict(met, figures))
        yield met


def cores(args: argparse.Namespace) -> Iterator[bool]:
    print_header("model", "rows", "one core, s", "two cores, s", "gain", f"{LEAST_GAIN}×")
    for formula, usual in (("y ~ z + gp(x1, x2, kernel='matern52')", 500), (ORDINAL, 5000)):
        rows = round(usual * args.scale)
        job = {"formula": formula, "rows": rows, "seed": args.seed}
        figures = isolated.run("cores", args.cap, one_thread=False, **job)
        if "one" in figures:
            figures["gain"] = figures["one"] / figures["two"]
        met = figures.get("gain", 0) >= LEAST_GAIN
        cells = [show(figures, key) for key in ("one", "two", "gain")]
        print_row(f"`{formula}`", f"{rows:,}", *cells, verdict(met, figures))
        yield met


PARTS = {part.__name__: part for part in (million, ordinal, accuracy, medians, cores)}


def main() -> int:
    parser = argparse.ArgumentParser(prog="python -m benchmarks.large", description=__doc__)
    parser.add_argument("parts", nargs="*", default=list(PARTS), help=f"any of {', '.join(PARTS)}")
    parser.add_argument("--scale", type=float, default=1, metavar="X", help="multiplies the rows")
    parser.add_argument("--cap", type=float, default=900, metavar="SECONDS", help="default 900")
    parser.add_argument("--seed", type=int, default=0, metavar="N", help="default 0")
    args = parser.parse_args()
    if not set(args.parts) <= set(PARTS):
        parser.error(f"choose from {', '.join(PARTS)}")
    met = [row for name in args.parts for row in PARTS[name](args)]
    return int(not all(met))


if __name__ == "__main__":
    sys.exit(main())
