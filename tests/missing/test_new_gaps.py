"""Intervals, joint draws and contrasts at new rows with gaps."""

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose
from scipy import special, stats

import gpreg

pytestmark = pytest.mark.filterwarnings("ignore::gpreg.ConvergenceWarning")
NAN, TAILS = np.nan, [0.025, 0.975]
OPTIONS = {"chains": 1, "warmup": 60, "seed": 1, "n_jobs": 1}


def sample(n=80):
    rng = np.random.default_rng(0)
    z, id = rng.normal(size=n), np.arange(n) // 8
    x = z + 0.5 * rng.normal(size=n)
    w, v = 0.5 * x + rng.normal(size=n), rng.normal(size=n)[id]
    y = np.sin(2 * x) + 0.6 * w + 0.3 * z + rng.normal(0, 0.2, n)
    return pd.DataFrame(
        {
            "y": y,
            "k": rng.poisson(np.exp(4 + y)),
            "p": rng.gamma(30, np.exp(y) / 30),
            "s": rng.binomial(40, special.expit(y)),
            "o": np.digitize(y + rng.logistic(0, 0.3, n), [-0.7, 0.7]),
            "u": 2 * v + rng.normal(size=n)[id] + rng.normal(0, 0.1, n),
            "x": np.where(np.arange(n) % 20 == 0, NAN, x),
            "w": np.where(np.arange(n) % 20 == 1, NAN, w),
            "v": np.where(id == 0, NAN, v),
            "z": z,
            "id": id,
        }
    )


DATA = sample()
# Given z, x is N(z, 0.5²) and w is N(0, 1), and η = 2x + w + 0.5 z + x z.
KNOWN = {"Intercept": 0, "x": 2, "w": 1, "z": 0.5, "x:z": 1, "sigma": 0.3}
KNOWN |= {"mi(x).Intercept": 0, "mi(x).z": 1, "mi(x).sd": 0.5, "mi(w).Intercept": 0, "mi(w).sd": 1}


@pytest.fixture(scope="module", params=[40, 4000], ids=["few draws", "many draws"])
def known(request):
    formula = "y ~ mi(x, given='z') * z + mi(w, given='1')"
    return gpreg.fit(formula, DATA, priors=KNOWN, draws=request.param, **OPTIONS)


@pytest.mark.parametrize("w", [0.0, NAN], ids=["one gap", "two gaps"])
def test_intervals_are_those_of_the_known_normal(known, w):
    z = np.linspace(-1, 1, 9)
    frame = known.get_prediction({"x": NAN * z, "w": w + 0 * z, "z": z}).summary_frame()
    mean, sd = (2 + z) * z + 0.5 * z, np.hypot(0.5 * (2 + z), np.isnan(w))
    for kind, spread in (("mean", sd), ("obs", np.hypot(sd, 0.3))):
        found = frame[[f"{kind}_ci_lower", f"{kind}_ci_upper"]].to_numpy().T
        assert_allclose((found - mean) / spread, stats.norm.ppf(TAILS)[:, None] + 0 * z, atol=0.04)
    assert_allclose(frame.mean_se, sd, rtol=0.01)


def test_the_gaps_of_different_rows_are_drawn_independently(known):
    draws = known.sample_predictive({"x": [NAN] * 2, "w": [0, 0], "z": [0, 0]}, 1, size=4000)
    assert_allclose(np.cov(draws.T), 1.09 * np.eye(2), atol=0.08)


def test_a_pair_shares_a_value_that_is_as_likely_to_be_either_sides(known):
    a, b = ({"x": [NAN], "w": [NAN], "z": [z]} for z in (1, 0))
    # The difference is 0.5 + x, and x is N(1, 0.5²) or N(0, 0.5²).
    found = known.contrast(a, b).iloc[0]
    assert_allclose(found[["mean", "se"]], [1, np.sqrt(0.5)], atol=0.01)
    limits = found[["lower", "upper"]].to_numpy()
    assert_allclose(stats.norm.cdf(limits, [[0.5], [1.5]], 0.5).mean(axis=0), TAILS, atol=0.002)
    assert_allclose(
        known.contrast(b, a).iloc[0], found.iloc[[0, 1, 3, 2]] * [-1, 1, -1, -1], 0, 0.02
    )
    assert_allclose(known.contrast(a, a), 0, atol=1e-12)


