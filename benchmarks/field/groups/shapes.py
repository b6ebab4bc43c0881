"""Curves of a known shape. The sampler was tuned on the first two, and not on the others."""

# ruff: noqa: E501

from functools import partial

from benchmarks.field.case import Case

Shaped = partial(Case, peer="scam")

CASES = {
    "assay": Shaped("datasets/DNase", "gaussian", "density", "gp(conc, shape='increasing')", "s(conc, bs='mpi', k=7)"),
    "economy": Shaped("ISLR/Auto", "gaussian", "mpg", "year + gp(weight, shape='decreasing') + gp(horsepower, shape='decreasing')", "year + s(weight, bs='mpd') + s(horsepower, bs='mpd')"),
    "diabetes": Shaped("MASS/Pima.te", "binomial", "type == 'Yes'", "gp(glu, shape='increasing') + gp(bmi, shape='increasing') + gp(age)", "s(glu, bs='mpi') + s(bmi, bs='mpi') + s(age)"),
    "earnings": Shaped("carData/Prestige", "gaussian", "prestige", "education + gp(income, shape=['increasing', 'concave'])", "education + s(income, bs='micv')"),
}  # fmt: skip
