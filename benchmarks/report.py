"""Turn runs into the rows of the printed tables."""

from dataclasses import replace
from statistics import median

from benchmarks.cases import Case, Limit
from benchmarks.measure import Run

COLUMNS = ("workload", "gpreg", "peer", "", "ratio", "target", "MB", "peer MB", "answer")
WIDTHS = (15, 13, 13, 13, 7, 11, 5, 8, 0)
FOLLOW_UPS = ("predict", "summary", "dic", "plot")
LOGLIK_TOLERANCE = 0.1


def line(*cells: str) -> str:
    return " ".join(cell.ljust(width) for cell, width in zip(cells, WIDTHS, strict=True)).rstrip()


def speed(runs: list[Run]) -> float:
    """The median of effective draws per second for a sampler, and of fits per second otherwise."""
    return median(run.get("ess", 1) / run["seconds"] for run in runs)


def show_speed(runs: list[Run]) -> str:
    return f"{speed(runs):,.0f} ESS/s" if "ess" in runs[0] else f"{1 / speed(runs):.3f} s"


def show_memory(runs: list[Run]) -> str:
    return f"{max(run['megabytes'] for run in runs):.0f}"


def limits_for(case: Case, data_seed: int, peer: list[Run]) -> list[Limit]:
    """The case's bounds that hold for these data, or else an optimum as good as the peer's."""
    limits = [limit for limit in case.limits if limit.any_data or data_seed == 0]
    if peer and "loglik" in peer[0] and all(limit.figure != "loglik" for limit in limits):
        limits.append(Limit("loglik", peer[0]["loglik"] - LOGLIK_TOLERANCE, is_upper=False))
    return limits


def holds(limit: Limit, runs: list[Run]) -> bool:
    values = [run[limit.figure] for run in runs]
    return all(v <= limit.bound if limit.is_upper else v >= limit.bound for v in values)


def show_answer(limits: list[Limit], runs: list[Run]) -> str:
    if not limits:
        return "not checked"
    details = []
    for limit in limits:
        worst = (max if limit.is_upper else min)(run[limit.figure] for run in runs)
        side = "at most" if limit.is_upper else "at least"
        details.append(f"{limit.figure} {worst:.3f} ({side} {limit.bound:g})")
    verdict = "right" if all(holds(limit, runs) for limit in limits) else "WRONG"
    return f"{verdict}: {', '.join(details)}"


def comparison(name: str, case: Case, limits: list[Limit], ours: list[Run], peer: list[Run]) -> str:
    """One row of the main table. `peer` is empty when the peer was not run."""
    peer_speed = peer_name = ratio = peer_memory = "-"
    target = f"{case.target:g}x"
    if peer:
        peer_speed, peer_name, peer_memory = show_speed(peer), case.peer.name, show_memory(peer)
        gain = speed(ours) / speed(peer)
        ratio = f"{gain:.1f}x"
        target += " met" if gain >= case.target else " MISSED"
    cells = (peer_speed, peer_name, ratio, target, show_memory(ours), peer_memory)
    return line(name, show_speed(ours), *cells, show_answer(limits, ours))


def sd_comparison(case: Case, ours: list[Run], peer: list[Run]) -> str:
    """The row for the time that the test rows' predictive sds take."""
    ours, peer = (
        [run | {"seconds": run["predictive_sd"]} for run in runs] for runs in (ours, peer)
    )
    return comparison("  1,000 sds", replace(case, target=case.sd_target), [], ours, peer)


def follow_up_table(results: dict[str, list[Run]]) -> str:
    """The seconds of each call that follows a fit, and its share of the fit's."""
    rows = [["workload", "fit", *FOLLOW_UPS]]
    for name, runs in results.items():
        seconds = {key: median(run[key] for run in runs) for key in runs[0]}
        fit = seconds["seconds"]
        cells = [
            f"{seconds[call]:.3f} s ({seconds[call] / fit:.0%})" if call in seconds else "-"
            for call in FOLLOW_UPS
        ]
        rows.append([name, f"{fit:.3f} s", *cells])
    return "\n".join(" ".join(cell.ljust(16) for cell in row).rstrip() for row in rows)
