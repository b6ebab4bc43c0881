"""gp(..., select=True): its posterior against direct calculations, and what a fit reports."""

import json
import warnings
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from scipy import special, stats

import gpreg
from gpreg import DataError, FormulaError, NotAvailableError
from gpreg.mcmc import schedule
from gpreg.mcmc.updates import input_moves
from tests.selection import enumeration

FIXTURES = Path(__file__).parent.parent / "fixtures"
PRIORS = {"lengthscale": stats.lognorm(0.5, scale=2), "sd": stats.lognorm(0.5, scale=1.5)}
LEVEL = stats.norm(-0.5, 0.8)


def fitted(formula, data, **options):
    with warnings.catch_warnings(action="ignore", category=gpreg.ConvergenceWarning):
        brief = {"draws": 60, "warmup": 60, "chains": 1, "seed": 1, "n_jobs": 1}
        return gpreg.fit(formula, data, **brief | options)


@pytest.fixture(autouse=True)
def runs_are_not_extended(monkeypatch):
    monkeypatch.setattr(schedule, "effort", lambda run: run.effort)


def inputs(rows, count, seed):
    """In units that differ. The second is a near copy of the first."""
    rng = np.random.default_rng(seed)
    x = rng.normal(size=(rows, count))
    x[:, 1] = x[:, 0] + 0.3 * x[:, 1]
    return x, pd.DataFrame(x * 3.0 ** np.arange(count)).add_prefix("x"), rng


def assert_agrees(fit, expected, tolerance):
    inclusion, logs = expected
    assert np.ptp(inclusion) > 0.3
    np.testing.assert_allclose(fit.inclusion, inclusion, atol=tolerance)
    for name, mean in logs.items():
        drawn = np.log(fit.draws[name if name == "sigma" else f"g.{name}"])
        assert drawn.mean() == pytest.approx(mean, abs=3 * tolerance * drawn.std())


def prefixed(priors):
    return {name if name == "sigma" else f"g.{name}": prior for name, prior in priors.items()}


def test_inclusion_under_a_structure_agrees_with_enumeration():
    x, data, rng = inputs(14, 4, seed=0)
    y = data["y"] = np.sin(1.5 * x[:, 0]) + 0.5 * x[:, 2] + 0.4 * rng.normal(size=14)
    priors = PRIORS | {"sigma": stats.lognorm(0.3, scale=0.45)}
    given = prefixed(priors | {"level": LEVEL, "structure.lengthscale": 2.0})
    fit = fitted("y ~ gp(., select=True, structure='index', name='g')", data, priors=given,
                 draws=5000, warmup=200)  # fmt: skip
    near = np.exp(-np.abs(np.arange(4)[:, None] - np.arange(4)) / 2)
    sets = enumeration.set_priors(enumeration.every_set(4), LEVEL.rvs(50_000, rng), near, rng)
    expected = enumeration.posterior(x, enumeration.gaussian(y), priors, sets, 30_000, rng)
    assert_agrees(fit, expected, 0.04)


@pytest.mark.slow
def test_inclusion_for_a_binary_response_agrees_with_enumeration():
    x, data, rng = inputs(14, 4, seed=1)
    y = data["y"] = (x[:, 0] > 0.2).astype(int)
    formula = "binary(y, link='probit') ~ 0 + gp(., select=True, name='g')"
    fit = fitted(
        formula, data, priors=prefixed(PRIORS | {"level": LEVEL}), draws=30_000, warmup=500
    )
    sets = enumeration.set_priors(enumeration.every_set(4), LEVEL.rvs(50_000, rng), np.eye(4), rng)
    expected = enumeration.posterior(x, enumeration.probit(y), PRIORS, sets, 300_000, rng)
    assert_agrees(fit, expected, 0.02)


