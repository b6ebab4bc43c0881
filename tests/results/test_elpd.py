"""loo, waic, compare and to_arviz, against refits and closed forms."""

import numpy as np
import pandas as pd
import pytest
from scipy import stats
from scipy.special import expit

import gpreg
from gpreg.posterior import held_out
from gpreg.results import export
from gpreg.results.comparing import elpd

pytestmark = [
    pytest.mark.filterwarnings("ignore::gpreg.ConvergenceWarning"),
    pytest.mark.filterwarnings("ignore:Pareto k"),
    pytest.mark.filterwarnings("ignore:The log density has a posterior variance"),
]
FIXED = {"gp(x).lengthscale": 0.8, "gp(x).sd": 1.0, "sigma": 0.3}


def make(n, seed=0):
    rng = np.random.default_rng(seed)
    x, z = rng.uniform(-2, 2, (2, n))
    eta = np.sin(2 * x) + 0.7 * z
    return pd.DataFrame(
        {
            "x": x,
            "z": z,
            "y": 5 + eta + 0.3 * rng.standard_normal(n),
            "b": (rng.random(n) < expit(1.5 * eta)).astype(int),
            "w": rng.integers(1, 4, n),
        }
    )


def fit(formula, data, **options):
    return gpreg.fit(formula, data, **{"seed": 1, "n_jobs": 1} | options)


def refits(formula, data, rows, **options):
    scores = (fit(formula, data.drop(i), **options).score(data.loc[[i]]) for i in rows)
    return np.array([each["log_score"] for each in scores])


@pytest.mark.parametrize("solver", ["dense", "basis"])
@pytest.mark.parametrize("method", ["mcmc", "reml"])
def test_gaussian_loo_is_exact_given_the_hyperparameters(solver, method):
    data = make(25)
    data.loc[1, "x"] = data.loc[0, "x"]
    options = {"priors": FIXED, "weights": "w", "solver": solver, "method": method}
    loo = fit("y ~ z + gp(x)", data, **options).loo()
    x, z, y, w = data[["x", "z", "y", "w"]].to_numpy().T
    covariance = np.exp(-0.5 * ((x[:, None] - x) / 0.8) ** 2) + np.diag(0.09 / w)
    covariance += 1e6 * (1 + np.outer(z, z))
    whole = stats.multivariate_normal(cov=covariance).logpdf(y)
    sampled_basis = (method, solver) == ("mcmc", "basis")  # which has the loosest tolerance
    for i in range(25):
        rest = np.arange(25) != i
        others = stats.multivariate_normal(cov=covariance[np.ix_(rest, rest)]).logpdf(y[rest])
        assert loo.pointwise[i] == pytest.approx(
            whole - others, abs=0.03 if sampled_basis else 1e-3, rel=0.02 * sampled_basis
        )
    assert loo.high_k == 0


@pytest.mark.parametrize(
    ("formula", "solver"),
    [
        ("y ~ z + gp(x)", "auto"),
        ("y ~ nl('a * tanh(z / 2)', a=1) + gp(x)", "auto"),
        ("binary(b) ~ z + gp(x)", "auto"),
        ("binary(b) ~ z + gp(x)", "dense"),
    ],
)
def test_loo_agrees_with_refits(formula, solver):
    data = make(40)
    loo = fit(formula, data, solver=solver).loo()
    rows = loo.pointwise.sort_values().index[[1, 4, 10, 20, 30]]
    assert loo.pointwise[rows].to_numpy() == pytest.approx(refits(formula, data, rows), abs=0.15)


@pytest.mark.parametrize(
    ("formula", "solver"),
    [("y ~ z + gp(x)", "basis"), ("y ~ z + gp(x)", "dense"), ("binary(b) ~ z + x", "auto")],
)
def test_an_incomplete_row_does_not_fit_itself(formula, solver):
    data = make(60)
    data.loc[:7, "z" if "binary" in formula else "x"] = np.nan
    # An incomplete row's density has a Monte Carlo error of about 0.15 in one dense fit.
    results, rows = [fit(formula, data, solver=solver, seed=k) for k in range(3)], [0, 1, 2, 20]
    expected = refits(formula, data, rows)
    for criterion in (gpreg.Results.loo, gpreg.Results.waic):
        found = np.mean([criterion(each).pointwise[rows] for each in results], axis=0)
        assert found == pytest.approx(expected, abs=0.2)


