"""The joint moves of the missing values of a column that enters linearly."""

import numpy as np
import pandas as pd
import pytest

import gpreg
from gpreg.mcmc import schedule
from gpreg.mcmc.updates import linear_gap
from gpreg.missing.models import CovariateModels

pytestmark = pytest.mark.filterwarnings("ignore::gpreg.ConvergenceWarning")


def agree(first, second):
    """Whether two tables of draws have the same means, by batch means."""
    batches = [each.reshape(40, -1, each.shape[1]).mean(axis=1) for each in (first, second)]
    error = np.sqrt(sum(each.var(axis=0, ddof=1) for each in batches) / 40)
    return np.all(abs(batches[0].mean(axis=0) - batches[1].mean(axis=0)) < 4 * error)


CASES = {
    "skewed": ("poisson(k) ~ x + z", np.exp),
    "whole": ("y ~ x * z", lambda e: np.round(2 * e)),
    "heaped": ("y ~ z + offset(x)", lambda e: np.where(e < -0.3, 0, e + 2)),
}


@pytest.mark.parametrize("draws", [1500, pytest.param(30_000, marks=pytest.mark.slow)])
@pytest.mark.parametrize("name", CASES)
def test_the_posterior_is_that_of_drawing_each_value_in_turn(name, draws, monkeypatch, kept_draws):
    """The default model's priors depend on the data, so it cannot be calibrated."""
    (formula, shape), rng = CASES[name], np.random.default_rng(5)
    z, e, noise = rng.normal(size=(3, 50))
    x = shape(0.4 * z + 0.7 * e)
    data = pd.DataFrame({"x": x, "z": z, "y": x + z + noise, "k": rng.poisson(np.exp(1 + x / 4))})
    data.loc[rng.logistic(size=50) < z - 0.5, "x"] = np.nan

    def summaries(share):
        monkeypatch.setattr(linear_gap, "SHARE", share)
        fit = gpreg.fit(formula, data, draws=draws, chains=2, seed=1, n_jobs=1)
        own, imputed = fit.draws.to_numpy(), fit.imputed_draws
        return np.column_stack([own, own**2, imputed.mean(axis=1), np.log(imputed.std(axis=1))])

    joint = summaries(100)
    assert 0.2 < kept_draws[-1]["column_acceptance"] < 0.8
    assert agree(joint, summaries(0))


def test_a_curve_mixes_where_none_of_its_values_was_seen(monkeypatch):
    monkeypatch.setattr(schedule, "MOST_THINNING", 1)
    rng = np.random.default_rng(0)
    z, e, noise = rng.normal(size=(3, 300))
    x = 1.5 * np.sin(2 * z) + 0.3 * e
    data = pd.DataFrame({"x": np.where(z > 0.6, np.nan, x), "z": z, "y": 0.2 * x + noise})

    def effective_size():
        fit = gpreg.fit("y ~ x + z", data, draws=500, chains=2, seed=1, n_jobs=1)
        return fit.imputed["ess"].min()

    joint = effective_size()
    monkeypatch.setattr(CovariateModels, "last_mixture", None)
    assert joint > 3 * effective_size()