@pytest.mark.slow
def test_eight_inputs_agree_with_enumeration_under_the_terms_default_priors():
    rng = np.random.default_rng(0)
    x = rng.random((25, 8))
    y = 10 * np.sin(np.pi * x[:, 0] * x[:, 1]) + 20 * (x[:, 2] - 0.5) ** 2 + x[:, 3:5] @ [10, 5]
    y += rng.normal(size=25)
    data = pd.DataFrame(x).add_prefix("x").assign(y=y)
    noise = {"sigma": stats.lognorm(0.2)}  # near zero, importance sampling would fail
    fit = fitted("y ~ gp(., select=True, name='g')", data, priors=noise, draws=30_000, warmup=500)
    scale, share = fit.posterior.problem.amplitude, 2 / 8
    priors = {
        "lengthscale": stats.burr(1.25, 2, scale=2 * 2**0.5 / stats.burr.median(1.25, 2)),
        "sd": stats.burr(1, 2, scale=scale / 2),
    }
    z = special.ndtri(share)
    levels = 2**0.5 * rng.normal(z, 1.2 * share * (1 - share) / stats.norm.pdf(z), 50_000)
    sets = enumeration.set_priors(enumeration.every_set(8), levels, np.eye(8), rng)
    expected = enumeration.posterior(x, enumeration.gaussian(y), priors | noise, sets, 300_000, rng)
    assert_agrees(fit, expected, 0.02)


def test_without_evidence_no_input_gains_from_being_proposed_more_often(monkeypatch):
    monkeypatch.setattr(input_moves, "HANDINGS", 0.5)
    rng = np.random.default_rng(2)
    x = rng.normal(size=(6, 60)).cumsum(axis=1)
    data = pd.DataFrame(x).add_prefix("x").assign(y=rng.normal(size=6))
    priors = prefixed(PRIORS | {"level": 2**0.5 * special.ndtri(0.05), "sigma": 1e4})
    formula = "y ~ gp(., select=True, pool=False, name='g')"
    fit = fitted(formula, data, priors=priors, draws=6000, warmup=200)
    ranked = fit.inclusion.to_numpy()[fit.posterior.drawn.prior.ranked]
    for part in np.split(ranked, [4, 20]):
        assert part.mean() == pytest.approx(0.05, abs=0.007)
    relevances = fit.draws.filter(like="relevance").to_numpy()
    logs = -np.log(relevances[relevances > 0]) / 2
    assert (logs.mean(), logs.var()) == pytest.approx((np.log(2), 1 + 0.5**2), abs=0.06)


@pytest.mark.parametrize(
    ("others", "priors", "scaled"),
    [
        ("z + gp(w) + (1 + z | id)", {}, True),
        ("0 + gp(w, kernel='linear')", {}, True),
        ("z", {"z": stats.norm(0, 1)}, False),
        ("gp(w)", {"gp(w).sd": 1.0}, False),
        ("z", {"sigma": stats.uniform(0, 2)}, False),
    ],
)
def test_scaling_sigma_and_the_sds_has_the_effect_that_moves_assume(others, priors, scaled, data):
    formula = f"y ~ {others} + gp(x0, x1, select=True)"
    model = gpreg.Model(formula, data.assign(w=data["x5"]), priors=priors)
    problem = model._problem
    direction = input_moves.InputUpdate.of(problem, 0).scales.direction
    assert (direction is not None) == scaled
    if not scaled:
        return

    def covariance(theta):
        values = problem.space.values(theta)
        parts = (each.layout.covariance(values, each.x, each.x) for each in problem.processes)
        return sum(parts) + values[problem.family_slot("sigma")] ** 2 * np.eye(len(data))

    start = problem.space.start + 0.3
    np.testing.assert_allclose(covariance(start + direction), np.e**2 * covariance(start), 1e-4)


@pytest.mark.slow
@pytest.mark.parametrize("others", ["z + gp(x5) + (1 | id)", "mi(gappy)"])
def test_moves_that_take_the_scale_along_leave_the_same_posterior(others, data, monkeypatch):
    few = data[:21].assign(gappy=data["z"].mask(data.index % 5 == 0))
    formula = f"y ~ {others} + gp(x0, x1, x2, select=True, kernel='rq')"
    first = fitted(formula, few, draws=40_000, warmup=500)
    monkeypatch.setattr(input_moves, "_scaling", lambda problem: None)
    second = fitted(formula, few, draws=40_000, warmup=500)
    np.testing.assert_allclose(first.inclusion, second.inclusion, atol=0.02)
    for name in first.draws.filter(regex="sd$|sigma|alpha"):
        assert stats.ks_2samp(first.draws[name], second.draws[name]).statistic < 0.03


