"""Penalised relevances and GCV, against dense NumPy formulas."""

import pickle
import tracemalloc

import numpy as np
import pandas as pd
import pytest
from matplotlib.collections import PolyCollection
from scipy import stats
from scipy.special import expit

import gpreg
from gpreg.formula.penalty import PENALTIES
from gpreg.optimise.penalised.tuning import assign_folds

N = 70


def simulate(n=N, inputs=8, seed=0):
    rng = np.random.default_rng(seed)
    x = rng.normal(size=(n, inputs))
    signal = 2 * np.sin(1.5 * x[:, 1]) + x[:, 4]
    data = pd.DataFrame(x).add_prefix("x")
    return data.assign(
        y=signal + 0.3 * rng.normal(size=n),
        b=rng.random(n) < stats.norm.cdf(2 * signal),
        z=rng.normal(size=n),
        id=np.arange(n) % 2,
    )


DATA = simulate()
X = DATA.filter(like="x").to_numpy()


def fit(options, left="y", data=DATA, rest="", **keywords):
    return gpreg.fit(f"{left} ~ gp(cols('x*'), name='f', {options}){rest}", data, **keywords)


def relevances(result):
    return X.var(axis=0) / result.params.filter(like="f.lengthscale").to_numpy() ** 2


def gram(w, sd, x=X):
    z = x / X.std(axis=0) * np.sqrt(w)
    return sd**2 * np.exp(-np.square(z[:, None] - z).sum(axis=2) / 2)


def log_likelihood(w, params):
    covariance = gram(w, params["f.sd"]) + params["sigma"] ** 2 * np.eye(N)
    return stats.multivariate_normal(np.full(N, params["Intercept"]), covariance).logpdf(DATA["y"])


def scad_slope(w, lam, a):
    return np.where(w <= lam, lam, np.maximum(a * lam - w, 0) / (a - 1))


@pytest.mark.parametrize(
    ("options", "slope"),
    [
        ("penalty='lasso', lam=0.3", lambda w: 0.3 + 0 * w),
        ("penalty='ridge', lam=0.3", lambda w: 0.6 * w),
        ("penalty='elastic_net', lam=0.1, lam2=0.5", lambda w: 0.1 + w),
        ("penalty='scad', lam=0.2, a=3", lambda w: scad_slope(w, 0.2, 3)),
        ("penalty='scad_net', lam=0.2, lam2=0.1", lambda w: scad_slope(w, 0.2, 3.7) + 0.2 * w),
        ("penalty='bridge', lam=0.2, power=0.5", lambda w: 0.1 / np.sqrt(w + 1e-300)),
        (
            "penalty='bridge_net', lam=0.2, power=0.5, lam2=1",
            lambda w: 0.1 / np.sqrt(w + 1e-300) + 2 * w,
        ),
    ],
)
def test_the_optimality_conditions_hold(options, slope):
    result = fit(options)
    w, params = relevances(result), result.params
    here = log_likelihood(w, params)
    assert result.llf == pytest.approx(here, abs=1e-5)
    ahead = np.array([log_likelihood(w + step, params) for step in 1e-8 * np.eye(w.size)])
    net = (ahead - here) / 1e-8 - N * slope(w)
    assert np.abs(net * w).max() < 0.02
    assert (w == 0).any() and (net[w == 0] < 0.1).all()


def test_a_default_net_is_stationary_under_a_ridge_on_shares():
    result = fit("penalty='elastic_net', lam=0.01")
    penalty = result.posterior.problem.selection.penalty
    assert penalty.lam2 == pytest.approx(30 * 0.01 * penalty.pilot.sum())

    def value(w):
        charge = 0.01 * w.sum() + penalty.lam2 * np.square(w / w.sum()).sum()
        return log_likelihood(w, result.params) - N * charge

    w = relevances(result)
    net = np.array([value(w + step) - value(w) for step in 1e-8 * np.eye(w.size)]) / 1e-8
    assert np.abs(net * w).max() < 0.02 and (net[w == 0] < 0.1).all()