def test_with_no_noise_an_incomplete_row_has_its_covariate_density():
    rng = np.random.default_rng(0)
    x = rng.standard_normal(200)
    data = {"y": x + 1e-4 * rng.standard_normal(200), "x": np.where(np.arange(200) < 20, np.nan, x)}
    pointwise = fit("y ~ x", data).loo().pointwise[:20]
    assert pointwise.mean() == pytest.approx(stats.norm.logpdf(x[:20]).mean(), abs=0.2)


def test_waic_from_its_definition():
    data = make(80)
    result = fit("binary(b) ~ z", data)
    eta = result.draws.to_numpy() @ [np.ones(80), data["z"]]
    densities = stats.bernoulli.logpmf(data["b"], expit(eta))
    pointwise = np.log(np.exp(densities).mean(axis=0)) - densities.var(axis=0)
    waic = result.waic()
    assert waic.elpd == pytest.approx(pointwise.sum())
    assert waic.se == pytest.approx(80 * stats.sem(pointwise))
    assert waic.p == pytest.approx(2, abs=0.5)
    assert f"elpd_waic {waic.elpd:.1f}" in repr(waic)


def test_frequencies_leave_out_one_case():
    data = make(60)
    weighted = fit("binary(b) ~ z + x", data, weights="w")
    repeated = fit("binary(b) ~ z + x", data.loc[data.index.repeat(data["w"])])
    for ours, theirs in [(weighted.loo(), repeated.loo()), (weighted.waic(), repeated.waic())]:
        assert [ours.elpd, ours.se, ours.p] == pytest.approx(
            [theirs.elpd, theirs.se, theirs.p], abs=0.4
        )


def test_exact_copies_are_left_out_together():
    data = make(30)
    doubled = fit(
        "y ~ gp(x)",
        pd.concat([data, data[:5]]),
        method="reml",
        priors=FIXED | {"sigma": stats.halfnorm()},
    ).loo()
    alone = fit("y ~ gp(x)", data, method="reml", priors=FIXED | {"sigma": stats.halfnorm()}).loo()
    expected = alone.pointwise[doubled.pointwise.index].to_numpy()
    assert doubled.pointwise.to_numpy() == pytest.approx(expected, abs=1e-3)


def test_rows_that_sway_the_fit_are_named():
    data = make(30).assign(g=["lone"] + ["usual"] * 29)
    data.loc[7, "y"] += 30
    with pytest.warns(RuntimeWarning, match=r"Pareto k.*\[0, 7\]"):
        loo = fit("y ~ z + g", data).loo()
    assert np.isfinite(loo.elpd)


def test_criteria_that_need_draws():
    result = fit("binary(b) ~ z", make(50), method="ml")
    for method in (result.loo, result.waic, result.to_arviz):
        with pytest.raises(gpreg.NotAvailableError, match="mcmc"):
            method()


def test_compare_pairs_the_rows_whatever_their_order():
    data = make(80)
    line, curve = fit("y ~ z + x", data), fit("y ~ z + gp(x)", data[::-1])
    table = gpreg.compare({"line": line, "curve": curve})
    change = line.loo().pointwise - curve.loo().pointwise
    assert table.index.tolist() == ["curve", "line"]
    assert table["elpd_diff"].tolist() == pytest.approx([0, change.sum()])
    assert table["diff_se"].tolist() == pytest.approx([0, 80 * change.sem()])
    assert gpreg.compare({"line": line}, "waic").loc["line", "elpd"] == line.waic().elpd