def truth(data):
    return np.sin(2 * data["x0"]) + data["x1"] * data["x2"] + 0.5 * data["z"]


@pytest.fixture(scope="module")
def data():
    rng = np.random.default_rng(3)
    data = pd.DataFrame(rng.uniform(-1.5, 1.5, (70, 12))).add_prefix("x")
    data["z"], data["id"] = rng.normal(size=70), np.arange(70) % 7
    return data.assign(y=truth(data) + 0.1 * rng.normal(size=70))


@pytest.fixture(scope="module")
def fit(data):
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(schedule, "effort", lambda run: run.effort)
        return fitted("y ~ z + gp(cols('x*'), select=True, name='g')", data, chains=2)


def test_it_finds_inputs_that_act_only_together(fit):
    assert fit.selected == ["x0", "x1", "x2"]
    assert fit.params["z"] == pytest.approx(0.5, abs=0.05)
    assert list(fit.params.index[2:8]) == [
        "model_size", "g.lengthscale", "g.level", "g.sd", "sigma", "relevance[x0]",
    ]  # fmt: skip
    included = fit.draws.filter(like="relevance") > 0
    np.testing.assert_allclose(included.mean(), fit.inclusion)
    np.testing.assert_array_equal(included.sum(axis=1), fit.draws["model_size"])
    text = str(fit.summary(full=True))
    assert "3 of 12 have inclusion" in text and "g.rate" not in text


def test_predictions_and_loo_average_those_of_each_draws_set(fit, data):
    new = data.iloc[:5].assign(x0=0.3, x7=-1.0)
    x, at = (each.filter(like="x") / data.filter(like="x").std(ddof=0) for each in (data, new))
    points, means, densities = np.vstack([x, at]), [], []
    for _, draw in fit.draws.iterrows():
        squares = np.square(points[:, None] - points[:70]) @ draw.filter(like="relev").to_numpy()
        own, cross = np.split(draw["g.sd"] ** 2 * np.exp(-squares / 2), [70])
        inverse = np.linalg.inv(own + draw["sigma"] ** 2 * np.eye(70))
        left = data["y"] - draw["Intercept"] - draw["z"] * data["z"]
        means.append(draw["Intercept"] + draw["z"] * new["z"] + cross @ inverse @ left)
        solved = inverse @ (linear := np.column_stack([np.ones(70), data["z"]]))
        inverse -= solved @ np.linalg.solve(linear.T @ solved, solved.T)
        precisions = inverse.diagonal()
        densities.append(stats.norm.logpdf(inverse @ data["y"] / precisions, 0, precisions**-0.5))
    np.testing.assert_allclose(fit.predict(new), np.mean(means, axis=0), atol=1e-5)
    np.testing.assert_allclose(fit.posterior.given_others(120)[0], densities, atol=1e-4)


def test_effects_vary_the_named_inputs_and_hold_the_rest(fit):
    curve = fit.effect("x0", at=np.linspace(-1, 1, 5))
    np.testing.assert_allclose(curve["mean"] - curve["mean"][2], np.sin(2 * curve["x0"]), atol=0.2)
    assert list(curve.columns[:2]) == ["x0", "mean"]
    idle = fit.effect("g", at={"x7": [-1, 1]}, reference={"x7": 0})
    assert idle["mean"].abs().max() < 0.02
    surface = fit.effect("x1:x2", at={"x1": [1, 1], "x2": [1, -1]})
    assert -surface["mean"].diff()[1] == pytest.approx(2, abs=0.25)
    slope = fit.effect("g", at={"x0": [0.0]}, deriv=1)
    assert slope["mean"][0] == pytest.approx(2, abs=0.35)
    with pytest.raises(ValueError, match="x00"):
        fit.effect("g", at={"x0": [0.0], "x00": [0.0]})


