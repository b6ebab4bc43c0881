"""Whether solver="auto" is ever far behind the best named solver, on the field trial's cases."""

import argparse
from statistics import geometric_mean

from benchmarks.field.groups import GROUPS
from benchmarks.isolated import print_header, print_row, run, show

NAMED = ("basis", "dense", "blocks", "banded", "low_rank")
START_UP = 3  # seconds that a process may take beside its fit


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("names", nargs="*", default=["fresh"])
    parser.add_argument("--seed", type=int, default=0)
    parser.add_argument("--method", default="mcmc")
    options = parser.parse_args()
    print("A dash marks a solver that refused the model, or was stopped as clearly the slower.")
    print_header("Case", "auto", *NAMED, "auto over the best")
    ratios = []
    for name in (each for given in options.names for each in GROUPS.get(given, [given])):
        case = {"name": name, "seed": options.seed, "method": options.method}
        auto = run("field.jobs:with_gpreg", 300, **case)
        cap = START_UP + 2 * auto["seconds"]
        named = [run("field.jobs:with_gpreg", cap, **case, solver=each) for each in NAMED]
        ratios.append(auto["seconds"] / min(each.get("seconds", cap) for each in named))
        print_row(name, *(show(each, "seconds") for each in (auto, *named)), f"{ratios[-1]:.2f}")
    print(f"\nGeometric mean {geometric_mean(ratios):.2f}; the worst {max(ratios):.2f}")


if __name__ == "__main__":
    main()
