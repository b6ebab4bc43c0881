"""The default covariate model: its updates against answers known otherwise, and whole fits."""

from dataclasses import replace

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose
from scipy import special, stats

import gpreg
from gpreg.errors import DataError, FormulaError
from gpreg.missing import defaults, gap_model
from gpreg.missing.basis import Basis
from gpreg.missing.grids import WHOLE, Grid
from gpreg.missing.mixture import Prior
from gpreg.missing.spread import Spread
from gpreg.missing.support import Support
from gpreg.posterior.convergence import diagnose
from tests.missing.test_covariates import NAN, agrees, build, gap, run

pytestmark = pytest.mark.filterwarnings("ignore::gpreg.ConvergenceWarning")
QUICK = {"draws": 300, "chains": 2, "seed": 1, "n_jobs": 1}
STRAY_CHANCE, STRAY_WIDTH = 0.3, 3.0  # so common that a fault in their updates shows


def basis(*bends):
    firsts, seconds, knots = zip(*bends, strict=True)
    indices = [np.array(each, np.intc) for each in (firsts, seconds, [0] * len(bends))]
    count = len(bends)
    return Basis(*indices[:2], np.array(knots), np.zeros(count), indices[2], np.ones(count, bool))


def by_hand(models, slot, support, bends, theta, gate_theta, rate):
    """Give a gap two components, a lump, a curve and a spread, which so few rows would not get."""
    pilot = models._pilots[slot]
    slopes = np.ones(len(pilot.model.sources) - 1)
    curve = defaults._equation(pilot.model, bends, np.append(slopes, [np.inf] * len(bends)), 0)
    gate = defaults._equation(pilot.model, bends, np.append(slopes, [0.5] * len(bends)), 2)
    models._pilots[slot] = replace(
        pilot,
        support=support,
        curve=replace(curve, rate=rate),
        spread=Spread(np.zeros(1), np.array([[0.25]]), np.array([[0.5]])),
        gate=replace(gate, rate=rate),
        components=2,
        prior=Prior(0.2, 0.7, 3.0, np.array([1.0, 3.0]), STRAY_CHANCE, STRAY_WIDTH),
        theta=np.array(theta, float),
        gate_mode=(np.array(gate_theta, float), 0.6 * np.eye(gate.count)),
        latent_limits=(-40.0, 40.0),
    )


def mixture_density(x, support, curve, offsets, sds, logits):
    """Of a value x that is in no lump, written out afresh. The last axis is the components'."""

    def latent(value):
        excess = np.maximum(value - support.lower, 1e-300)
        return support.lower + np.log(np.expm1(excess)) - support.centre

    chances, normal = special.softmax(logits, axis=-1)[..., :2], stats.norm(curve + offsets, sds)
    if support.grid.step:
        return np.sum(chances * (normal.cdf(latent(x + 0.5)) - normal.cdf(latent(x - 0.5))), -1)
    return np.sum(chances * normal.pdf(latent(x)) / -np.expm1(-x), axis=-1)


def test_each_copy_of_a_row_has_a_component_of_its_own(monkeypatch):
    z, x = np.array([-1.5, -0.6, 0.1, 0.5, 1.5]), np.array([0, 1, 5, 2, NAN])
    support, counts = (
        Support(0.5, np.inf, (1, np.inf), WHOLE, np.zeros(1), centre=2.0),
        [3, 9, 6, 9, 1],
    )

    def spreads(x, z, frequencies):
        models = build([gap("x", x, ["z"], flexible=True)], z, frequencies=frequencies)
        by_hand(models, 0, support, basis((1, 1, NAN), (1, 1, 0.2)), np.zeros(9), np.zeros(8), 1.0)
        return stats.iqr(run(models, 4000)[0][:, :8], axis=0)

    repeated = spreads(x.repeat(counts), z.repeat(counts), None)
    assert_allclose(spreads(x, z, np.array(counts, float)), repeated, rtol=0.12)
    monkeypatch.setattr(gap_model, "MOST_COPIES", 0)
    assert not np.allclose(spreads(x, z, np.array(counts, float)), repeated, rtol=0.12)


