import pickle
from dataclasses import replace

import mpmath
import numpy as np
import pytest

from gpreg.design.arrays import GPTerm
from gpreg.errors import DataError, FormulaError
from gpreg.formula.spec import KernelFactor
from gpreg.kernels import kernel_layout
from gpreg.kernels.reference import reference_prior
from gpreg.priors.parameter import Parameter


def build(kernel, x, linear, weights, ard=True, fixed=()):
    spec = tuple(tuple(map(KernelFactor, part.split("*"))) for part in kernel.split("+"))
    inputs = tuple(f"x{q}" for q in range(x.shape[1]))
    layout, parameters = kernel_layout(GPTerm("gp", inputs, spec, ard, ()), x, 0, 1.0)
    parameters.append(Parameter("sigma", "sigma", "", 0.3))
    parameters = [replace(p, fixed=p.start) if p.kind in fixed else p for p in parameters]
    return reference_prior(layout, x - layout.centre, linear, weights, parameters), parameters


def design(n, d, columns=2, ties=False):
    rng = np.random.default_rng(n + d)
    x = rng.uniform(size=(n, d))
    if ties:
        x = x[rng.integers(n // 3, size=n)]
    linear = np.column_stack([np.ones(n), rng.normal(size=n), x[:, 0]])[:, :columns]
    return x, linear, rng.uniform(0.5, 2, n)


def by_definition(reference, parameters, x, linear, weights, values):
    """½ log |tr(R ∂ᵢV R ∂ⱼV)| on the n rows, with V's derivatives by central differences."""
    kernel = reference.layout.compile()

    def covariance(at):
        return kernel.matrix(at, x) + np.diag(at[-1] ** 2 / weights)

    inverse = np.linalg.inv(covariance(values))
    r = inverse - inverse @ linear @ np.linalg.solve(
        linear.T @ inverse @ linear, linear.T @ inverse
    )
    steps = [
        step for step, p in zip(np.diag(2e-6 * values), parameters, strict=True) if not p.fixed
    ]
    w = [r @ (covariance(values + h) - covariance(values - h)) / h.sum() for h in steps]
    return np.linalg.slogdet([[np.sum(a * b.T) for a in w] for b in w])[1] / 2


def as_in_the_thesis(x, linear, lengthscale, sd, sigma):
    """Bishoyi (2017), equations 2.3.2 and 2.3.3, for the squared exponential, to 60 digits."""
    with mpmath.workdps(60):
        n, z = len(x), mpmath.matrix(linear)
        lengthscale, sd, sigma = map(mpmath.mpf, (lengthscale, sd, sigma))
        squares = mpmath.matrix([[(mpmath.mpf(a) - b) ** 2 for a in x] for b in x]) / lengthscale**2
        inverse = (
            squares.apply(lambda s: mpmath.exp(-s / 2)) + (sigma / sd) ** 2 * mpmath.eye(n)
        ) ** -1
        r = inverse - inverse * z * (z.T * inverse * z) ** -1 * z.T * inverse
        rk = r * squares.apply(lambda s: mpmath.exp(-s / 2) * s / lengthscale)

        def tr(a):
            return sum(a[i, i] for i in range(n))

        information = [
            [tr(rk * rk), tr(r * rk), tr(rk)],
            [tr(r * rk), tr(r * r), tr(r)],
            [tr(rk), tr(r), n - z.cols],
        ]
        # |∂(η, sd²)/∂(sd, σ)| = 4σ/sd
        return float(mpmath.log(mpmath.sqrt(mpmath.det(information)) / sd**2 * sigma / sd))


@pytest.mark.parametrize(
    ("kernel", "n", "d", "options"),
    [
        *[(name, 40, 1, {}) for name in ["se", "matern12", "matern52", "rq", "periodic"]],
        ("se", 300, 1, {"columns": 3}),
        ("rq", 200, 1, {"ties": True}),
        ("se*periodic", 150, 1, {}),
        ("se", 40, 1, {"columns": 0}),
        ("se", 45, 3, {"ties": True}),
        ("powexp", 40, 2, {"ties": True}),
        ("spherical", 40, 3, {"ard": False}),
        ("matern32", 40, 14, {}),
        ("periodic", 40, 2, {"ard": False}),
        ("se", 40, 1, {"fixed": ["sd"]}),
        ("se", 40, 1, {"fixed": ["sigma"]}),
        ("rq", 40, 1, {"fixed": ["sd", "sigma", "shape"]}),
        ("se", 40, 1, {"fixed": ["lengthscale"]}),
    ],
)
def test_is_the_root_of_the_restricted_information(kernel, n, d, options):
    data = design(n, d, options.get("columns", 2), options.get("ties", False))
    reference, parameters = build(kernel, *data, options.get("ard", True), options.get("fixed", ()))
    prior = pickle.loads(pickle.dumps(reference)).compile()
    rng, gaps = np.random.default_rng(0), []
    for stretch in np.geomspace(0.03 if d == 1 else 0.7, 4, 9):
        values = np.array([p.start * rng.uniform(0.8, 1.2) for p in parameters])
        values[0] *= stretch
        gaps.append(prior(values) - by_definition(reference, parameters, *data, values))
    assert np.ptp(gaps) < 1e-5


@pytest.mark.parametrize("n", [10, 24])
def test_matches_the_thesis_far_along_the_ridge(n):
    x, linear, _ = design(n, 1)
    prior = build("se", x, linear, np.ones(n))[0].compile()
    cases = [
        (0.2, 1, 0.3),
        (1, 0.01, 1),
        (3, 50, 0.2),
        (30, 1e3, 0.1),
        (300, 300, 1),
        (100, 1e5, 1),
    ]
    gaps = [prior(np.array(v, float)) - as_in_the_thesis(x[:, 0], linear, *v) for v in cases]
    assert np.ptp(gaps) < 1e-3


def test_follows_the_units_of_the_inputs_and_the_weights():
    x, linear, weights = design(60, 1)
    plain = build("se", x, linear, weights)[0].compile()
    rescaled = build("se", 1000 * x + 1e6, linear * [1, 1e8], 1e12 * weights)[0].compile()
    values, units = np.array([0.3, 1.0, 0.2]), np.array([1000, 1, 1e6])
    assert rescaled(values * units) == pytest.approx(plain(values) - np.log(units).sum())


@pytest.mark.parametrize(
    "values", [(1e5, 1, 1), (0, 1, 1), (1, 1, 1e-7), (1, 0, 1), (np.nan, 1, 1), (1, np.nan, 1)]
)
def test_is_zero_where_it_cannot_be_resolved(values):
    assert build("se", *design(30, 1))[0].compile()(np.array(values, float)) == -np.inf


@pytest.mark.parametrize("kernel", ["se+se", "linear", "se*linear"])
def test_sums_and_linear_kernels_are_refused(kernel):
    with pytest.raises(FormulaError, match="reference prior"):
        build(kernel, *design(30, 1))


def test_too_few_or_too_many_distinct_inputs_are_refused():
    x, linear, weights = design(30, 1)
    with pytest.raises(DataError, match="too few distinct"):
        build("se", x.round(), linear, weights)
    level = (4 * x).astype(int)
    with pytest.raises(DataError, match="too few distinct"):
        build("se", level / 4, np.eye(4)[level[:, 0]], weights)
    with pytest.raises(DataError, match="at most"):
        build("matern32", *design(5000, 1))