@pytest.mark.parametrize(
    ("first", "second", "rows", "reason"),
    [
        ("y", "w", 40, "responses differ"),
        ("y", "round(y)", 40, "rise or fall"),
        ("y", "y", 39, "different rows"),
        ("binary(b)", "binary(b, event=0)", 40, "events or levels"),
        ("ordinal(w)", "ordinal(w, levels=[3, 2, 1])", 40, "events or levels"),
        ("w", "poisson(w)", 40, "density"),
    ],
)
def test_compare_refuses(first, second, rows, reason):
    data = make(40)
    a, b = fit(f"{first} ~ z", data, method="map"), fit(f"{second} ~ z", data[:rows], method="map")
    with pytest.raises(gpreg.DataError, match=reason):
        gpreg.compare({"a": a, "b": b})


@pytest.mark.parametrize("r", [0.3, 3])
def test_compare_finds_a_skewed_link(r):
    rng = np.random.default_rng(3)
    x = rng.standard_normal(5000)
    below = expit(-2 * x / r) ** r if r <= 1 else 1 - expit(2 * x * r) ** (1 / r)
    data = {"x": x, "y": rng.random(5000) > below}
    fits = {
        link: fit(f"binary(y, link='{link}') ~ x", data, draws=250, chains=2)
        for link in ("logit", "splogit")
    }
    table = gpreg.compare(fits)
    assert table.loc["logit", "elpd_diff"] < -2 * table.loc["logit", "diff_se"] < 0


@pytest.mark.filterwarnings("ignore")
@pytest.mark.parametrize(
    ("term", "options"), [("x", {"weights": "w"}), ("gp(x)", {"solver": "dense"})]
)
def test_arviz_reads_the_export(term, options):
    import arviz
    import matplotlib

    matplotlib.use("agg")
    result = fit(f"binary(b) ~ I(z / 2) + {term}", make(60), **options)
    exported = result.to_arviz()
    means = arviz.summary(exported, round_to=6)["mean"]
    kept = result.draws.loc[:, exported.posterior["draw"].to_numpy(), :]
    assert means.to_numpy(float) == pytest.approx(kept.mean().to_numpy(), abs=1e-4)
    theirs = arviz.loo(exported)
    elpd = theirs.elpd if hasattr(theirs, "elpd") else theirs.elpd_loo
    assert elpd == pytest.approx(result.loo().elpd, abs=0.1)
    arviz.plot_trace(exported)


