"""The covariate models, against quadrature and closed forms."""

import pickle

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy import special, stats

from gpreg.design.gaps import Gap
from gpreg.errors import FormulaError
from gpreg.missing import CovariateModels
from gpreg.priors import apply_priors

NAN = np.nan


def gap(name, values, predictors=(), parents=(), unit=None, **options):
    unit = np.arange(len(values)) if unit is None else np.array(unit)
    return Gap(name, np.array(values, float), unit, tuple(predictors), tuple(parents), **options)


def build(gaps, z=None, priors=None, frequencies=None):
    n = len(gaps[0].values)
    columns = [np.reshape(z, (n, -1)) if g.predictor_names else np.empty((n, 0)) for g in gaps]
    frequencies = np.ones(n) if frequencies is None else frequencies
    models = CovariateModels(gaps, columns, np.cos(np.arange(n)), frequencies)
    priors = priors or {}
    return models.with_priors(apply_priors(models.parameters, priors), set(priors))


def run(models, draws=6000, log_likelihood=None):
    rng = np.random.default_rng(1)
    chain = models.compile(rng=rng)
    for _ in range(200):
        chain.sweep(rng, True, log_likelihood)
    kept = [(chain.sweep(rng, False, log_likelihood), chain.values.copy()) for _ in range(draws)]
    return tuple(map(np.array, zip(*kept, strict=True)))


def agrees(draws, grid, log_density, tolerance=0.1):
    """The mean and sd match those on a grid, to a share of the sd."""
    p = special.softmax(log_density)
    mean = np.sum(p * grid)
    sd = np.sqrt(np.sum(p * (grid - mean) ** 2))
    assert_allclose([draws.mean(), draws.std()], [mean, sd], rtol=0, atol=tolerance * sd)


@pytest.mark.parametrize(
    "options", [{}, {"logged": True}, {"lower": 0.0}, {"lower": 0.0, "upper": 4.0}]
)
def test_mean_and_sd_match_quadrature(options):
    x = np.random.default_rng(0).uniform(0.1, 2, 25) ** 2
    parameters, _ = run(build([gap("x", [*x, *[NAN] * 5], **options)]), 12000)
    x = np.log(x) if options.get("logged") else x
    mu, sd = np.meshgrid(np.linspace(-15, 12, 500), np.linspace(0.3, 15, 500))
    density = stats.norm.logpdf(mu, x.mean(), 3 * x.std()) + stats.t.logpdf(sd / x.std(), 3)
    density += -25 * np.log(sd) - 12.5 * (x.var() + (x.mean() - mu) ** 2) / sd**2
    a, b = ((options.get(k, far) - mu) / sd for k, far in [("lower", -1e9), ("upper", 1e9)])
    mass = np.where(a > 0, stats.norm.sf(a) - stats.norm.sf(b), special.ndtr(b) - special.ndtr(a))
    density -= 25 * np.log(mass + 1e-300)
    agrees(parameters[:, 0], mu, density, 0.15)
    agrees(np.log(parameters[:, 1]), np.log(sd), density)


@pytest.mark.parametrize("intercept", [stats.norm(1, 0.5), 1.0, "flat"])
def test_weighted_regression_matches_the_conjugate_answer(intercept):
    rng = np.random.default_rng(2)
    z, w = rng.normal(5, 2, 20), rng.integers(1, 4, 20).astype(float)
    x = np.append(2 + z[:15] + rng.normal(size=15), [NAN] * 5)
    priors = {"mi(x).Intercept": intercept, "mi(x).z": stats.norm(0, 0.3), "mi(x).sd": 1.5}
    parameters, _ = run(build([gap("x", x, ["z"])], z, priors, w))
    design = np.column_stack([np.ones(15), z[:15]])
    prior = np.diag([{1.0: 1e10, "flat": 0}.get(intercept, 4), 0.3**-2])
    covariance = np.linalg.inv(design.T * w[:15] @ design / 2.25 + prior)
    mean = covariance @ (design.T @ (w * x)[:15] / 2.25 + prior @ [1, 0])
    sd = np.sqrt(np.diag(covariance))
    assert (abs(parameters[:, :2].mean(axis=0) - mean) < 0.1 * sd).all()
    assert_allclose(parameters[:, :2].std(axis=0), sd, rtol=0.06, atol=1e-4)