def test_interactions_are_differences_of_differences_between_quartiles(fit, data):
    table = fit.interactions()
    assert list(table.index) == [("x0", "x1"), ("x0", "x2"), ("x1", "x2")]
    spans = np.subtract(*np.sort(data[["x1", "x2"]], axis=0)[[52, 17]])
    np.testing.assert_allclose(table["mean"], [0, 0, spans.prod()], atol=0.35)
    assert list(table["lower"] > 0) == [False, False, True]
    assert fit.interactions(["x1", "x9"])["upper"].item() < 0.05
    with pytest.raises(DataError, match="two or more"):
        fit.interactions(["x1"])
    with pytest.raises(NotAvailableError, match="select=True"):
        fitted("y ~ z", data).interactions()


def test_plots_show_the_selected_inputs(fit):
    assert [ax.get_xlabel() for ax in fit.plot(terms="g").axes] == ["x0", "x1", "x2"]
    assert fit.plot(terms="x1:x2").axes[0].get_ylabel() == "x2"
    assert "relevance" in fit.plot("selection").axes[1].get_xlabel()


def test_a_saved_fit_reports_the_same(fit, data, tmp_path):
    fit.save(tmp_path / "fit.gpreg")
    again = gpreg.load(tmp_path / "fit.gpreg")
    pd.testing.assert_series_equal(again.inclusion, fit.inclusion)
    pd.testing.assert_series_equal(again.params, fit.params)
    pd.testing.assert_series_equal(again.predict(data[:5]), fit.predict(data[:5]))


def test_a_fit_saved_in_format_3_predicts_as_it_did():
    fit = gpreg.load(FIXTURES / "format3-select.gpreg")
    expected = json.loads((FIXTURES / "format3-select.json").read_text())
    frame = fit.get_prediction(expected["new"]).summary_frame()
    np.testing.assert_allclose(frame, expected["predictions"], rtol=1e-4)
    assert fit.inclusion.tolist() == expected["inclusion"]


def test_chains_that_cannot_pass_between_sets_are_reported(monkeypatch):
    """Each of two copies explains the response, and the moves between them are taken away.

    Leaps alone pass between them, as different chains start with each.
    """
    rng = np.random.default_rng(4)
    x = rng.normal(size=20)
    data = {"a": x, "b": x + 1e-3 * rng.normal(size=20), "y": np.sin(x) + rng.normal(0, 0.1, 20)}
    options = {"priors": {"g.level": -8.0}, "chains": 6, "draws": 200, "warmup": 100}
    formula = "y ~ gp(a, b, select=True, name='g')"
    np.testing.assert_allclose(fitted(formula, data, **options).inclusion, 0.5, atol=0.1)
    monkeypatch.setattr(input_moves, "HANDINGS", 0)
    monkeypatch.setattr(input_moves, "MOST_PAIRED", 1)
    np.testing.assert_allclose(fitted(formula, data, **options).inclusion, 0.5, atol=0.1)
    monkeypatch.setattr(input_moves, "MOST_LEAPS", 0)
    assert "R-hat" in (trouble := fitted(formula, data, **options).posterior.trouble())
    assert "for relevance[" in trouble


@pytest.mark.parametrize(
    "formula",
    [
        "ordinal(level) ~ z + gp(x0, x1, x2, x3, select=True)",
        "poisson(count) ~ z + gp(x0, x1, x2, x3, select=True, kernel='matern52') + (1 | id)",
        "y ~ z + gp(x0, x1, x2, x3, select=True); sigma ~ z",
        "y ~ gp(z) + gp(x0, gappy, x2, x3, select=True, structure='columns')",
        "y ~ z + half + gp(x0, x1, x2, x3, select=True, by=half, kernel='rq')",
    ],
)
def test_it_combines_with_other_terms_responses_and_gaps(formula, data, tmp_path):
    data = data.assign(
        level=pd.qcut(data["y"], 4, labels=False),
        count=np.random.default_rng(0).poisson(np.exp(1.5 + data["y"])),
        gappy=data["x1"].mask(data.index % 14 == 0),
        half=np.where(data["id"] < 4, "a", "b"),
    )
    fit = fitted(formula, data, draws=40)
    assert list(fit.inclusion > 0.5) == [True, True, True, False]
    fit.save(tmp_path / "fit.gpreg")
    again = gpreg.load(tmp_path / "fit.gpreg")
    np.testing.assert_allclose(again.predict(data[:2]), fit.predict(data[:2]))