@pytest.mark.parametrize("whole", [False, True])
def test_the_chain_matches_importance_sampling_from_the_prior(whole):
    z = np.array([-1.5, -0.6, 0.1, 0.5, 1.5])
    x = np.array([0, 1, 3, 2, NAN]) + (not whole) * np.array([0, -0.3, 0.2, 0.1, 0])
    inner = (1, np.inf) if whole else (1e-12, np.inf)
    support = Support(
        0.5 * whole, np.inf, inner, WHOLE if whole else Grid(), np.zeros(1), centre=2.0
    )
    models = build([gap("x", x, ["z"], flexible=True)], z)
    by_hand(models, 0, support, basis((1, 1, NAN), (1, 1, 0.2)), np.zeros(9), np.zeros(8), 1.0)
    theta, values = run(models, 20000, lambda _, x: -0.5 * (x - 1) ** 2)

    rng, count, z = np.random.default_rng(0), 400_000, (z - z.mean()) / z.std()
    design = np.column_stack([np.ones(5), z, z**2, abs(z - 0.2)])
    beta = rng.normal(0, [3, 1, 0.2, 0.2], (count, 4))
    beta[:, 0] = rng.normal(0, 1.2, count)  # nearer the posterior, which the weights undo
    weights = stats.norm.pdf(beta[:, 0], 0, 3) / stats.norm.pdf(beta[:, 0], 0, 1.2)
    beta[:, 2:] /= abs(rng.normal(size=(count, 1)))
    offsets, sds = rng.normal(0, 0.7, (count, 2)), np.sqrt([1, 3] / rng.gamma(3, size=(count, 2)))
    gamma = rng.normal(0, np.sqrt(2), count)
    gate = np.pad(rng.normal(0, [3, 1, 0.5, 0.5], (count, 2, 4)), ((0, 0), (1, 0), (0, 0)))
    for value, row in zip(x, design, strict=True):
        own = sds * np.exp(0.25 * 3 * np.tanh(row[1] / 3) * gamma[:, None])
        curve, logits = (beta @ row)[:, None], gate @ row
        if value == 0:
            weights *= special.softmax(logits, axis=1)[:, 2]
        elif value > 0:
            ordinary, stray = (
                mixture_density(value, support, curve, offsets, own * width, logits)
                for width in (1, STRAY_WIDTH)
            )
            weights *= (1 - STRAY_CHANCE) * ordinary + STRAY_CHANCE * stray
    source = (logits + rng.gumbel(size=logits.shape)).argmax(axis=1)
    own *= np.where(rng.random((count, 1)) < STRAY_CHANCE, STRAY_WIDTH, 1)
    latent = rng.normal(curve + offsets, own)[np.arange(count), source % 2]
    imputed = support.lower + np.logaddexp(0, 2 + latent - support.lower)
    imputed = np.where(source == 2, 0, np.floor(imputed + 0.5 + 1e-9) if whole else imputed)
    log_weights = np.log(weights + 1e-300) - 0.5 * (imputed - 1) ** 2

    pairs = [
        (values[:, 4, 0], imputed),
        (values[:, 4, 0] == 0, imputed == 0),
        (theta[:, 1], beta[:, 1]),
        (np.arctan(theta[:, 2]), np.arctan(beta[:, 2])),
        (theta[:, 4], offsets[:, 0]),
        (theta[:, 6], np.log(sds[:, 0])),
        (theta[:, 7], np.log(sds[:, 1])),
        (theta[:, 8], gamma),
        (theta[:, 14], gate[:, 2, 1]),
    ]
    for drawn, reference in pairs:
        agrees(drawn, reference, log_weights, 0.08)