@pytest.mark.parametrize(
    ("net", "lam"), [("elastic_net", 0.02), ("scad_net", 0.08), ("bridge_net", 0.02)]
)
def test_a_net_keeps_the_copies_of_an_input_that_its_first_part_thins_out(net, lam):
    rng = np.random.default_rng(0)
    source = rng.normal(size=(60, 1))
    x = np.hstack([source + 0.1 * rng.normal(size=(60, 6)), rng.normal(size=(60, 6))])
    data = pd.DataFrame(x).add_prefix("x").assign(y=np.sin(2 * source[:, 0]))
    data["y"] += 0.3 * rng.normal(size=60)
    copies = {f"x{q}" for q in range(6)}
    grouped = fit(f"penalty={net!r}, lam={lam}", data=data)
    assert copies <= set(grouped.selected)
    scales = grouped.params.filter(like="lengthscale").to_numpy()
    assert scales[6:].min() > 2 * scales[:6].max()
    assert len(copies & set(fit(f"penalty={net!r}, lam={lam}, lam2=0", data=data).selected)) <= 4


def test_adaptive_weights_and_thresholds_come_from_the_unpenalised_fit():
    pilot = relevances(fit("ard=True", method="ml"))
    assert np.count_nonzero(pilot) > 2
    cut = np.sqrt(np.sort(pilot)[-3:-1].prod())
    assert fit(f"penalty='threshold', lam={cut}").selected == ["x1", "x4"]
    result = fit("penalty='adaptive_lasso', lam=0.1, power=0.5")
    w, params = relevances(result), result.params
    for q in (1, 4):  # the likelihood is too flat to pin the others' pilots down
        step = 1e-7 * np.eye(w.size)[q]
        slope = (log_likelihood(w + step, params) - log_likelihood(w, params)) / 1e-7
        assert slope / N == pytest.approx(0.1 / np.sqrt(pilot[q]), rel=0.03)


@pytest.mark.parametrize("penalty", PENALTIES)
def test_each_penalty_keeps_the_true_inputs_and_gives_no_nan(penalty):
    result = fit(f"penalty={penalty!r}")
    assert {"x1", "x4"} <= set(result.selected) and "cv" in result.path
    dropped = [f"f.lengthscale[x{q}]" for q in range(8) if f"x{q}" not in result.selected]
    assert dropped and np.isinf(result.params[dropped]).all()
    predicted = result.get_prediction(DATA).summary_frame().filter(regex="^mean$|^obs")
    for table in (result.params, result.path, predicted):
        assert not np.isnan(table.to_numpy(float)).any()


def test_no_interval_takes_the_selection_as_given():
    result = fit("penalty='lasso', lam=0.3", rest=" + z + (1 | id)")
    for table in (result.bse, result.conf_int(), result.cov_params()):
        assert np.isnan(table.to_numpy()).all()
    predicted = result.get_prediction(DATA).summary_frame()
    assert list(predicted.dropna(axis=1, how="all")) == ["mean"]
    others = result.effect("z"), result.contrast(DATA[:3], DATA[3:6]), result.avg_slopes("x1")
    for table in (*others, result.ranef()):
        assert table["mean"].notna().all() and table[["se", "lower", "upper"]].isna().all(axis=None)
    text = str(result.summary())
    assert "No standard errors" in text and "std err" not in text and "nan" not in text
    (band,) = result.plot("predictions", x="x1").axes[0].findobj(PolyCollection)
    assert not any(len(path.vertices) for path in band.get_paths())


