"""Run gpreg and then its best peer on each workload, on one core, and print the ratios."""

# Only the standard library is imported here: a child's peak memory starts from its parent's.
import argparse
import json
import os
import shutil
import subprocess
import sys

from benchmarks import report
from benchmarks.cases import CASES, ROOT, Runner
from benchmarks.measure import ONE_THREAD, Run


def run(runner: Runner, workload: str, data_seed: int, repeats: int) -> list[Run]:
    arguments = [runner.function, workload, str(data_seed), str(repeats)]
    done = subprocess.run(
        [runner.python, "-m", "benchmarks.worker", *arguments],
        cwd=ROOT,
        env=os.environ | ONE_THREAD,
        capture_output=True,
        text=True,
    )
    if done.returncode:
        sys.exit(f"{done.stderr}\n{runner.name} failed on {workload} (status {done.returncode}).")
    return json.loads(done.stdout.splitlines()[-1])


def parse_arguments() -> argparse.Namespace:
    parser = argparse.ArgumentParser(prog="python -m benchmarks", description=__doc__)
    names = ", ".join(CASES)
    parser.add_argument(
        "workloads", nargs="*", default=list(CASES), metavar="WORKLOAD", help=f"any of {names}"
    )
    parser.add_argument("--data-seed", type=int, default=0, metavar="N", help="default 0")
    parser.add_argument("--repeats", type=int, default=3, metavar="N", help="default 3")
    parser.add_argument("--no-peers", action="store_true", help="run gpreg alone")
    args = parser.parse_args()
    if args.repeats < 1 or args.data_seed < 0:
        parser.error("--repeats must be at least 1, and --data-seed at least 0")
    for name in args.workloads:
        if name not in CASES:
            parser.error(f"there is no workload {name!r}; choose from {names}")
        peer = CASES[name].peer
        if not args.no_peers and not shutil.which(peer.python):
            parser.error(
                f"{peer.name} needs {peer.python}, which does not exist. Run `make benchmark`, "
                "set GPREG_PEER_PYTHON and GPREG_FITTING_PYTHON, or pass --no-peers."
            )
    return args


def main() -> int:
    """The exit status is 1 if an answer was wrong. Timings are too noisy to fail on."""
    args = parse_arguments()
    print(report.line(*report.COLUMNS), flush=True)
    with_follow_ups, all_right = {}, True
    for name in args.workloads:
        case = CASES[name]
        ours = run(case.gpreg, name, args.data_seed, args.repeats)
        peer = [] if args.no_peers else run(case.peer, name, args.data_seed, args.repeats)
        limits = report.limits_for(case, args.data_seed, peer)
        all_right &= all(report.holds(limit, ours) for limit in limits)
        print(report.comparison(name, case, limits, ours, peer), flush=True)
        if case.sd_target:
            print(report.sd_comparison(case, ours, peer), flush=True)
        if "predict" in ours[0]:
            with_follow_ups[name] = ours
    if with_follow_ups:
        print(f"\n{report.follow_up_table(with_follow_ups)}")
    return 0 if all_right else 1


if __name__ == "__main__":
    sys.exit(main())