@pytest.mark.parametrize("observed", [0.0, 1.7])
def test_a_curved_child_informs_its_parent_as_quadrature_says(observed):
    z = np.array([0.8, -1, 0.3, 2])
    gaps = [
        gap("x", [NAN, -1, 1, 0.5], ["z"]),
        gap("w", [observed, 0.4, 3, 1.1], ["z"], parents=[0], flexible=True),
    ]
    models = build(gaps, z, {"mi(x).Intercept": 0, "mi(x).z": 0, "mi(x).sd": 1})
    support = Support(0, np.inf, (1e-12, np.inf), Grid(), np.zeros(1), centre=1.0)
    beta, gate = np.array([0, 0.2, 0.5, -0.4, 1, 0.8]), np.array([0.3, 0, 1, -0.5, 1.5, 1])
    # The components are alike, since the child's class is held with its parameters.
    theta = [*beta, 0, 0, -0.7, -0.7, 1]
    bends = basis((2, 2, NAN), (2, 2, 0.3), (1, 2, NAN))
    by_hand(models, 1, support, bends, theta, [0] * 6 + [*gate], 0.0)
    rng, chain = np.random.default_rng(0), models.compile()
    kept = [(chain.sweep(rng), chain.values[0, 0]) for _ in range(6000)]
    parameters, values = map(np.array, zip(*kept, strict=True))

    grid, seen = np.linspace(-6, 6, 2001), np.array([-1, 1, 0.5])
    u, v = (grid - seen.mean()) / seen.std(), np.full(2001, (z[0] - z.mean()) / z.std())
    design = np.column_stack([u**0, v, u, u**2, abs(u - 0.3), u * v])
    logits = np.column_stack([0 * u, 0 * u, design @ gate])
    sd = np.exp(-0.7 + 0.75 * np.tanh(v[0] / 3))
    evidence = special.softmax(logits, axis=1)[:, 2]
    if observed:
        evidence = mixture_density(observed, support, (design @ beta)[:, None], 0, sd, logits)
    density = stats.norm.logpdf(grid) + np.log(evidence + 1e-300)
    agrees(values, grid, density, 0.06)
    new = models.complete(np.array([[NAN, observed]]), [z[:1, None]] * 2, parameters[:1000])
    agrees(new[:, 0, 0], grid, density, 0.06)


@pytest.mark.parametrize("seen", [0.0, 9.0])
def test_a_missing_value_strays_as_often_as_quadrature_says(seen):
    """The parameters are held, and the value is measured with a standard error of 2."""
    z = np.array([-1.0, 1, -1, 1, 0])
    models = build([gap("x", [0, 0.7, 3.2, 2.1, NAN], ["z"], flexible=True)], z)
    support = Support(0, np.inf, (1e-12, np.inf), Grid(), np.zeros(1), centre=2.0)
    by_hand(models, 0, support, basis((1, 1, NAN)), [0, 0, 0, -1, 1, -1, 0, 0], np.zeros(6), 0.0)
    rng, chain, values = np.random.default_rng(0), models.compile(), np.empty(20000)
    for i in range(len(values)):
        chain.sweep(rng, False, lambda _, x: -0.5 * ((x - seen) / 2) ** 2)
        values[i] = chain.values[4, 0]

    grid, step = np.linspace(0.001, 20.001, 10001, retstep=True)
    ordinary, stray = (
        mixture_density(grid[:, None], support, 0, np.array([-1, 1]), sds, np.zeros(3))
        for sds in np.outer([1, STRAY_WIDTH], np.exp([-1, 0]))
    )
    masses = np.append(1 / 3, step * ((1 - STRAY_CHANCE) * ordinary + STRAY_CHANCE * stray))
    grid = np.append(0, grid)
    log_weights = np.log(masses) - 0.5 * ((grid - seen) / 2) ** 2
    for summary in (np.positive, lambda x: x > 1 + seen / 2):
        agrees(summary(values), summary(grid), log_weights, 0.05)


def reloaded(folder, formula, data, **options):
    gpreg.fit(formula, data, **QUICK, **options).save(folder / "fit.gpreg")
    return gpreg.load(folder / "fit.gpreg")


def hidden(draw, rows=400):
    """Gaps that depend on z, and the values that they hide."""
    rng = np.random.default_rng(0)
    z, w, e = rng.normal(size=(3, rows))
    x = draw(z, w, e, rng).astype(float)
    data = pd.DataFrame({"x": x, "z": z, "w": w, "y": 0.7 * x + 0.5 * z + rng.normal(size=rows)})
    gone = rng.random(rows) < special.expit(1.5 * z - 0.5)
    return data.assign(x=data.x.mask(gone)), data