def test_intervals_for_new_rows_are_widened_to_the_held_out_errors():
    data = simulate(50, 20, seed=3).assign(y=lambda d: d["y"] + d["z"])
    result = fit("penalty='lasso', lam=[0.001, 0.002]", data=data)
    plain = fit(f"penalty='lasso', lam={result.path['chosen'].idxmax()}", data=data)
    new = simulate(500, 20, seed=4).assign(y=lambda d: d["y"] + d["z"])
    np.testing.assert_allclose(result.predict(new), plain.predict(new), atol=0.02)

    def coverage(fitted):
        low, high = fitted.predict_quantiles(new, q=[0.025, 0.975]).T.to_numpy()
        return new["y"].between(low, high).mean()

    assert coverage(plain) < 0.85 and 0.9 < coverage(result) < 0.99
    frame = result.get_prediction(new).summary_frame()
    assert new["y"].between(frame["obs_ci_lower"], frame["obs_ci_upper"]).mean() == coverage(result)


def test_many_rows_are_tuned_by_aic_and_an_input_with_no_slope_is_found():
    data = simulate(320).assign(y=lambda d: d["y"] + 0.15 * d["x6"] ** 2)
    result = fit("penalty='adaptive_lasso'", data=data)
    assert {"x1", "x4", "x6"} <= set(result.selected)
    path = result.path
    assert path["aic"][path["chosen"]].item() == pytest.approx(result.aic, abs=0.1)
    assert len(path) < 10 and path["aic"].iloc[-1] > path["aic"].min()
    assert result.get_prediction(data[:3]).summary_frame()["obs_ci_lower"].notna().all()


@pytest.mark.parametrize(
    ("link", "inverse"), [("logit", expit), ("cloglog", lambda eta: -np.expm1(-np.exp(eta)))]
)
def test_probabilities_of_separated_classes_are_near_the_exact_ones(link, inverse):
    """The exact posterior of η, given the estimates, is had by importance sampling."""
    data = simulate(14).assign(b=lambda d: d["x1"] > 0)
    priors = {"f.sd": 8.0, "Intercept": 0.0}
    result = fit("penalty='lasso', lam=0.1", f"binary(b, link={link!r})", data, priors=priors)
    scales = result.params.filter(like="lengthscale").to_numpy()
    z = data.filter(like="x").to_numpy() / scales
    covariance = 64 * np.exp(-np.square(z[:, None] - z).sum(axis=2) / 2)
    eta = np.random.default_rng(0).multivariate_normal(np.zeros(14), covariance, 100_000)
    weights = np.where(data["b"], inverse(eta), 1 - inverse(eta)).prod(axis=1)
    exact = np.average(inverse(eta), axis=0, weights=weights)
    assert np.abs(result.predict() - exact).max() < 0.02


@pytest.mark.parametrize("tune", ["bic", "cv", "gcv"])
def test_tuning_picks_the_lowest_score(tune):
    result = fit(f"penalty='bridge', tune={tune!r}")
    path = result.path
    chosen, lowest = path["chosen"].idxmax(), path[tune].idxmin()
    assert path["inputs"][chosen] == path["inputs"][lowest] and path["inputs"].iloc[-1] == 0
    if tune == "bic":
        assert path["bic"][chosen] == pytest.approx(result.bic, abs=0.1)
    else:
        assert chosen == lowest
    if tune == "cv":  # with no input, a fold is predicted by the others' mean
        folds, y = assign_folds(result.posterior.problem, np.random.default_rng(0)), DATA["y"]
        errors = [y[folds == k] - y[folds != k].mean() for k in range(5)]
        last = fit("penalty='bridge', tune='cv', lam=[0.1, 100]").path["cv"].iloc[-1]
        assert last == pytest.approx(np.mean(pd.concat(errors) ** 2), rel=1e-3)
        serial = fit("penalty='bridge', tune='cv'", n_jobs=1)
        pd.testing.assert_series_equal(serial.params, result.params)
    assert len(result.plot("selection").axes) == 2


