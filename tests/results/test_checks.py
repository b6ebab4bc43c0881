"""Each check finds a plain fault of its kind, its advice mends it, and right models pass."""

import numpy as np
import pandas as pd
import pytest
from scipy import stats
from scipy.signal import lfilter
from scipy.special import expit

import gpreg

pytestmark = pytest.mark.filterwarnings("ignore::gpreg.ConvergenceWarning")
N = 300


@pytest.fixture(scope="module")
def data():
    rng = np.random.default_rng(0)
    x, z, e = rng.uniform(size=N), rng.normal(size=N), rng.normal(0, 0.5, N)
    t, batch, f = np.arange(N), (30 * x).astype(int), np.sin(2 * np.pi * x)
    rate, uniform = np.exp(1 + f / 2), rng.random((N, 1))

    def grades(slopes):
        return (uniform < expit(np.outer(z, slopes) + np.array([2, 0, -2]))).sum(axis=1)

    columns = {
        "y": f + e,
        "fan": f + e * 4**x,
        "serial": f + lfilter([1], [1, -0.6], e),
        "drifting": 2 * np.sin(t / 50) + lfilter([1], [1, -0.7], e),
        "steps": rng.normal(size=30)[batch] + e,
        "rising": t / 10 + np.sin(t / 2) + e / 2,
        "k": rng.poisson(rate),
        "wide": rng.poisson(rate * rng.gamma(2, 1 / 2, N)),
        "narrow": rng.binomial(5, expit(f)),
        "empty": rng.poisson(3 * rate) * (rng.random(N) > 0.2),
        "grade": grades([0.7, 0.7, 0.7]),
        "uneven": grades([0, 0.7, 1.4]),
        "twin": x + rng.normal(0, 0.05, N),
    }
    return pd.DataFrame(columns | {"x": x, "z": z, "t": t, "batch": batch, "id": t // 15})


def checked(formula, data, **options):
    return gpreg.fit(formula, data, **{"method": "map"} | options).check()


@pytest.mark.parametrize(
    ("check", "formula", "advice", "mended"),
    [
        ("dispersion", "poisson(wide) ~ gp(x)", "negbin(wide)", "negbin(wide) ~ gp(x)"),
        ("dispersion", "poisson(narrow) ~ x", "binomial(narrow, n)", "binomial(narrow, 5) ~ gp(x)"),
        (
            "zeros",
            "negbin(empty) ~ gp(x)",
            "negbin(empty, zeros='inflated')",
            "negbin(empty, zeros='inflated') ~ gp(x)",
        ),
        (
            "spread",
            "fan ~ z + gp(x)",
            "with x. Give sigma a",
            "fan ~ z + gp(x); sigma ~ gp(x)",
        ),
        ("autocorrelation", "y ~ x", "Add gp(x).", "y ~ x + gp(x)"),
        ("autocorrelation", "serial ~ gp(x)", "in the data's order", None),
        ("autocorrelation", "drifting ~ gp(t)", 'gp(t, kernel="matern12")', None),
        ("proportional_odds", "ordinal(uneven) ~ z", "nominal(uneven)", None),
        ("concurvity", "y ~ z + twin + gp(x)", "above all twin", "y ~ z + gp(x, twin)"),
        ("resolution", "steps ~ gp(batch)", "(1 | batch)", "steps ~ (1 | batch)"),
        ("trend", "rising ~ gp(t)", "Add t as a linear term", "rising ~ t + gp(t)"),
    ],
)
def test_a_fault_is_flagged_and_the_advice_mends_it(data, check, formula, advice, mended):
    fit = gpreg.fit(formula, data, method="map")
    row = fit.check().loc[check]
    assert row["flagged"]
    assert advice in row["advice"]
    assert row["advice"] in " ".join(str(fit.summary()).split())
    assert not (mended and checked(mended, data)["flagged"].get(check))


@pytest.mark.filterwarnings("ignore::gpreg.ConvergenceWarning")
@pytest.mark.parametrize(
    ("formula", "check", "advice"),
    [
        ("fan ~ gp(x) + spike_slab(z, t)", "spread", "smaller weights=."),
        ("fan ~ gp(x) + gp(z, by=latent(id, k=1))", "spread", "smaller weights=."),
        ("ordinal(uneven) ~ z + spike_slab(x, t)", "proportional_odds", "Try another link="),
    ],
)
def test_advice_adds_no_linear_predictor_beside_a_term_that_refuses_it(
    data, formula, check, advice
):
    found = checked(formula, data, method="mcmc", draws=40, chains=1, seed=0).loc[check, "advice"]
    assert advice in found
    assert "~" not in found and "nominal" not in found


@pytest.mark.parametrize("options", [{}, {"method": "mcmc", "draws": 100, "chains": 2, "seed": 1}])
@pytest.mark.parametrize(
    ("response", "own"),
    [("y", ["spread"]), ("poisson(k)", ["dispersion", "zeros"]), ("binary(y > 0)", [])],
)
def test_a_right_model_passes_the_checks_that_apply(data, response, own, options):
    table = checked(f"{response} ~ z + gp(x)", data, **options)
    assert list(table.index) == [*own, "autocorrelation", "concurvity", "resolution", "trend"]
    assert not table["flagged"].any()
    assert (table["advice"] == "").all()


def test_statistics_agree_with_their_textbook_forms(data):
    fit = gpreg.fit("serial ~ 1", data, method="ml")
    e = fit.resid.to_numpy()
    lag_one = fit.check().loc["autocorrelation", "statistic"]
    assert lag_one == pytest.approx(np.corrcoef(e[1:], e[:-1])[0, 1], abs=0.01)
    table, mean = checked("poisson(wide) ~ 1", data, method="ml"), data["wide"].mean()
    assert table.loc["dispersion", "statistic"] == pytest.approx(data["wide"].var() / mean, 0.02)
    zeros = (data["wide"] == 0).mean() / stats.poisson.pmf(0, mean)
    assert table.loc["zeros", "statistic"] == pytest.approx(zeros, 0.05)


def test_autocorrelation_is_found_within_subjects_in_any_order_of_rows(data):
    visits = data.assign(t=data["t"] % 15).sample(frac=1, random_state=0)
    row = checked("serial ~ t + gp(x) + (1 | id)", visits).loc["autocorrelation"]
    assert row["flagged"]
    assert 'gp(t, group=id, kernel="matern12")' in row["advice"]


def test_rows_sorted_by_the_response_are_not_taken_for_a_series(data):
    assert not checked("poisson(k) ~ gp(x)", data.sort_values("k"))["flagged"].any()


@pytest.mark.parametrize(("response", "flagged"), [("grade", False), ("uneven", True)])
def test_a_table_of_frequencies_is_checked_as_its_cases(data, response, flagged):
    table = data.assign(z=data["z"].round()).value_counts([response, "z"]).reset_index()
    result = checked(f"ordinal({response}) ~ z", table, weights="count")
    assert result["flagged"].to_dict() == {"proportional_odds": flagged}


def test_imputed_covariates_and_odd_names_are_checked(data):
    frame = data.assign(x=data["x"].mask(data.index % 10 == 0)).rename(columns={"wide": "a b"})
    options = {"method": "mcmc", "draws": 50, "chains": 1, "seed": 1}
    table = checked("poisson(`a b`) ~ x + z", frame, **options)
    assert "negbin(`a b`)" in table.loc["dispersion", "advice"]
    # A curve takes up the overdispersion itself, as an effect of each row.
    table = checked("poisson(`a b`) ~ gp(x)", frame, **options)
    assert "negbin(`a b`)" in " ".join(table["advice"].dropna())


@pytest.mark.parametrize("options", [{"method": "reml"}, {"draws": 200, "chains": 2, "seed": 1}])
def test_smooths_tell_no_effect_from_a_line_and_a_line_from_a_curve(data, options):
    frame = data.assign(y=data["y"] + data["z"] / 2)
    table = gpreg.fit("y ~ gp(t) + gp(z) + gp(x)", frame, **options).smooths()
    assert (table[["p_flat", "p_line"]] < 0.01).to_numpy().tolist() == [
        [False, False],
        [True, False],
        [True, True],
    ]