@pytest.mark.filterwarnings("ignore")
@pytest.mark.parametrize(
    "formula", ["y ~ z + (1 | g)", "y ~ gp(x) + gappy", "poisson(w) ~ gp(x, kernel='matern12')"]
)
def test_arviz_gets_the_same_draws_in_every_group(formula):
    import arviz

    data = make(60).assign(g=np.arange(60) // 2, gappy=lambda d: d.z.mask(d.index < 5))
    data["y"] += np.random.default_rng(1).normal(0, 3, 30)[data.g] * ("|" in formula)
    result = fit(formula, data, draws=301)
    exported = result.to_arviz()
    for group in (exported.log_likelihood, exported.posterior_predictive):
        assert group["draw"].equals(exported.posterior["draw"])
    theirs = arviz.loo(exported)
    elpd = theirs.elpd if hasattr(theirs, "elpd") else theirs.elpd_loo
    assert elpd == pytest.approx(result.loo().elpd, abs=0.5)
    (replicates,) = exported.posterior_predictive.data_vars.values()
    errors = replicates.mean(["chain", "draw"]) - result.fittedvalues.to_numpy()
    assert abs(errors / replicates.std(["chain", "draw"])).max() < 0.2


@pytest.mark.filterwarnings("ignore")
@pytest.mark.parametrize("cells", [1e9, 1])
def test_each_exported_log_likelihood_is_of_its_own_draw(cells, monkeypatch):
    monkeypatch.setattr(export, "MOST_CELLS", cells)
    data = make(40)
    exported = fit("binary(b) ~ z", data, draws=333).to_arviz()
    intercept, slope = (exported.posterior[k].to_numpy()[..., None] for k in ("Intercept", "z"))
    expected = stats.bernoulli.logpmf(data.b, expit(intercept + slope * data.z.to_numpy()))
    assert exported.log_likelihood["b"].to_numpy() == pytest.approx(expected)

    exported = fit("y ~ 1", data, draws=333).to_arviz()
    sigma = exported.posterior["sigma"].to_numpy()[..., None]
    others = (data.y.sum() - data.y.to_numpy()) / 39
    expected = stats.norm.logpdf(data.y, others, sigma * np.sqrt(40 / 39))
    assert exported.log_likelihood["y"].to_numpy() == pytest.approx(expected)


def test_waic_warns_where_a_row_fits_itself():
    result = fit("y ~ (1 | g)", make(60).assign(g=np.arange(60)))
    with pytest.warns(RuntimeWarning, match="WAIC is unreliable"):
        result.waic()
    with pytest.warns(RuntimeWarning, match="rows of 'own', so WAIC"):
        gpreg.compare({"own": result}, "waic")
    assert not fit("binary(b) ~ z", make(60)).waic().unreliable.any()


@pytest.mark.parametrize(("draws", "limit"), [(25, 0.5), (250, 2 / 3), (1000, 0.7)])
def test_the_limit_on_k_falls_with_the_draws(draws, limit):
    loo = fit("poisson(w * w) ~ gp(x)", make(15), draws=draws, solver="basis").loo()
    assert loo.k_limit.to_numpy() == pytest.approx(limit)
    assert loo.high_k == (loo.pareto_k > limit).sum()
    assert f"above {limit:.2g} in" in repr(loo)


@pytest.mark.parametrize(
    "terms",
    [
        "z + gp(x)",
        "gp(x, kernel='matern32')",
        "nl('a * z', a=1) + gp(x)",
        "gp(z, shape='increasing') + gp(x)",
    ],
)
def test_short_cuts_for_many_rows_change_no_criterion(terms, monkeypatch):
    data = make(3000).round({"x": 1})
    data.loc[0, "x"] = 3  # a row of high leverage
    result = fit(f"y ~ {terms}", data, weights="w", draws=40, warmup=40, chains=1)
    quick = result.loo()
    assert quick.p == pytest.approx(3000 * result.score()["log_score"] - quick.elpd, abs=1.5)

    posterior, response = result.posterior, result.posterior.design.response
    eta = posterior.predictor(posterior.design.rows)
    squares = (response.values - eta.mean) ** 2 + (0 if eta.variance is None else eta.variance)
    precisions = response.weights / eta.values**2
    deviances = precisions * squares - np.log(precisions / (2 * np.pi))
    assert result.deviance.mean == pytest.approx(deviances.mean(axis=0).sum(), abs=1e-6)

    monkeypatch.setattr(held_out, "SLIGHT", 0)
    monkeypatch.setattr(elpd, "EVEN", 1)
    exact = gpreg.Results(posterior).loo()
    assert 0 < (quick.pointwise - exact.pointwise).abs().max() < 0.02
    assert quick.elpd == pytest.approx(exact.elpd, abs=0.2)


def test_few_draws_of_many_rows_flag_heavy_tails_alone():
    """Log weights that are normal have no heavy tail, and exponential ones have k = their sd."""
    rng = np.random.default_rng(0)
    light, heavy = rng.normal(0, 0.3, (60, 5000)), -rng.exponential(0.9, (60, 500))
    shares = [np.mean(each[:, 1] > each[:, 3]) for each in map(elpd._smoothed, (light, heavy))]
    assert shares[0] < 0.001 and shares[1] > 0.7


@pytest.mark.parametrize("shape", [300, 1e5, 1e10])
def test_the_log_score_allows_for_a_likelihood_far_narrower_than_the_posterior(shape):
    """A new group's response is its effect times gamma noise, whose density is a convolution."""
    data = make(30).assign(g=np.arange(30))
    priors = {"shape": shape, "(1 | g).sd": 1.0, "Intercept": 1.5}
    result = gpreg.fit("gamma(y) ~ (1 | g)", data, method="map", priors=priors)
    noise = stats.gamma.ppf((np.arange(2000) + 0.5) / 2000, shape) / shape
    for y in (0.3, 5.0, 150.0):
        expected = np.log(stats.norm.pdf(np.log(y / noise), 1.5).mean() / y)
        assert result.score({"g": [99], "y": [y]})["log_score"] == pytest.approx(expected, abs=0.01)