def test_bic_picks_the_inputs_and_their_degrees_of_freedom_pick_the_shrinkage():
    result = fit("penalty='adaptive_lasso', tune='bic'")
    path, charged = result.path, {}
    assert len(result.selected) == path["inputs"][path["bic"].idxmin()]
    for lam in path.index[path["inputs"] == len(result.selected)]:
        other = fit(f"penalty='adaptive_lasso', lam={lam}")
        signal = gram(relevances(other), other.params["f.sd"]) + 1e6  # with a flat intercept
        noise = other.params["sigma"] ** 2 * np.eye(N)
        charged[lam] = 2 * np.trace(np.linalg.solve(signal + noise, signal)) - 2 * other.llf
    assert path["bic"].idxmin() < path["chosen"].idxmax() == min(charged, key=charged.get)


@pytest.mark.parametrize("seed", [0, 2, 4])
def test_a_precise_contrast_of_near_copies_is_not_shrunk_away(seed):
    """It needs long length-scales and an sd far above the response's."""
    rng = np.random.default_rng(seed)
    x = rng.normal(size=(300, 1)) + 0.03 * rng.normal(size=(300, 12))
    contrast = 20 * (x[:, 2] - x[:, 7])
    signal = 10 * contrast + 5 * contrast**2
    data = pd.DataFrame(x).add_prefix("x").assign(y=signal + 0.3 * rng.normal(size=300))
    result = fit("penalty='adaptive_lasso'", data=data[:80])
    assert {"x2", "x7"} <= set(result.selected) and len(result.selected) <= 4
    assert result.params["f.sd"] > 300 * data["y"].std()
    assert np.median(np.abs(result.predict(data[80:]) - signal[80:])) < 0.2  # the noise is 0.3


@pytest.mark.slow
def test_pure_noise_mostly_selects_nothing():
    fits = [fit("penalty='adaptive_lasso'", "z", simulate(seed=seed)).selected for seed in range(8)]
    assert fits.count([]) >= 4 and max(map(len, fits)) <= 2


def test_copies_share_a_fold():
    twice = pd.concat([DATA, DATA.assign(y=DATA["y"][::-1].to_numpy())])
    problem = gpreg.Model("y ~ gp(cols('x*'))", twice)._problem
    folds = assign_folds(problem, np.random.default_rng(0))
    assert (folds[:N] == folds[N:]).all() and (np.bincount(folds) == 28).all()


def test_a_large_penalty_leaves_the_mean():
    result = fit("penalty='lasso', lam=1e9")
    assert result.selected == [] and "0 of 8 selected" in str(result.summary())
    np.testing.assert_allclose(result.predict(), DATA["y"].mean(), atol=1e-6)


def test_units_do_not_matter():
    first = fit("penalty='adaptive_lasso'")
    second = fit(
        "penalty='adaptive_lasso'", data=DATA.assign(x1=1e4 * DATA["x1"], y=DATA["y"] / 50)
    )
    assert first.selected == second.selected
    np.testing.assert_allclose(first.predict(), 50 * second.predict(), atol=0.02)


@pytest.mark.parametrize("tune", ["bic", "cv"])
def test_binary_response(tune):
    result = fit(f"penalty='bridge', tune={tune!r}", "binary(b)", simulate(100))
    assert result.selected == ["x1", "x4"]
    assert result.score(simulate(300, seed=1))["error_rate"] < 0.17


def test_beside_other_terms_and_with_groups():
    data = simulate(120)
    data["y"] = data["y"] * (2 * data["id"] - 1) + 3 * data["z"]
    result = fit("penalty='adaptive_lasso', group=id", data=data[:100], rest=" + z + gp(z)")
    assert result.selected == ["x1", "x4"]
    assert result.params["z"] == pytest.approx(3, abs=0.3)
    updated = pickle.loads(pickle.dumps(result)).condition(data[100:])
    assert updated.selected == result.selected
    assert updated.score(data[100:])["mse"] < result.score(data[100:])["mse"] < 0.6