def test_a_gap_on_one_side_is_that_sides_own(known):
    a, b = {"x": [NAN], "w": [0], "z": [0]}, {"x": [1, 1, NAN], "w": [0, NAN, 0], "z": [0, 0, 0]}
    found = known.contrast(a, b)
    assert_allclose(found[["mean", "se"]], [[-2, 1], [-2, np.sqrt(2)], [0, 0]], atol=0.02)


NEW = pd.DataFrame({"x": [NAN, 0.3, NAN, 0.3], "w": [0.5, NAN, NAN, 0.5], "z": 0.2})


@pytest.mark.parametrize(
    ("left", "solver"),
    [
        ("y", "dense"),
        *((left, "basis") for left in ("y", "student(y)", "poisson(k)", "negbin(k)", "gamma(p)")),
        ("binomial(s, 40)", "basis"),
    ],
)
def test_a_new_rows_interval_holds_its_share_of_predictive_draws(left, solver):
    fit = gpreg.fit(f"{left} ~ z + w + gp(x)", DATA, solver=solver, draws=300, **OPTIONS)
    frame = fit.get_prediction(NEW).summary_frame()
    draws = fit.sample_predictive(NEW[:3], 1, size=6000).to_numpy() / (40 if "40" in left else 1)
    for limit, level in zip((frame.obs_ci_lower[:3], frame.obs_ci_upper[:3]), TAILS, strict=True):
        assert np.all((draws < limit.to_numpy() - 1e-9).mean(axis=0) < level + 0.01)
        assert np.all((draws <= limit.to_numpy() + 1e-9).mean(axis=0) > level - 0.01)
    assert_allclose(frame["mean"], fit.predict(NEW))
    for row in (0, 3):  # no row depends on those beside it
        assert_allclose(
            fit.get_prediction(NEW[row : row + 1]).summary_frame(), frame[row : row + 1]
        )


def test_an_ordinal_rows_probabilities_and_contrasts():
    fit = gpreg.fit("ordinal(o) ~ z + w + gp(x)", DATA, draws=300, **OPTIONS)
    draws = fit.sample_predictive(NEW, 1, size=6000).to_numpy(int)
    shares = (draws[..., None] == np.arange(3)).mean(axis=0)
    assert_allclose(fit.get_prediction(NEW).summary_frame()["mean"], shares, atol=0.025)
    assert_allclose(fit.contrast(NEW, NEW), 0, atol=1e-9)


@pytest.mark.parametrize("solver", ["blocks", "basis"])
def test_a_subjects_gap_has_one_value_and_a_known_subject_keeps_its_own(solver):
    fit = gpreg.fit("u ~ v + (1 | id)", DATA, solver=solver, draws=300, **OPTIONS)
    new = pd.DataFrame({"v": NAN, "id": [0, 50, 50, 51]})
    seen = fit.get_prediction(new).summary_frame().iloc[0]
    assert seen["mean"] == pytest.approx(DATA.u[:8].mean(), abs=0.01)
    assert seen.mean_se == pytest.approx(fit.params["sigma"] / np.sqrt(8), rel=0.2)
    draws = fit.sample_predictive(new, 1, size=1000).to_numpy()
    assert draws[:, 0].std() < 0.15 and np.std(draws[:, 1] - draws[:, 2]) < 0.2
    assert abs(np.corrcoef(draws[:, 2], draws[:, 3])[0, 1]) < 0.3


@pytest.mark.parametrize("term", ["gp(x)", "gp(mi(x, given='z'))"])
def test_a_gap_may_lie_beyond_all_that_the_training_rows_needed(term):
    fit = gpreg.fit(f"y ~ z + x + {term}", DATA, draws=200, **OPTIONS)
    rows = fit.posterior.design.encode({"x": [NAN], "z": [3.5]})
    x = np.concatenate([each.gaps[0] for each in fit.posterior.model.completions(rows)])
    assert x.mean() == pytest.approx(3.5, abs=0.6) and x.max() > DATA.x.max() + 2


def test_a_new_row_with_a_gap_can_lie_beyond_another_curves_basis():
    rng = np.random.default_rng(0)
    data = pd.DataFrame(rng.normal(size=(60, 3)), columns=["x", "z", "y"])
    data.loc[:5, "z"] = np.nan
    fit = gpreg.fit("y ~ z + gp(x)", data, solver="basis", seed=1, n_jobs=1)
    new = pd.DataFrame({"x": [30.0], "z": [np.nan]})
    right = fit.get_prediction(new).summary_frame()["mean"]
    assert fit.predict(new).to_numpy() == pytest.approx(right.to_numpy(), abs=0.05)