@pytest.mark.parametrize(
    "draw", [lambda z, w, e, rng: z**2 + 0.3 * e, lambda z, w, e, rng: z * w + 0.3 * e]
)
def test_curves_and_interactions_leave_the_slopes_right(draw, tmp_path):
    data, full = hidden(draw)
    fit, right = (reloaded(tmp_path, "y ~ x + z + w", each) for each in (data, full))
    assert_allclose(fit.params[:4], right.params[:4], atol=0.1)
    assert np.abs(fit.imputed["mean"].to_numpy() - full.x[data.x.isna()]).mean() < 0.35


@pytest.mark.parametrize(
    ("draw", "trait"),
    [
        (lambda z, w, e, rng: np.exp(e), lambda x: x > 0),
        (lambda z, w, e, rng: -np.exp(e), lambda x: x < 0),
        (lambda z, w, e, rng: rng.beta(0.7, 0.7, z.size), lambda x: (x > 0) & (x < 1)),
        (lambda z, w, e, rng: rng.poisson(np.exp(0.4 * z)), lambda x: (x >= 0) & (x % 1 == 0)),
        (lambda z, w, e, rng: rng.integers(1, 6, z.size), lambda x: np.isin(x, range(1, 6))),
        (lambda z, w, e, rng: rng.poisson(2, z.size) * 10, lambda x: (x >= 0) & (x % 10 == 0)),
        (lambda z, w, e, rng: np.round(z + e) / 2 + 0.25, lambda x: x % 0.5 == 0.25),
        (lambda z, w, e, rng: (rng.logistic(z) > 0) * np.exp(e), lambda x: x == 0),
        (lambda z, w, e, rng: np.minimum(e, 0.8), lambda x: x == 0.8),
        (lambda z, w, e, rng: 2 * np.sign(rng.logistic(z)) + 0.3 * e, lambda x: abs(x) > 1),
    ],
)
def test_imputed_values_are_like_the_hidden_ones_in_old_and_new_rows(draw, trait, tmp_path):
    data, full = hidden(draw)
    fit, gone = reloaded(tmp_path, "y ~ x + z", data), data.x.isna()
    rows = fit.posterior.design.encode(data[gone])
    new = np.array([each.gaps for each in fit.posterior.model.completions(rows)])
    share = trait(full.x[gone]).mean()
    for values in (fit.imputed_draws.to_numpy(), new):
        exact = trait(full.x).all() and abs(full.x).min() < 1.01
        assert trait(values).mean() == pytest.approx(share, abs=0 if exact else 0.06)


def own_model(x):
    z = np.linspace(-1, 1, len(x))[np.random.default_rng(0).permutation(len(x))]
    return build([gap("x", np.append(x[:-1], NAN), ["z"], flexible=True)], z)._pilots[0]


@pytest.mark.parametrize(
    ("means", "sds"),
    [([0], [1]), ([-2, 2], [0.5, 0.5]), ([0, 0], [0.3, 2]), ([-4, 0, 4], [0.5, 0.5, 0.5])],
)
def test_a_mixture_gets_the_components_that_made_it(means, sds):
    k = np.arange(900) % len(means)
    own = own_model(np.random.default_rng(1).normal(np.take(means, k), np.take(sds, k)))
    assert own.components == len(means)
    assert_allclose(np.sort(own.prior.noise_scales) ** 0.5 * own.support.scale, sds, rtol=0.2)


@pytest.mark.parametrize(("last", "ceiling"), [(6, np.inf), (14, 4)])
def test_a_thin_tail_is_no_ceiling(last, ceiling):
    x = np.repeat([4.0, 3, 2, 1, 0], [last, 16, 35, 60, 60])
    assert own_model(x).support.inner == (0, ceiling)


