"""Default gpreg beside a peer in R on real data: CPU seconds, and log scores on a held-out fifth.

    python -m benchmarks.field [GROUP | NAME ...] [--seed N] [--methods mcmc reml]

A fit that is stopped at --cap counts as taking that long.
"""

import argparse
from statistics import geometric_mean, median

from benchmarks.field.groups import CASES, GROUPS
from benchmarks.isolated import Figures, print_header, print_row, run, show


def describe(own: Figures, peer: Figures) -> list[str]:
    seconds = own["failure"] if "seconds" not in own else show(own, "seconds")
    if "seconds" in own and "failure" in own:
        seconds += f", then {own['failure']}"
    gain = own["log_score"] - peer["log_score"] if "log_score" in own else None
    slowest = max(own.get("calls", {}).items(), key=lambda call: call[1], default=None)
    return [
        seconds + " (warned)" * own.get("warned", False),
        "-" if gain is None else f"{gain:+.3f}",
        f"{slowest[0]} {slowest[1]:.2f}" if slowest else "-",
    ]


def summarise(method: str, pairs: list[tuple[Figures, Figures]], cap: float) -> None:
    seconds = [own.get("seconds", cap) for own, _ in pairs]
    ratio = geometric_mean(seconds) / geometric_mean(peer["seconds"] for _, peer in pairs)
    gains = [own["log_score"] - peer["log_score"] for own, peer in pairs if "log_score" in own]
    print(
        f"\n{method}: {ratio:.2f} times the peer's time in geometric mean; "
        f"{sum(each < 5 for each in seconds)} of {len(pairs)} under 5 s; the slowest "
        f"{max(seconds):.1f} s; {sum(own.get('warned', 0) for own, _ in pairs)} warned; "
        f"median gain in log score {median(gains or [0]):+.3f}"
    )


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("names", nargs="*", default=list(CASES))
    parser.add_argument("--seed", type=int, default=0)
    parser.add_argument("--methods", nargs="+", default=["mcmc", "reml"])
    parser.add_argument("--cap", type=float, default=60)
    parser.add_argument("--follow-ups", action="store_true", help="also time summary, plot, ...")
    options = parser.parse_args()
    columns = [(method, "Gain", "Slowest call") for method in options.methods]
    print_header("Case", "Peer", *(name for group in columns for name in group))
    results: dict[str, list[tuple[Figures, Figures]]] = {each: [] for each in options.methods}
    for name in (each for given in options.names for each in GROUPS.get(given, [given])):
        case = {"name": name, "seed": options.seed}
        peer = run("field.jobs:with_peer", 300, **case)
        if "failure" in peer:
            raise SystemExit(f"The peer failed on {name}: {peer['failure']}")
        cells = [name, show(peer, "seconds", ".3f")]
        for method, pairs in results.items():
            settings = {"method": method, "follow_ups": options.follow_ups}
            own = run("field.jobs:with_gpreg", options.cap, **case, **settings)
            pairs.append((own, peer))
            cells += describe(own, peer)
        print_row(*cells)
    for method, pairs in results.items():
        summarise(method, pairs, options.cap)


if __name__ == "__main__":
    main()
