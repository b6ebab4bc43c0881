"""polars input, and what objects look like at a prompt and in a notebook."""

from html.parser import HTMLParser

import numpy as np
import pandas as pd
import polars as pl
import pytest

import gpreg

pytestmark = pytest.mark.filterwarnings("ignore::gpreg.ConvergenceWarning")
QUICK = {"seed": 1, "draws": 50, "chains": 2, "n_jobs": 1}
GRADES = ["low", "mid", "high"]
ODD = "<b>$x$ & co</b>"


@pytest.fixture(scope="module")
def frames():
    """The same data, built separately in each library's own types."""
    rng, n = np.random.default_rng(0), 60
    x = rng.uniform(0, 6, n)
    y = np.sin(x) + rng.normal(0, 0.4, n)
    columns = {
        "x": x,
        "y": y,
        "count": rng.poisson(np.exp(y)),
        "flag": y > 0,
        "g": rng.choice(["b", "a", "c"], n).tolist(),
        "id": np.arange(n) % 6,
        "day": np.datetime64("2020-01-01") + rng.permutation(n),
        "gappy": [None if i % 10 == 0 else v for i, v in enumerate(rng.normal(size=n).tolist())],
        "grade": [GRADES[k] for k in np.digitize(y, [-0.4, 0.4])],
    }
    in_pandas = pd.DataFrame(columns).astype({"grade": pd.CategoricalDtype(GRADES, ordered=True)})
    return in_pandas, pl.DataFrame(columns).cast({"grade": pl.Enum(GRADES), "g": pl.Categorical})


@pytest.mark.parametrize(
    "formula",
    [
        "y ~ g + flag + gp(x)",
        "y ~ gappy + gp(day)",
        "poisson(count) ~ x + (1 | id)",
        "binary(flag) ~ gp(x)",
        "ordinal(grade) ~ g + gp(x)",
    ],
)
def test_polars_gives_the_same_fit_and_predictions(frames, formula):
    expected, found = (gpreg.fit(formula, data, **QUICK) for data in frames)
    pd.testing.assert_frame_equal(found.draws, expected.draws, check_exact=True)
    table = expected.get_prediction(frames[0].head(12)).summary_frame()
    for new in (frames[0].head(12), frames[1].head(12), frames[1].head(12).lazy()):
        pd.testing.assert_frame_equal(found.get_prediction(new).summary_frame(), table)


class Page(HTMLParser):
    def __init__(self, shown):
        super().__init__()
        self.tags, self.text = set(), []
        self.source = shown._repr_html_()
        self.feed(self.source)

    def handle_starttag(self, tag, attrs):
        self.tags.add(tag)

    def handle_data(self, data):
        self.text.append(data.strip())


@pytest.fixture(scope="module")
def model(frames):
    data = frames[0].rename(columns={"x": ODD}).replace({"g": {"c": "c<i>"}})
    return gpreg.Model(f"y ~ g + gp(`{ODD}`)", data)


@pytest.mark.parametrize("method", ["mcmc", "reml"])
def test_users_text_stays_text(model, method):
    fit = model.fit(method, **QUICK)
    for shown in (model, fit, fit.summary()):
        page = Page(shown)
        assert "table" in page.tags and not page.tags & {"b", "i"}
        assert "g[T.c<i>]" in page.text
        assert any(ODD in text for text in page.text)
        assert "mathjax_ignore" in page.source
        assert ODD in repr(shown)


def test_a_fit_shows_its_estimates(model):
    fit = model.fit("ml")
    cells = [text for text in Page(fit).text if text]
    row = cells.index("sigma")
    expected = [fit.params["sigma"], fit.bse["sigma"], *fit.conf_int().loc["sigma"]]
    assert list(map(float, cells[row + 1 : row + 5])) == pytest.approx(expected, rel=1e-4)


def test_a_model_shows_the_same_priors_in_text_and_html(model):
    priors = repr(model).partition("Priors:\n")[2].splitlines()
    assert len(priors) == 6
    for line in priors:
        assert set(line.strip().split(": ", 1)) <= set(Page(model).text)


def test_a_long_table_is_cut_short():
    values = np.random.default_rng(0).normal(size=(150, 101))
    model = gpreg.Model("x0 ~ .", pd.DataFrame(values).add_prefix("x"))
    assert Page(model).source.count("<tr") < 50
    assert "x100" in Page(model).text


def test_predictions_and_scores_say_what_they_are(frames):
    fit = gpreg.fit("y ~ x", frames[0], **QUICK)
    assert "7 rows" in repr(fit.get_prediction(frames[1].head(7)))
    assert f"elpd_loo {fit.loo().elpd:.1f}" in repr(fit.loo())
    scores = gpreg.cross_validate("y ~ x", frames[1], folds=3, method="ml", n_jobs=1)
    heading = "3-fold cross-validation, 60 of 60 rows scored"
    assert repr(scores).startswith(heading)
    assert {heading, f"{scores['mse']:.5g}"} <= set(Page(scores).text)