def test_prior_draws_have_the_priors_covariance(data):
    priors = prefixed({"level": 0.0, "lengthscale": 1.0, "sd": 1.0, "sigma": 1e-3})
    model = gpreg.Model("y ~ 0 + gp(x0, x1, select=True, name='g')", data[:4], priors=priors)
    x, rng = data[:4][["x0", "x1"]].to_numpy(), np.random.default_rng(0)
    relevances = (rng.random((9999, 2)) < 0.5) * rng.lognormal(0, 2, (9999, 2))
    squares = np.square((x[:, None] - x) / x.std(axis=0)) @ relevances.T
    drawn = model.sample_prior(1000, seed=0)
    np.testing.assert_allclose(drawn.corr(), np.exp(-squares / 2).mean(axis=2), atol=0.09)


def test_select_false_is_a_plain_term(data):
    plain = gpreg.Model("y ~ gp(x0, x1)", data).spec.terms
    assert gpreg.Model("y ~ gp(x0, x1, select=False)", data).spec.terms == plain


@pytest.mark.parametrize(
    ("right", "options", "message"),
    [
        ("gp(x0, x1, select='yes')", {}, "True or False"),
        ("gp(x0, x1, selct=True)", {}, "select"),
        ("gp(x0, select=True, shape='increasing')", {}, "With select=, gp.. has no option"),
        ("gp(x0, x1, expected=1)", {}, "needs select=True"),
        ("gp(x0, x1, pool=True)", {}, "needs select=True"),
        ("gp(x0, x1, select=True, pool=8)", {}, "pool= must be True or False"),
        ("gp(x0, x1, select=True, expected=2)", {}, "below the number"),
        ("gp(x0, x1, select=True, structure='rows')", {}, "no structure"),
        ("gp(x0, x1, select=True, penalty='lasso')", {}, "not both"),
        ("gp(x0, x1, select=True, ard=False)", {}, "one length-scale for each"),
        ("gp(x0, x1, select=True, kernel='linear')", {}, "one length-scale for each"),
        ("gp(z, curve(cols('x*')), select=True)", {}, "one length-scale for each"),
        ("gp(x0, x1, select=True) + gp(x2, x3, select=True)", {}, "one term that selects"),
        ("gp(x0, x1, select=True) + spike_slab(x2, x3)", {}, "one term that selects"),
        ("gp(x0, x1, select=True) + gp(x0, x1)", {}, "Two terms are called"),
        ("gp(x0, x1, select=True) + gp(x2, x3, penalty='lasso')", {}, "no penalty"),
        ("gp(x0, x1, select=True)", {"method": "map"}, "method='mcmc'"),
        ("gp(x0, x1, select=True)", {"solver": "basis"}, "cannot represent"),
        ("gp(x0, x1, select=True)", {"priors": "reference"}, "reference"),
        ("gp(x0, x1, select=True)", {"priors": {"model_size": 1}}, "expected="),
        ("gp(x0, x1, select=True, name='g')", {"priors": {"g.rate": 1}}, "only the sampler"),
    ],
)
def test_refusals(right, options, message, data):
    with pytest.raises(FormulaError, match=message):
        fitted(f"y ~ {right}", data, **options)


def test_what_needs_one_model_is_refused(fit, data):
    for call in (lambda: fit.condition(data[:2]), lambda: fit.dic("marginal")):
        with pytest.raises(NotAvailableError, match="select=True"):
            call()