@pytest.mark.parametrize(("origin", "step"), [(0, 10), (0, 0.1), (-0.35, 0.7)])
def test_a_rating_is_imputed_alike_in_any_units(origin, step, tmp_path):
    data = hidden(lambda z, w, e, rng: np.clip(np.round(3 + z + e), 1, 5))[0]
    rescaled = data.assign(x=origin + step * data.x)
    fit, plain = reloaded(tmp_path, "y ~ x + z", rescaled), gpreg.fit("y ~ x + z", data, **QUICK)
    ratings = (fit.imputed_draws.to_numpy() - origin) / step
    assert_allclose(np.unique(ratings.round(9)), range(1, 6))
    assert_allclose(ratings.mean(axis=0), plain.imputed["mean"], atol=0.25)
    assert f"in steps of {step:g}" in str(fit.summary(full=True))


BRACKETS = np.array([2.5, 7.5, 15, 35, 75, 125, 200])


def brackets(z, w, e, rng):
    return BRACKETS[np.clip(np.round(2.5 + 0.9 * z + e), 0, 6).astype(int)] / 40


@pytest.mark.parametrize("right", ["x + z", "gp(x) + z", "log(x) + z"])
def test_a_few_uneven_values_are_imputed_as_such(right, tmp_path):
    data, full = hidden(brackets, 800)
    fit, gone = reloaded(tmp_path, f"y ~ {right}", data), data.x.isna()
    rows = fit.posterior.design.encode(data[gone])
    new = np.array([each.gaps for each in fit.posterior.model.completions(rows)])
    for values in (fit.imputed_draws.to_numpy(), new):
        shares = [np.mean(values == each / 40) for each in BRACKETS]
        assert sum(shares) == pytest.approx(1)
        assert_allclose(
            shares, [np.mean(full.x[gone] == each / 40) for each in BRACKETS], atol=0.06
        )
    assert "one of the 7 values seen" in str(fit.summary(full=True))
    between = fit.predict({"x": [0.3, NAN], "z": [0.0, 0.0]})
    assert np.isfinite(between).all()


def test_the_chain_draws_uneven_values_with_their_cells_chances():
    """The parameters are held. A cell ends halfway to the next value, and the first is a lump."""
    x = np.repeat([0, 1, 3, 4.5, 10], [300, 30, 50, 40, 20])
    z = np.random.default_rng(0).permutation(np.linspace(-1, 1, x.size + 1))
    models = build([gap("x", np.append(x, NAN), ["z"], flexible=True, may_be_uneven=True)], z)
    own = models._pilots[0]
    assert own.support.lumps == [0] and own.support.inner == (1, 10)
    curve, gate = replace(own.curve, rate=0.0), replace(own.gate, rate=0.0)
    prior = own.prior._replace(stray_chance=0.0)
    models._pilots[0] = own = replace(own, curve=curve, gate=gate, prior=prior)
    theta, values = run(models, 20000)
    design = own.model.unit_design(values[0])[None, -1:, None]
    chances, means, sds, lump = (each.ravel() for each in own._parts(design, theta[:1]))
    edges = own.support.latent([0.5, 2, 3.75, 7.25, 12.75])
    expected = [*lump, *np.diff(stats.norm.cdf(edges[:, None], means, sds) @ chances)]
    assert_allclose([np.mean(values[:, -1, 0] == v) for v in np.unique(x)], expected, atol=0.012)


@pytest.mark.parametrize(
    ("x", "right"),
    [
        (np.repeat([0.0, 1, 2, 3, 5, 8], [60, 50, 30, 15, 3, 2]), "x"),  # a thin tail
        (np.append(np.repeat([1.0, 2.3, 7], 20), np.linspace(0, 9, 30)), "x"),  # heaps among others
        (np.repeat([1.0, 2.3, 7], 40), "mi(x, lower=0)"),
    ],
)
def test_other_ties_leave_room_for_new_values(x, right):
    rng = np.random.default_rng(0)
    data = {"x": np.append(x, [NAN] * 20), "y": rng.normal(size=x.size + 20)}
    assert not np.isin(gpreg.fit(f"y ~ {right}", data, **QUICK).imputed_draws, x).all()


