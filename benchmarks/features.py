"""Time every feature, and the calls that follow a fit, at a usual size and at ten times it."""

import argparse
import secrets
import sys
from dataclasses import dataclass, field
from fnmatch import fnmatch
from typing import Any

from benchmarks import isolated
from benchmarks.isolated import print_header, print_row, show

STEPS = ("fit", "summary", "predict", "effect", "plot", "dic", "loo")
LINKS = ("probit", "cloglog", "t", "splogit", "spprobit", "gev")
KERNELS = ("matern12", "matern32", "matern52", "rq", "spherical", "linear", "se + linear")
PENALTIES = ("lasso", "ridge", "bridge", "adaptive_lasso", "scad", "elastic_net")
PENALTIES += ("scad_net", "bridge_net", "threshold")


@dataclass(frozen=True)
class Feature:
    formula: str  # over the columns of simulated.everything
    options: dict[str, Any] = field(default_factory=dict)
    rows: int = 500


def response(left: str, **options: Any) -> Feature:
    return Feature(f"{left} ~ z + gp(x1)", options)


def term(right: str, left: str = "y", **options: Any) -> Feature:
    return Feature(f"{left} ~ z + {right}", options)


FEATURES = {
    "family/gaussian": response("y"),
    "family/weighted": response("y", weights="w"),
    "family/student": response("student(heavy)"),
    "family/binary": response("binary(event)"),
    "family/binomial": response("binomial(successes, trials)"),
    "family/ordinal": response("ordinal(grade)"),
    "family/poisson": response("poisson(count)"),
    "family/negbin": response("negbin(spread)"),
    "family/gamma": response("gamma(amount)"),
    **{f"link/{link}": response(f"ordinal(grade, link='{link}')") for link in LINKS},
    **{f"kernel/{name.replace(' ', '')}": term(f"gp(x1, kernel='{name}')") for name in KERNELS},
    "kernel/matern": term("gp(x1, kernel='matern', nu=1)"),
    "kernel/powexp": term("gp(x1, kernel='powexp', gamma=1.5)"),
    "kernel/periodic": term("gp(x1, kernel='periodic', period=0.9)"),
    "kernel/product": term("gp(x1, kernel='se * periodic', period=0.9)"),
    "term/linear": term("arm * x2 + bs(x1, df=10) + offset(x3)"),
    "term/surface": term("gp(x1, x2)"),
    "term/rough_surface": term("gp(x1, x2, kernel='matern32')"),
    "term/ard": term("gp(x1, x2, x3, x4, x5)"),
    "term/additive": term(" + ".join(f"gp(x{j})" for j in range(1, 9))),
    "term/by_number": term("gp(x1) + gp(x2, by=z)"),
    "term/by_factor": term("arm + gp(x1, by=arm)"),
    "term/group": term("gp(x1) + gp(x1, group=subject)", "repeated"),
    "term/intercepts": term("gp(x1) + (1 | subject)", "repeated"),
    "term/slopes": term("gp(x1) + (1 + x1 | subject)", "repeated"),
    "term/missing": term("gp(gappy)"),
    "term/mnar": term("gp(mi(gappy, mechanism='mnar'))"),
    "term/nl": term("nl('a*b*x1/(1 + a*x1)', a=4, b=2)", "saturating"),
    "term/spike_slab": term("spike_slab(cols('c_*'))", "sparse"),
    "term/curve": term("gp(curve(cols('s_*')))", "functional"),
    "term/flinear": term("flinear(cols('s_*'))", "functional"),
    **{
        f"penalty/{name}": Feature(f"sparse ~ gp(cols('c_?'), penalty='{name}')", rows=100)
        for name in PENALTIES
    },
    "prior/reference": response("y", priors="reference"),
    "prior/scipy": response(
        "y", priors={"gp(x1).lengthscale": ["invgamma", 3], "z": ["t", 3], "sigma": ["halfnorm"]}
    ),
    "prior/fixed": response("y", priors={"gp(x1).lengthscale": 0.3, "sigma": 0.6}),
    **{f"method/{name}": response("y", method=name) for name in ("map", "ml", "reml", "gcv")},
    **{
        f"method/laplace_{name}": response("ordinal(grade)", method=name)
        for name in ("map", "ml", "reml")
    },
    "solver/state_space": term("gp(x1, kernel='matern32')", solver="state_space"),
    "solver/vecchia": term("gp(x1, x2, kernel='matern32')", solver="vecchia", method="ml"),
}


def main() -> int:
    parser = argparse.ArgumentParser(
        prog="python -m benchmarks.features", description=__doc__, epilog=", ".join(FEATURES)
    )
    parser.add_argument("names", nargs="*", default=["*"], help="cases, groups or shell patterns")
    parser.add_argument("--scales", nargs="+", type=float, default=[1, 10], help="default 1 10")
    parser.add_argument("--cap", type=float, default=120, metavar="SECONDS", help="default 120")
    parser.add_argument("--seed", type=int, default=secrets.randbelow(10**6), help="default: new")
    args = parser.parse_args()
    chosen = {}
    for pattern in args.names:
        found = {
            name: feature
            for name, feature in FEATURES.items()
            if any(fnmatch(part, pattern) for part in (name, *name.split("/")))
        }
        if not found:
            parser.error(f"no case matches {pattern!r}; --help lists them")
        chosen |= found

    print(f"CPU seconds on one core, with seed {args.seed}.")
    print_header("case", "rows", *STEPS, "MB", "solver", "remark")
    failed = False
    for name, feature in chosen.items():
        for scale in args.scales:
            rows = round(scale * feature.rows)
            job = vars(feature) | {"rows": rows, "seed": args.seed}
            figures = isolated.run("feature", args.cap, **job)
            failed |= "failure" in figures
            remarks = [] if figures.get("converged", True) else ["not converged"]
            remarks += [figures["failure"]] if "failure" in figures else []
            cells = [show(figures, step) for step in STEPS]
            cells += [show(figures, "megabytes", ".0f"), show(figures, "solver", "")]
            print_row(name, f"{rows:,}", *cells, "; ".join(remarks))
    return int(failed)


if __name__ == "__main__":
    sys.exit(main())