def test_factor_matches_quadrature():
    codes = [0] * 6 + [1] * 3 + [2] * 9 + [NAN] * 4
    parameters, values = run(build([gap("g", codes, levels=("a", "b", "c"))]))
    b, c = np.meshgrid(*[np.linspace(-7, 5, 200)] * 2)
    total = np.log(1 + np.exp(b) + np.exp(c))
    density = 3 * b + 9 * c - 18 * total - (b**2 + c**2) / 18
    agrees(parameters[:, 0], b, density)
    agrees(parameters[:, 1], c, density)
    expected = np.sum(special.softmax(density) * np.exp(c - total))
    assert np.mean(values[:, 18:] == 2) == pytest.approx(expected, abs=0.02)


STANDARD = {"mi(x).Intercept": 0, "mi(x).sd": 1}
GRID = np.linspace(-6, 6, 4001)
NORMAL = stats.norm.logpdf(GRID)


@pytest.mark.parametrize(
    ("options", "priors", "evidence"),
    [
        ({}, {"mi(w).Intercept": 0, "mi(w).x": 2, "mi(w).sd": 1}, stats.norm.logpdf(1, 2 * GRID)),
        (
            {"lower": 0.0},
            {"mi(w).Intercept": 0, "mi(w).x": 2, "mi(w).sd": 1},
            stats.norm.logpdf(1, 2 * GRID) - special.log_ndtr(2 * GRID),
        ),
        (
            {"levels": ("a", "b")},
            {"mi(w)[b].Intercept": -1, "mi(w)[b].x": 2},
            special.log_expit(2 * GRID - 1),
        ),
    ],
)
def test_a_later_gap_informs_its_parent(options, priors, evidence):
    gaps = [gap("x", [NAN, -2, 3]), gap("w", [1, 0, 1], parents=[0], **options)]
    models = build(gaps, priors=STANDARD | priors)
    parameters, values = run(models)
    agrees(values[:, 0, 0], GRID, NORMAL + evidence)
    new = models.complete(np.array([[NAN, 1]]), [np.empty((1, 0))] * 2, parameters[:1000])
    agrees(new[:, 0, 0], GRID, NORMAL + evidence)


def test_rows_that_share_a_later_gaps_unit():
    gaps = [gap("x", [NAN, NAN, -2, 3]), gap("w", [1, 1, 0, 2], parents=[0], unit=[0, 0, 1, 2])]
    priors = {"mi(w).Intercept": 0, "mi(w).x": 2, "mi(w).sd": 0.7}
    total = run(build(gaps, priors=STANDARD | priors))[1][:, :2, 0].sum(axis=1)
    agrees(total, GRID, NORMAL / 2 + stats.norm.logpdf(1, GRID, 0.7))


def test_a_factor_as_a_parent():
    gaps = [gap("g", [NAN, 0, 1], levels=("a", "b")), gap("x", [1.5, 0, 2], parents=[0])]
    priors = STANDARD | {"mi(g)[b].Intercept": 0, "mi(x).g[T.b]": 2}
    values = run(build(gaps, priors=priors))[1]
    assert values[:, 0, 0].mean() == pytest.approx(special.expit(1), abs=0.02)


def test_a_slope_on_an_imputed_parent_matches_quadrature():
    gaps = [gap("x", [NAN, -1, 1, 0.5]), gap("w", [3, -1, 0.5, 1], parents=[0])]
    priors = {"mi(w).Intercept": 0, "mi(w).x": stats.norm(0, 1), "mi(w).sd": 1}
    slopes = run(build(gaps, priors=STANDARD | priors))[0][:, 3]
    density = NORMAL + stats.norm.logpdf(3, 0, np.hypot(1, GRID))
    density += stats.norm.logpdf([-1, 0.5, 1], np.outer(GRID, [-1, 1, 0.5])).sum(axis=1)
    agrees(slopes, GRID, density)


def test_selection_with_a_fixed_slope_matches_quadrature():
    x = np.array([-2, -1, -0.5, 0, 0.3, 2])
    priors = {"mi(x).missing.Intercept": stats.norm(0, 1), "mi(x).missing.response": 0}
    models = build([gap("x", [NAN, *x], mechanism="mnar", slope=1.5)], priors=STANDARD | priors)
    parameters, values = run(models)
    a, value = np.meshgrid(GRID[::20], GRID[::20])
    density = -(a**2 + value**2) / 2 + special.log_expit(a + 1.5 * value)
    density += special.log_expit(-a[..., None] - 1.5 * x).sum(axis=-1)
    agrees(parameters[:, 2], a, density)
    agrees(values[:, 0, 0], value, density)
    new = models.complete(np.array([[NAN]]), [np.empty((1, 0))], parameters[:1000])
    agrees(new.ravel(), value, density)


