"""Compare generated formulas with R's model.matrix.

    python -m benchmarks.formulas [--count 600] [--seed 0] [--rscript PATH]

It prints each formula whose columns differ from R's, and then how many had each outcome.
"""

import argparse
import subprocess
import tempfile
from collections import Counter
from pathlib import Path

import numpy as np
import pandas as pd

from gpreg import DataError, FormulaError
from gpreg.design import build_design
from gpreg.terms.registry import parse

ROWS = 400
ATOMS = [
    *["x", "z", "k", "g", "h", "flag", "other"] * 3,
    *["log(x)", "I(z^2)", "factor(k)", "I(z > 0)", "poly(x, 2)", "scale(z)", "bs(z, df=4)"],
    *["C(g, contr.sum)", "C(g, contr.helmert)", "C(g, contr.poly)", "poly(z, 2, raw=TRUE)"],
    *["I(g == 'b')", "I(day >= '2020-12-20')", "ifelse(flag, x, 0)", "factor(flag)"],
]
TESTS = [
    *["flag", "g %in% c('a', 'c')", "k %in% 1:2", "k %in% c('1', '3')", "h != 'no'", "k %in% 2"],
    *["day %in% c('2020-12-03', '2020-12-25')", "other == 'TRUE'", "factor(k) %in% c(1, 4)"],
]
FUNCTIONS = ["abs", "floor", "ceiling", "sign", "sin", "tanh", "round"]
R_PROGRAM = """
library(splines)
options(na.action = "na.fail")
data <- read.csv("data.csv", stringsAsFactors = TRUE, colClasses = c(day = "Date"))
formulas <- readLines("formulas.txt")
for (i in seq_along(formulas)) try(silent = TRUE, {
  formula <- as.formula(formulas[i])
  x <- model.matrix(formula, data)
  stopifnot(is.finite(x))
  writeBin(as.vector(x), paste0(i, ".bin"))
  # The same terms with an indicator for every level, whatever margins R takes to be there.
  frame <- model.frame(formula, data)
  for (name in names(Filter(function(v) is.factor(v) || is.logical(v), frame))) {
    v <- if (is.logical(frame[[name]])) factor(frame[[name]], c(FALSE, TRUE)) else frame[[name]]
    contrasts(v, nlevels(v)) <- diag(nlevels(v))
    frame[[name]] <- v
  }
  writeBin(as.vector(model.matrix(terms(frame), frame)), paste0(i, ".full"))
})
"""


def make_data(rng):
    columns = {name: rng.normal(size=ROWS).round(3) for name in "yz"}
    columns |= {"x": rng.uniform(1, 5, ROWS).round(3), "k": rng.integers(1, 5, ROWS)}
    columns |= {"g": rng.choice([*"abc"], ROWS), "h": rng.choice(["no", "yes"], ROWS)}
    columns |= {name: rng.random(ROWS) < 0.5 for name in ("flag", "other")}
    days = pd.Timestamp("2020-12-01") + pd.to_timedelta(rng.integers(31, size=ROWS), "D")
    return pd.DataFrame(columns | {"day": days})


def arithmetic(rng, depth):
    """Brackets are rare, so that precedence decides the meaning."""
    if depth == 0:
        return rng.choice(["x", "z", "k", "k", "flag", "2", "3", "7", "0.5"])
    left, right = (arithmetic(rng, rng.integers(depth)) for _ in range(2))
    operator = rng.choice(["+", "-", "*", "*", "/", "%%", "%/%"])
    forms = [f"{left} {operator} {right}"] * 8 + [f"({left} {operator} {right})", f"-{left}"]
    forms += [f"{left}^2", f"2^-{left}", f"{rng.choice(FUNCTIONS)}({left})"]
    return rng.choice([*forms, f"{left} {operator} {rng.choice(['', '!'])}{rng.choice(TESTS)}"])


def logic(rng, depth):
    if depth == 0:
        comparison = f"{arithmetic(rng, 2)} {rng.choice(['<', '>=', '!='])} {arithmetic(rng, 1)}"
        return rng.choice([comparison, rng.choice(TESTS)])
    left, right = (logic(rng, rng.integers(depth)) for _ in range(2))
    return rng.choice([f"{left} & {right}", f"{left} | {right}", f"!{left}"])


def terms(rng, depth):
    if depth == 0:
        return rng.choice(ATOMS)
    left, right = (terms(rng, rng.integers(depth)) for _ in range(2))
    operator = rng.choice([" + ", " + ", " + ", ":", ":", "*", "/", " %in% ", " - "])
    both = f"{left}{operator}{right}"
    return rng.choice([both, both, both, f"({both})", f"({left} + {right})^2"])


def generate(rng):
    if rng.random() < 0.4:
        return f"y ~ I({arithmetic(rng, 4) if rng.random() < 0.6 else logic(rng, 3)})"
    start = rng.choice(["", "", "", "", "0 + ", "-1 + ", ". + ", ". - day + "])
    return f"y ~ {start}{terms(rng, 3)}"


def matrices_from_r(formulas, data, rscript):
    with tempfile.TemporaryDirectory() as name:
        folder = Path(name)
        flags = {key: np.where(data[key], "TRUE", "FALSE") for key in data.select_dtypes(bool)}
        data.assign(**flags).to_csv(folder / "data.csv", index=False)
        (folder / "formulas.txt").write_text("\n".join(formulas) + "\n")
        (folder / "compare.R").write_text(R_PROGRAM)
        subprocess.run([rscript, "compare.R"], cwd=folder, check=True, capture_output=True)
        return [
            [np.fromfile(path).reshape(-1, ROWS).T for path in sorted(folder.glob(f"{i + 1}.*"))]
            for i in range(len(formulas))
        ]


def rank(*matrices):
    x = np.hstack(matrices)
    lengths = np.linalg.norm(x, axis=0)
    return np.linalg.matrix_rank(x / np.where(lengths, lengths, 1), tol=1e-9) if x.size else 0


def spans_alike(a, b):
    return rank(a) == rank(b) == rank(a, b)


def compare(formula, data, from_r):
    try:
        ours = build_design(parse(formula), data).rows.linear
    except (DataError, FormulaError) as error:
        return ("only gpreg refuses", error) if from_r else ("both refuse", "")
    if not from_r:
        return "only R refuses", ""
    theirs, indicators = from_r
    if not spans_alike(ours, theirs):
        outcome = "R omits a margin" if spans_alike(ours, indicators) else "different spaces"
        return outcome, f"ranks {rank(ours)} and {rank(theirs)}"
    same = (np.isclose(x[:, None], theirs, 1e-7, 1e-9).all(axis=0).any() for x in ours.T)
    return "same columns" if all(same) else "same space", ""


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--count", type=int, default=600)
    parser.add_argument("--seed", type=int, default=0)
    parser.add_argument("--rscript", default="Rscript")
    options = parser.parse_args()
    rng = np.random.default_rng(options.seed)
    data, formulas = make_data(rng), {}
    while len(formulas) < options.count:
        formulas[generate(rng)] = None
    counts = Counter()
    for formula, x in zip(formulas, matrices_from_r(formulas, data, options.rscript), strict=True):
        outcome, detail = compare(formula, data, x)
        counts[outcome] += 1
        if outcome not in ("same columns", "both refuse"):
            print(f"{outcome}: {formula}    {detail}")
    print(*(f"{count:5} {outcome}" for outcome, count in counts.most_common()), sep="\n")


if __name__ == "__main__":
    main()