@pytest.mark.parametrize("penalty", ["bridge", "lasso"])
def test_noise_is_not_interpolated_with_more_inputs_than_rows(penalty):
    result = fit(f"penalty={penalty!r}", data=simulate(60, 300))
    assert {"x1", "x4"} <= set(result.selected) and len(result.selected) < 8
    widening = result.posterior.problem.selection.widening
    assert 0.15 < result.params["sigma"] / np.sqrt(widening) < 0.4


@pytest.mark.parametrize("options", ["penalty='bridge', tune='bic'", "ard=True"])
def test_thousands_of_inputs(options):
    data = simulate(40, 2000).assign(b=lambda d: d["x1500"] + 0.2 * d["z"] > 0)
    result = fit(options, "binary(b)", data, method="ml")
    tracemalloc.start()
    assert np.isfinite(result.posterior.optimum.errors).all()
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < 2 * 2000**2
    assert result.params.filter(like="lengthscale").idxmin() == "f.lengthscale[x1500]"
    assert len(str(result.summary()).splitlines()) < 80


def test_gcv_is_minimised():
    result = gpreg.fit("y ~ z + gp(x1, name='f')", DATA, method="gcv")
    params, y, z = result.params, DATA["y"].to_numpy(), np.c_[np.ones(N), DATA["z"]]

    def residual_maker(scale, sd):
        kernel = sd**2 * np.exp(-((X[:, 1, None] - X[:, 1]) ** 2) / (2 * scale**2))
        inverse = np.linalg.inv(kernel / params["sigma"] ** 2 + np.eye(N))
        return inverse - inverse @ z @ np.linalg.solve(z.T @ inverse @ z, z.T @ inverse)

    def score(*at):
        return N * np.sum((residual_maker(*at) @ y) ** 2) / np.trace(residual_maker(*at)) ** 2

    best = params[["f.lengthscale", "f.sd"]].to_numpy()
    for change in ([1.05, 1], [0.95, 1], [1, 1.1], [1, 0.9]):
        assert score(*best) < score(*best * change)
    maker = residual_maker(*best)
    np.testing.assert_allclose(result.resid, maker @ y, atol=1e-4)
    assert params["sigma"] ** 2 == pytest.approx(np.sum((maker @ y) ** 2) / np.trace(maker), 1e-4)


@pytest.mark.parametrize(
    ("formula", "method", "message"),
    [
        ("y ~ gp(x1, x2, penalty='laso')", None, "lasso"),
        ("y ~ gp(x1, x2, penalty='lasso')", "mcmc", "method='mcmc'"),
        ("y ~ gp(x1, x2, lam=1)", None, "needs a penalty"),
        ("y ~ gp(x1, x2, penalty='lasso', lam=-1)", None, "at least 0"),
        ("y ~ gp(x1, x2, penalty='lasso', lam=1, tune='cv')", None, "nothing to tune"),
        ("y ~ gp(x1, x2, penalty='lasso', a=3)", None, "option of scad"),
        ("y ~ gp(x1, x2, penalty='bridge', power=1)", None, "between 0 and 1"),
        ("y ~ gp(x1, x2, penalty='lasso', ard=False)", None, "for each input"),
        ("y ~ gp(x1, penalty='lasso') + gp(x2, penalty='lasso')", None, "Only one"),
        ("binary(b) ~ gp(x1, x2, penalty='lasso', tune='gcv')", None, "Gaussian"),
        ("binary(b) ~ gp(x1)", "gcv", "Gaussian"),
    ],
)
def test_errors(formula, method, message):
    with pytest.raises(gpreg.FormulaError, match=message):
        gpreg.fit(formula, DATA, method=method)


@pytest.mark.parametrize("method", ["ml", "reml"])
def test_more_linear_columns_than_rows(method):
    with pytest.raises(gpreg.DataError, match="31 columns for 20 rows"):
        gpreg.fit("y ~ cols('x*')", simulate(20, 30), method=method)
