"""The summary's content, and its text, HTML and LaTeX forms."""

import csv
import subprocess
import sys

import numpy as np
import pandas as pd
import pytest
from statsmodels.iolib.summary import Summary

import gpreg
from gpreg.results.summary import number

pytestmark = pytest.mark.filterwarnings("ignore::gpreg.ConvergenceWarning")


@pytest.fixture(scope="module")
def data():
    rng = np.random.default_rng(0)
    x, z = rng.uniform(0, 6, 80), rng.normal(size=80)
    return pd.DataFrame({"x": x, "z": z, "y": np.sin(x) + z + rng.normal(0, 0.3, 80)})


def cells(summary, name):
    return next(row[1:] for table in summary.tables for row in table.data if row[0] == name)


def test_mcmc_summary_reports_the_fit(data):
    gaps = data.assign(y=data["y"].mask(data.index < 3))
    fit = gpreg.fit("y ~ z + gp(x)", gaps, draws=300, chains=2, seed=1)
    summary = fit.summary(alpha=0.1)
    assert isinstance(summary, Summary)
    assert cells(summary, "Coefficients") == ["median", "sd", "5%", "95%", "R-hat", "ESS"]
    for name in fit.params.index:
        expected = [fit.params[name], fit.bse[name], *fit.conf_int(0.1).loc[name]]
        np.testing.assert_allclose(np.array(cells(summary, name)[:4], float), expected, rtol=1e-3)
    assert 3 < float(cells(summary, "gp(x)")[1]) < 12
    assert cells(summary, "gp(x)")[2:] == ["<0.001", "<0.001"]
    text = str(summary)
    for phrase in ("y ~ z + gp(x)", "77 used, 3 dropped", f"DIC {fit.dic():.1f}"):
        assert phrase in text
    for detail in ("Priors", "Solver:"):
        assert detail not in text
        assert detail in str(fit.summary(full=True))
    assert max(map(len, text.splitlines())) <= 80


def test_covariate_models_wait_for_the_full_summary(data):
    gaps = data.assign(z=data["z"].mask(data.index < 8), id=np.arange(80) % 8)
    fit = gpreg.fit("y ~ mi(z, given='x') + gp(x) + (1 | id)", gaps, draws=100, chains=2, seed=1)
    assert "mi(z)." not in str(fit.summary())
    assert "mi(z).sd" in str(fit.summary(full=True))
    tables = {
        table.data[0][0]: [row[0] for row in table.data[1:]] for table in fit.summary().tables
    }
    assert (tables["Smooth terms"], tables["Grouped terms"]) == (["gp(x)"], ["(1 | id)"])


def test_optimised_summary_has_likelihood_criteria_and_r_squared(data):
    fit = gpreg.fit("y ~ z", data, method="ml")
    text = str(fit.summary())
    assert f"AIC {fit.aic:.1f}" in text
    assert f"R-squared {data['y'].corr(data['z']) ** 2:.3f}" in text
    assert "R-hat" not in text


def test_summary_names_what_a_reader_could_not_guess(data):
    frame = data.assign(
        sold=np.where(data["y"] > 0, "yes", "no"),
        twice=2 * data["z"],
        day=pd.Timestamp("2020-01-01") + pd.to_timedelta(data["x"], "D"),
    )
    formula = "binary(sold) ~ z + twice + gp(day)"
    summary = gpreg.fit(formula, frame, method="map", priors={"gp(day).sd": 2.0}).summary()
    assert cells(summary, "gp(day).sd")[:2] == ["2.000", "fixed"]
    for phrase in ("the event is yes", "other columns: twice", "measured in days"):
        assert phrase in str(summary)


def test_users_text_stays_text(data):
    name = "<b>a_1 & $5%, #^"
    frame = data.rename(columns={"z": name}).assign(**{"<i>_": 2 * data["z"]})
    summary = gpreg.fit(f"y ~ `{name}` + `<i>_`", frame, method="ml").summary()
    assert name in summary.as_text()
    for markup in (summary._repr_html_(), summary.tables[1]._repr_html_()):
        assert "&lt;b&gt;a_1 &amp; $5%" in markup
        assert "<b>" not in markup
        assert "<i>" not in markup
    latex = summary.as_latex()
    assert r"\textless{}b\textgreater{}a\_1 \& \$5\%, \#\textasciicircum{}" in latex
    assert "_" not in latex.replace(r"\_", "")
    assert any(row and name in row[0] for row in csv.reader(summary.as_csv().splitlines()))


@pytest.mark.parametrize(
    ("value", "sd", "text"),
    [
        (1.23456, 0.5, "1.235"),
        (-0.00123456, 0.1, "-0.001235"),
        (123456.78, 500.0, "123457"),
        (1000.01234, 0.002, "1000.0123"),
        (1.23456e-9, 1e-9, "1.235e-09"),
        (0.0, 0.0, "0"),
    ],
)
def test_numbers_keep_the_digits_that_matter(value, sd, text):
    assert number(value, sd) == text


def test_importing_results_leaves_heavy_libraries_alone():
    code = (
        "import sys, gpreg.results;"
        "print([m for m in ('matplotlib', 'statsmodels', 'scipy.stats') if m in sys.modules])"
    )
    assert subprocess.check_output([sys.executable, "-c", code], text=True).strip() == "[]"