def test_a_parent_moves_freely_though_its_childs_model_is_seldom_updated():
    """The child's component says which side of zero the parent is on."""
    rng = np.random.default_rng(0)
    z, x, e = rng.normal(size=(3, 3000))
    child = np.where(rng.logistic(size=x.size) < 3 * x, 0.2 * e, 2 * e)
    x[:30], child[30:65] = NAN, NAN
    gaps = [gap("x", x, ["z"], flexible=True), gap("c", child, ["z"], (0,), flexible=True)]
    models = build(gaps, z)
    assert models._pilots[1].components > 1 and models._pilots[1].curve.rate == 0.1
    values = run(models, 1000)[1][None, :, :30, 0]
    assert diagnose(values, np.ones(30, bool))[1].min() > 100


def test_an_offset_does_not_predict_the_gaps(tmp_path):
    rng = np.random.default_rng(0)
    x = rng.normal(size=2000)
    time = rng.exponential(1 / (0.15 * np.exp(0.7 * x)))
    data = {"x": np.where(np.arange(2000) < 1000, NAN, x), "t": time.clip(0, 6), "k": time < 6}
    fit = reloaded(tmp_path, "poisson(k * 1) ~ offset(log(t)) + x", data)
    assert fit.params["x"] == pytest.approx(0.7, abs=0.08)


def test_nor_does_a_further_formulas_offset():
    x, z, t = np.random.default_rng(0).uniform(1, 2, (3, 50))
    data = {"x": np.where(t < 1.2, NAN, x), "z": z, "t": t, "y": x + z * t}
    (gap,) = gpreg.Model("y ~ x + z; sigma ~ offset(log(t))", data)._problem.design.gaps
    assert list(gap.predictor_names) == ["z"]


def test_a_huge_count_in_an_incomplete_row_leads_no_chain_astray():
    data, full = hidden(lambda z, w, e, rng: np.exp(0.4 * z + 0.6 * e), 300)
    full.loc[data.z[data.x.isna()].idxmax(), "x"] = 16
    data["k"] = np.random.default_rng(0).poisson(np.exp(0.3 + 0.25 * full.x + 0.3 * full.z))
    fit = gpreg.fit("poisson(k) ~ x + z", data, **QUICK | {"chains": 4, "draws": 40})
    assert_allclose(fit.draws["x"].groupby("chain").mean(), 0.25, atol=0.2)


def test_a_far_missing_value_is_not_mistaken_for_a_steeper_slope():
    data, full = hidden(lambda z, w, e, rng: e, 300)
    far = data.z[data.x.isna()].abs().idxmin()
    full.loc[far, "x"] = 12
    data["k"] = np.random.default_rng(0).poisson(np.exp(0.3 + 0.25 * full.x + 0.3 * full.z))
    fit, without = (
        gpreg.fit("poisson(k) ~ x + z", each, **QUICK | {"draws": 1000})
        for each in (data, data.drop(far))
    )
    assert fit.params["x"] == pytest.approx(without.params["x"], abs=0.04)


def test_given_keeps_the_normal_linear_regression(tmp_path):
    """With the slope of x held at zero, the response says nothing, so it is least squares."""
    data = hidden(lambda z, w, e, rng: z**2 + np.exp(e))[0]
    fit = reloaded(tmp_path, "w ~ mi(x, given='z')", data, priors={"x": 0})
    line = stats.linregress(data.dropna().z, data.dropna().x)
    right = [line.intercept, line.slope]
    assert_allclose(fit.params[["mi(x).Intercept", "mi(x).z"]], right, atol=line.stderr / 2)
    assert (fit.imputed_draws.to_numpy() < 0).mean() > 0.1


def test_a_prior_on_the_linear_regression_asks_for_it():
    data = hidden(lambda z, w, e, rng: e, 60)[0]
    fit = gpreg.fit("y ~ x + z", data, priors={"mi(x).sd": 1.0}, **QUICK)
    given = gpreg.fit("y ~ mi(x, given='z') + z", data, priors={"mi(x).sd": 1.0}, **QUICK)
    assert_allclose(fit.params, given.params)


def censored(transform):
    rng = np.random.default_rng(0)
    z = rng.normal(size=400)
    x, limit = transform(0.5 * z + 0.8 * rng.normal(size=400)), rng.choice([0.3, 0.8], 400)
    y = x + z + rng.normal(0, 0.5, 400)
    return pd.DataFrame({"x": np.where(x < limit, NAN, x), "z": z, "limit": limit, "y": y})


