"""Cycles and parts of dates, and advice for other packages' names."""

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose

import gpreg
from gpreg.errors import DataError, FormulaError
from gpreg.formula.periods import period_in_days

DAYS = pd.Series(pd.date_range("2019-12-25 23:30", periods=150, freq="5D", tz="America/Lima"))
DATA = pd.DataFrame({"d": DAYS, "x": np.arange(150.0), "g": ["low", "mid", "high"] * 50})
DATA["y"] = np.sin(DAYS.dt.day_of_year / 58) + np.random.default_rng(0).normal(size=150) / 3


@pytest.mark.parametrize(
    ("text", "days"),
    [("1Y", 365.25), ("6M", 182.625), ("2 weeks", 14), ("D", 1), ("90min", 1 / 16)],
)
def test_periods_are_read_in_days(text, days):
    assert period_in_days(text) == pytest.approx(days)


@pytest.mark.parametrize(
    ("written", "meant"),
    [
        ("gp(d, kernel='periodic', period='1Y')", "gp(d, kernel='periodic', period=365.25)"),
        ("cc(d, 4, period='1Y')", "cc(d, 4, period=365.25)"),
        ("C(month(d)) + weekday(d) + gp(dayofyear(d))", "C(month) + weekday + gp(dayofyear)"),
    ],
)
def test_dates_mean_what_their_numbers_do(written, meant, tmp_path):
    data = DATA.assign(
        month=DAYS.dt.month, weekday=DAYS.dt.day_of_week, dayofyear=DAYS.dt.day_of_year
    )
    fit, plain = (gpreg.fit(f"y ~ {right}", data, method="ml") for right in (written, meant))
    assert_allclose(fit.params, plain.params)
    fit.save(tmp_path / "fit")
    new = DATA[["d"]].assign(d=DAYS.dt.tz_convert("UTC"))
    assert_allclose(gpreg.load(tmp_path / "fit").predict(new), plain.predict(), atol=1e-8)


@pytest.mark.parametrize(
    ("formula", "words"),
    [
        ("y ~ gp(x, kernel='periodic', period='1Y')", "dates or durations"),
        ("y ~ gp(d, kernel='periodic', period='1m')", "30min"),
        ("y ~ cc(x, 4, period='1Y')", "needs dates"),
        ("y ~ month(x)", "column of dates"),
        ("Surv(x, y) ~ g", r"no model for survival times|survival\(time, event\)"),
        ("multinom(g) ~ x", r"no model for unordered|nominal\(y\)"),
        ("y ~ te(x, d)", r"gp\(x, z\)"),
        ("y ~ s(x, bs='cr', k=5)", r"gp\(x\)"),
        ("y ~ ns(x, 3)", r"cr\(x, df=4\)"),
        ("y ~ mo(g)", "monotonic"),
    ],
)
def test_errors_say_what_to_write(formula, words):
    with pytest.raises(FormulaError, match=words):
        gpreg.fit(formula, DATA)


def test_unordered_text_is_not_offered_in_alphabetical_order():
    with pytest.raises(DataError, match="lowest") as error:
        gpreg.fit("ordinal(g) ~ x", DATA)
    assert "['high'" not in str(error.value)