def test_the_lattice_weighs_narrow_modes_rightly():
    def log_likelihood(_, x):
        return np.logaddexp(stats.norm.logpdf(x, -1.5, 0.03), stats.norm.logpdf(x, 0.5, 0.1))

    models = build([gap("x", [-1, 1, *[NAN] * 60])], priors=STANDARD)
    values = run(models, 1500, log_likelihood)[1][:, 2:]
    density = NORMAL + log_likelihood(0, GRID)
    agrees(values, GRID, density, 0.04)
    agrees(values[values < -1], GRID[GRID < -1], density[GRID < -1], 0.05)


def test_a_bound_far_in_the_tail_still_mixes():
    models = build([gap("x", [8.1, 8.3, NAN], lower=8.0)], priors=STANDARD)
    values = run(models)[1][:, 2, 0]
    grid = np.linspace(8, 11, 3000)
    agrees(values, grid, -(grid**2) / 2)
    assert np.corrcoef(values[1:], values[:-1])[0, 1] < 0.5


def example(scale=1.0, shift=0.0, slope=None):
    rng = np.random.default_rng(3)
    z = rng.normal(size=60)
    x, w = z + rng.normal(size=(2, 60))
    x[:15], w[10:20] = NAN, NAN
    gaps = [
        gap("x", x * scale + shift, ["z"], mechanism="mnar", slope=slope),
        gap("w", w, ["z"], parents=[0], lower=-6.0),
    ]
    return build(gaps, z * scale + shift)


@pytest.mark.parametrize(("scale", "shift"), [(1000, 0), (1, 1e12)])
def test_units_change_nothing(scale, shift):
    plain, moved = example(), example(scale, shift)
    assert_allclose((np.array(moved.ranges[0]) - shift) / scale, plain.ranges[0], atol=0.01)
    plain, moved = example(slope=1.0), example(scale, shift, 1 / scale)
    expected, values = run(plain, 3000)[1][:, :15, 0], (run(moved, 3000)[1][:, :15, 0] - shift)
    assert_allclose(values.mean() / scale, expected.mean(), atol=0.05)
    assert_allclose(values.std() / scale, expected.std(), rtol=0.04)


def test_a_chain_resumes_exactly():
    models = example()
    first = models.compile(rng=np.random.default_rng(0))
    first.sweep(np.random.default_rng(1), True)
    models, state = pickle.loads(pickle.dumps((models, first.state())))
    second = models.compile(state)
    assert_allclose(*(c.sweep(np.random.default_rng(2)) for c in (first, second)), rtol=1e-12)


def test_new_rows_are_completed_independently():
    models = example()
    parameters = run(models, 50)[0]
    rows = np.array([[NAN, 1], [NAN, NAN], [0.5, NAN], [1, 2], [NAN, NAN]])
    z = np.array([[0.0], [1], [2], [NAN], [NAN]])
    together = models.complete(rows, [z, z], parameters)
    assert np.isfinite(together[:, :4]).all()
    assert np.isnan(together[:, 4]).all()
    assert_array_equal(together[:, 3], np.tile([1, 2], (50, 1)))
    assert_allclose(together[:, 1:2], models.complete(rows[1:2], [z[1:2]] * 2, parameters))


@pytest.mark.parametrize("options", [{}, {"lower": -5.0}])
def test_more_predictors_than_observations(options):
    rng = np.random.default_rng(4)
    x = np.append(rng.normal(size=40), [NAN] * 10)
    names = [f"z{j}" for j in range(150)]
    models = build([gap("x", x, names, **options)], rng.normal(size=(50, 150)))
    assert 0.6 < run(models, 300)[1][:, 40:].std() < 1.8


def test_prior_draws_centre_the_intercept():
    z = np.arange(100.0, 110)
    models = build([gap("x", [*range(9), NAN], ["z"])], z)
    draws = models.draw_parameters(np.random.default_rng(0), 4000)
    level = draws[:, 0] + z.mean() * draws[:, 1]
    assert_allclose([level.mean(), level.std()], [4, 3 * np.arange(9).std()], atol=0.4)


@pytest.mark.parametrize("priors", [{"mi(x).Intercept": stats.t(3)}, {"mi(x).sd": "flat"}])
def test_unusable_priors_are_refused(priors):
    with pytest.raises(FormulaError, match=r"mi\(x\)"):
        build([gap("x", [1, 2, NAN])], priors=priors)