def test_a_bound_from_a_column_gives_a_truncated_posterior():
    data = censored(np.positive)[:40]
    data.loc[data.x.isna().idxmax(), "limit"] = NAN
    fixed = {"Intercept": 0, "x": 1, "sigma": 1, "mi(x).Intercept": 0, "mi(x).sd": 1}
    fit = gpreg.fit("y ~ mi(x, given='1', upper=limit)", data, priors=fixed, seed=1, n_jobs=1)
    gone, sd = data[data.x.isna()], np.sqrt(0.5)
    right = stats.truncnorm(-np.inf, (gone.limit.fillna(np.inf) - gone.y / 2) / sd, gone.y / 2, sd)
    assert_allclose(fit.imputed["mean"], right.mean(), atol=0.05)
    new = fit.predict({"x": [NAN] * 3, "limit": [0.5, -1, NAN]})
    assert_allclose(new, stats.truncnorm.mean(-np.inf, [0.5, -1, np.inf]), atol=0.03)


@pytest.mark.parametrize("transform", [np.positive, np.exp])
def test_values_below_a_detection_limit_leave_the_slopes_right(transform, tmp_path):
    data = censored(transform)
    fit = reloaded(tmp_path, "y ~ mi(x, upper=limit) + .", data)
    assert_allclose(fit.params[:3], [0, 1, 1], atol=0.12)
    assert (fit.imputed_draws.to_numpy() <= data.limit[data.x.isna()].to_numpy()).all()
    assert (fit.imputed_draws.to_numpy().min() > 0) == (transform is np.exp)
    low, high = fit.predict({"x": [NAN] * 2, "z": [0, 0], "limit": [0.3, 3]})
    assert low < 0.4 and high > low + 0.3
    mirrored = gpreg.fit("y ~ mi(x, lower=limit) + z", -data, **QUICK)
    assert_allclose(mirrored.params[:3], [0, 1, 1], atol=0.12)


def subjects():
    """v is recorded on a subject's first row only, so nothing shows that it is constant."""
    rng, id = np.random.default_rng(0), np.arange(120) // 4
    v = rng.normal(size=30)[id]
    recorded = np.where((id % 3 > 0) & (np.arange(120) % 4 == 0), v, NAN)
    return pd.DataFrame({"id": id, "v": recorded, "y": v + rng.normal(0, 0.3, 120)}), v


@pytest.mark.parametrize("more", ["", "+ (1 | id)"])
def test_group_gives_each_subject_one_value(more, tmp_path):
    data, v = subjects()
    fit = reloaded(tmp_path, f"y ~ mi(v, group=id) {more}", data)
    assert len(fit.imputed) == 40 and (fit.completed(1, 0)[0].groupby("id").v.nunique() == 1).all()
    assert_allclose(fit.imputed["mean"], v[data.id % 3 == 0], atol=0.5)
    known, unseen = fit.predict({"id": [1, 99], "v": [NAN, NAN]})
    assert known == pytest.approx(v[4], abs=0.2) and unseen == pytest.approx(v.mean(), abs=0.3)
    further = fit.condition({"id": [99, 99], "v": [NAN, 2.0], "y": [2.0, 2.1]})
    assert len(further.imputed) == 40


@pytest.mark.parametrize(
    ("right", "error", "message"),
    [
        ("mi(u, group=id)", DataError, "varies within 30"),
        ("mi(v, group=nobody)", DataError, "no column 'nobody'"),
        ("mi(v, upper=nothing)", DataError, "no column 'nothing'"),
        ("mi(v, upper=day)", DataError, "same type"),
        ("mi(v, upper=u) + mi(u)", FormulaError, "it is imputed"),
        ("mi(v, lower=u, upper=u)", DataError, "no room"),
    ],
)
def test_unusable_groups_and_bounds_are_refused(right, error, message):
    data = subjects()[0].assign(u=np.arange(120.0), day=pd.Timestamp("2020-01-01"))
    with pytest.raises(error, match=message):
        gpreg.fit(f"y ~ {right}", data, **QUICK)
