"""Latent classes of subjects, against sums over every partition of a few subjects."""

import json
from itertools import product

import numpy as np
import pandas as pd
import pytest
from scipy import special, stats

import gpreg
from gpreg.errors import DataError, FormulaError, NotAvailableError
from gpreg.mcmc.classes import update
from gpreg.mcmc.classes.labels import matching
from gpreg.posterior.classes.assigning import classified
from gpreg.solvers.demand import Demand
from tests import FIXTURES

TERM, STATED = "gp(t, by=latent(id))", "latent(id)"
FORMULA = "y ~ gp(t, by=latent(id, k=2)) + gp(t, group=id) + (1 | id)"
KNOWN = {
    "Intercept": stats.norm(0, 1),
    f"{TERM}.lengthscale": 1.5,
    f"{TERM}.sd": 1.0,
    "gp(t, group=id).lengthscale": 1.0,
    "gp(t, group=id).sd": 0.3,
    "(1 | id).sd": 0.4,
    "sigma": 0.5,
}
quiet = pytest.mark.filterwarnings("ignore::gpreg.ConvergenceWarning")


def covariance(rows, classes):
    """Of η under KNOWN, where subject s is in classes[s]."""
    t, s = rows["t"].to_numpy(), rows["id"].to_numpy()
    squares, c = (t[:, None] - t) ** 2, np.asarray(classes)[s]
    own = 0.3**2 * np.exp(-squares / 2) + 0.4**2
    return 1 + (c[:, None] == c) * np.exp(-squares / 4.5) + (s[:, None] == s) * own


def enumerated(rows, subjects):
    """Every assignment of the subjects to two classes, and its log prior and likelihood."""
    every, logs = np.array(list(product((0, 1), repeat=subjects))), []
    for classes in every:
        normal = stats.multivariate_normal(cov=covariance(rows, classes) + 0.25 * np.eye(len(rows)))
        prior = special.betaln(1 + classes.sum(), 1 + subjects - classes.sum())
        logs.append(prior + normal.logpdf(rows["y"]))
    return every, np.array(logs)


def evidence(rows):
    return special.logsumexp(enumerated(rows, 6)[1])


def forecast(rows, new, subjects):
    """The exact mean and sd of η at the new rows."""
    every, logs = enumerated(rows, subjects)
    n, moments = len(rows), []
    for classes in every:
        whole = covariance(pd.concat([rows, new]), classes)
        gain = np.linalg.solve(whole[:n, :n] + 0.25 * np.eye(n), whole[:n, n:]).T
        mean = gain @ rows["y"].to_numpy()
        moments.append([mean, mean**2 + np.diag(whole[n:, n:] - gain @ whole[:n, n:])])
    mean, square = np.tensordot(special.softmax(logs), moments, 1)
    return mean, np.sqrt(square - mean**2)


@pytest.fixture(scope="module")
def few():
    """Six subjects, with tied times in some."""
    rng, subject = np.random.default_rng(3), np.repeat(range(6), [4, 2, 5, 1, 4, 3])
    t = rng.uniform(0, 4, subject.size).round(1)
    t[1] = t[0]
    y = np.where(subject % 2, 1.3, -1.3) * np.sin(t) + rng.normal(0, 0.4, t.size)
    return pd.DataFrame({"id": subject, "t": t, "y": y})


@pytest.fixture(scope="module")
def exact_fit(few):
    return gpreg.fit(FORMULA, few, priors=KNOWN, seed=1, n_jobs=1)


def test_subjects_share_a_class_as_often_as_they_should(few, exact_fit):
    every, logs = enumerated(few, 6)
    exact = np.tensordot(special.softmax(logs), every[:, :, None] == every[:, None], 1)
    drawn = exact_fit.posterior.fit.classes
    assert exact[np.triu_indices(6, 1)].std() > 0.1 and exact.min() > 0.01
    assert (drawn[:, :, None] == drawn[:, None]).mean(axis=0) == pytest.approx(exact, abs=0.06)
    counted = (drawn == 1).mean(axis=0)
    assert exact_fit.membership[2].to_numpy() == pytest.approx(counted, abs=0.06)


def test_predictions_for_seen_and_unseen_subjects(few, exact_fit):
    new = pd.DataFrame({"id": [0, 3, 3, 6, 6], "t": [2.0, 1.0, 5.0, 1.5, 6.0]})
    mean, sd = forecast(few, new, 7)
    frame = exact_fit.get_prediction(new).summary_frame()
    draws = exact_fit.sample_mean(new, seed=0)
    for found in (frame["mean"], exact_fit.predict(new), draws.mean()):
        assert found.to_numpy() == pytest.approx(mean, abs=0.08)
    for found in (frame["mean_se"], draws.std()):
        assert found.to_numpy() == pytest.approx(sd, rel=0.08)


def test_conditioning_moves_a_new_subject_towards_its_class(few, exact_fit):
    visits = pd.DataFrame({"id": 6, "t": [1.0, 1.8], "y": [-1.4, -1.1]})
    new = pd.DataFrame({"id": 6, "t": [1.4, 2.6, 3.8]})
    mean, sd = forecast(pd.concat([few, visits]), new, 7)
    updated = exact_fit.condition(visits)
    frame = updated.get_prediction(new).summary_frame()
    assert frame["mean"].to_numpy() == pytest.approx(mean, abs=0.08)
    assert frame["mean_se"].to_numpy() == pytest.approx(sd, rel=0.1)
    assert updated.membership.loc[6, 1] > 0.8
    assert (updated.membership.iloc[:6] - exact_fit.membership).abs().max().max() < 0.15


def test_leaving_out_a_subject_or_a_row(few, exact_fit):
    whole = evidence(few)
    subjects = [whole - evidence(few[few["id"] != s]) for s in range(6)]
    assert exact_fit.loo_subjects().pointwise.to_numpy() == pytest.approx(subjects, abs=0.1)
    rows = [whole - evidence(few.drop(index=i)) for i in few.index[::3]]
    found = exact_fit.leave_one_out.pointwise.to_numpy()[::3]
    assert found == pytest.approx(rows, abs=0.15)


def two_modes(size):
    """Rising and falling subjects, and as many flat ones, which go equally well with either."""
    rng, t = np.random.default_rng(0), np.linspace(-1, 1, 5)
    half = np.repeat([3, 0], size)[:, None] * t + rng.normal(0, 0.3, (2 * size, t.size))
    y = np.vstack([half, -half])
    return pd.DataFrame(
        {"id": np.arange(len(y)).repeat(t.size), "t": np.tile(t, len(y)), "y": y.ravel()}
    )


def test_chains_jump_between_partitions_in_proportion_to_their_mass():
    data = two_modes(5).query("id > 0")  # with one riser fewer, the modes are not quite equal
    kernel = {f"{TERM}.lengthscale": 1.5, f"{TERM}.sd": 3.0, "Intercept": 0}
    fit = gpreg.fit("y ~ gp(t, by=latent(id, k=2))", data, priors=kernel, seed=2, n_jobs=1)
    t, s = data["t"].to_numpy(), data["id"].to_numpy()
    prior, sigmas = 9 * np.exp(-((t[:, None] - t) ** 2) / 4.5), np.linspace(0.5, 1.5, 30)
    (parameter,) = (each for each in fit.posterior.parameters if each.name == "sigma")
    logs = []
    for rising in (s < 5, (s < 10) | (s >= 15)):  # the flat ones go with the falling, or not
        together = prior * (rising[:, None] == rising)
        normals = (stats.multivariate_normal(cov=together + x**2 * np.eye(s.size)) for x in sigmas)
        densities = [each.logpdf(data["y"]) for each in normals] + parameter.prior.logpdf(sigmas)
        count = rising.sum() / 5
        logs.append(special.logsumexp(densities) + special.betaln(1 + count, 20 - count))
    drawn = fit.posterior.fit.classes
    flat = np.flatnonzero(np.isin(fit.membership.index, np.r_[5:10, 15:20]))
    with_rising = (drawn[:, flat] == drawn[:, :1]).sum(axis=1)
    counts = np.array([np.sum(with_rising == 0), np.sum(with_rising == 10)])
    assert counts / counts.sum() == pytest.approx(special.softmax(logs), abs=0.03)


def test_chains_that_stay_in_different_partitions_are_reported(monkeypatch):
    monkeypatch.setattr(update, "JumpingClassMoves", lambda *parts: update.ClassMoves(*parts[:3]))
    with pytest.warns(gpreg.ConvergenceWarning, match="divide the subjects differently"):
        fit = gpreg.fit("y ~ gp(t, by=latent(id, k=2))", two_modes(15), draws=30, seed=0, n_jobs=1)
    assert fit.posterior.unknowns[0].rhat > 1.2


def growth(seed, subjects=45):
    """Three classes, which large random intercepts hide, and of which u makes the last likely."""
    rng, classes = np.random.default_rng(seed), np.arange(subjects) % 3
    subject = np.arange(subjects).repeat(7)
    t, own = rng.uniform(0, 6, subject.size), classes[subject]
    curve = np.choose(own, [np.sin(t) - 1, 0.5 * t - 1.5, 1 - np.sin(t)])
    eta = 1.5 * curve + rng.normal(0, 1, subjects)[subject]
    u = (rng.normal(size=subjects) + 2 * (classes == 2))[subject]
    columns = {"id": subject, "t": t, "u": u, "x": rng.normal(size=t.size), "eta": eta}
    return pd.DataFrame(columns | {"y": eta + rng.normal(0, 0.4, t.size)}), classes


def quick(formula, data, **options):
    return gpreg.fit(formula, data, **{"draws": 60, "chains": 2, "seed": 0, "n_jobs": 1} | options)


def recovered(fit, classes):
    likeliest = fit.membership.to_numpy().argmax(axis=1)
    return np.mean(
        matching(np.eye(3)[None, likeliest], np.eye(3)[classes])[0, likeliest] == classes
    )


@pytest.fixture(scope="module")
def three():
    data, classes = growth(0)
    with pytest.warns(gpreg.ConvergenceWarning):
        return quick("y ~ gp(t, by=latent(id, given='u')) + (1 | id)", data), data, classes


def test_classes_are_found_and_numbered_from_the_lowest_curve_up(three):
    fit, _, classes = three
    table = fit.membership
    assert (table.index.name, list(table.columns)) == ("id", [1, 2, 3])
    assert table.sum(axis=1).to_numpy() == pytest.approx(1)
    assert np.mean(table.idxmax(axis=1) == classes + 1) > 0.95
    assert fit.conf_int().loc[f"{TERM}.u[3]", 0] > 0 > fit.conf_int().loc[f"{TERM}.u[2]", 0]
    assert "likeliest for" in str(fit.summary())


def test_each_class_has_an_effect_and_a_prediction(three):
    fit, t = three[0], np.linspace(0.5, 5.5, 6)
    effect = fit.effect(TERM, at=t).pivot(index="t", columns=STATED, values="mean")
    truth = 1.5 * np.column_stack([np.sin(t) - 1, 0.5 * t - 1.5, 1 - np.sin(t)])
    assert (effect - effect.mean()).to_numpy() == pytest.approx(truth - truth.mean(0), abs=0.3)
    new = pd.DataFrame({"t": t, "u": 6.0})
    first, third = (fit.predict(new.assign(**{STATED: c})).to_numpy() for c in (1, 3))
    assert third - first == pytest.approx((effect[3] - effect[1]).to_numpy(), abs=1e-6)
    assert fit.predict(new).to_numpy() == pytest.approx(third, abs=0.15)
    titles = [ax.get_title() for ax in fit.plot("classes").axes]
    assert len(titles) == 4 and titles[1].startswith("class 1: likeliest for 1")
    assert len(fit.plot("effects").axes) == 2


@quiet
def test_labels_that_switch_are_aligned(monkeypatch):
    search = update.best_partitions

    def rotated(*arguments):
        best = search(*arguments)[0]
        return [best._replace(classes=(best.classes + turn) % 3) for turn in range(2)]

    monkeypatch.setattr(update, "best_partitions", rotated)
    data, classes = growth(1)
    fit = quick("y ~ gp(t, by=latent(id)) + (1 | id)", data)
    assert fit.membership.max(axis=1).mean() > 0.97 and recovered(fit, classes) > 0.95
    assert fit.resid.std() < 0.45


@quiet
def test_held_out_subjects_choose_the_number_of_classes(three):
    fit, data, _ = three
    fits = {k: quick(f"y ~ gp(t, by=latent(id, k={k})) + (1 | id)", data[::-1]) for k in (1, 2)}
    with pytest.warns(RuntimeWarning, match="subjects of"):
        table = gpreg.compare(fits | {3: fit}, "loo_subjects")
    assert list(table.index) == [3, 2, 1]
    assert (table["elpd_diff"] <= -4 * table["diff_se"]).all()


@quiet
def test_counts_with_a_missing_covariate():
    data, classes = growth(2)
    rng = np.random.default_rng(0)
    data["n"] = rng.poisson(np.exp(2 + data["eta"] / 2 + data["x"] / 2))
    data["x"] = data["x"].mask(rng.random(len(data)) < 0.1)
    fit = quick("poisson(n) ~ x + gp(t, by=latent(id)) + (1 | id)", data)
    assert recovered(fit, classes) > 0.9
    assert fit.params["x"] == pytest.approx(0.5, abs=0.08)
    new = pd.DataFrame({"t": 1.5, "x": np.nan, STATED: [1, 2, 3]})
    assert fit.predict(new, "linear").diff().abs().max() > 0.3


def test_a_saved_fit_keeps_its_classes(three, tmp_path):
    fit, new = three[0], pd.DataFrame({"id": [0, 99], "t": [1.0, 7.0], "u": 0.5})
    fit.save(tmp_path / "fit")
    loaded = gpreg.load(tmp_path / "fit")
    pd.testing.assert_frame_equal(loaded.membership, fit.membership)
    frames = (each.get_prediction(new).summary_frame() for each in (loaded, fit))
    pd.testing.assert_frame_equal(*frames)


def test_simulated_subjects_share_curves_by_their_shares():
    data = pd.DataFrame({"id": np.arange(1000).repeat(2), "t": np.tile([0.0, 1.0], 1000)})
    params = {"Intercept": 0, "sigma": 1e-9, f"{TERM}.share": [0.8, 0.2]}
    params |= {f"{TERM}.lengthscale": 1, f"{TERM}.sd": 1}
    y = gpreg.simulate("y ~ gp(t, by=latent(id, k=2))", data, params, seed=0).to_numpy()
    counts = np.unique(y.reshape(-1, 2).round(4), axis=0, return_counts=True)[1]
    assert sorted(counts / 1000) == pytest.approx([0.2, 0.8], abs=0.04)


@pytest.mark.parametrize(
    ("right", "options", "error", "message"),
    [
        ("gp(t, by=latent(id, k=7))", {}, DataError, "7 classes, but 'id' has only 6 subjects"),
        ("gp(t, by=latent(id, k=2.5))", {}, FormulaError, "k= must be a whole number"),
        ("gp(t, by=latent(id, 2))", {}, FormulaError, "options by name"),
        ("gp(t, by=latent(id), group=id)", {}, FormulaError, "but not group="),
        ("gp(t, by=latent(id)) + gp(x, by=latent(id))", {}, FormulaError, "one latent"),
        ("gp(t, by=latent(id, given='t'))", {}, DataError, "varies within some"),
        ("gp(x, by=latent(id))", {}, DataError, "cannot impute the missing values of 'x'"),
        ("gp(t, by=latent(id))", {"method": "reml"}, FormulaError, "needs method='mcmc'"),
        ("gp(t, by=latent(id)); sigma ~ t", {}, FormulaError, "several linear predictors"),
        (
            "gp(t, by=latent(id))",
            {"priors": {f"{TERM}.share[1]": 0.5}},
            FormulaError,
            "no prior of your own",
        ),
    ],
)
def test_refusals(few, right, options, error, message):
    with pytest.raises(error, match=message):
        gpreg.fit(f"y ~ {right}", few.assign(x=few["t"].mask(few.index < 2)), **options)


def test_an_empty_class_asks_as_much_of_its_basis_as_the_others(few):
    """The sampler moves rows between the classes' columns, so those must be alike."""
    problem = gpreg.Model("y ~ gp(t, by=latent(id, k=2))", few)._problem
    problem = classified(problem, np.zeros(6, int))
    demand = Demand(problem.space.values(problem.space.start), 100).among(problem.processes)
    assert list(demand.shares.values()) == [1, 1]


def test_a_nominal_response_is_refused_for_its_predictors(few):
    data = few.assign(kind=np.resize(list("abc"), len(few)))
    with pytest.raises(FormulaError, match="several linear predictors"):
        gpreg.fit("nominal(kind) ~ gp(t, by=latent(id)) + (1 | id)", data)


def test_refusals_after_a_fit(few, three):
    with pytest.raises(DataError, match="classes from 1 to 3"):
        three[0].predict({"t": [1], "u": [0], STATED: [0]})
    with pytest.raises(NotAvailableError, match="from one class to another"):
        three[0].avg_slopes("u", {"t": [1], "u": [0]})
    with pytest.raises(NotAvailableError, match="needs a term such as"):
        _ = gpreg.fit("y ~ t", few, method="ml").membership


def test_a_fit_saved_in_format_3_predicts_as_it_did():
    fit = gpreg.load(FIXTURES / "format3-classes.gpreg")
    expected = json.loads((FIXTURES / "format3-classes.json").read_text())
    frame = fit.get_prediction(expected["new"]).summary_frame()
    assert frame.to_numpy() == pytest.approx(np.array(expected["predictions"]), rel=1e-4)
    assert fit.membership.to_numpy() == pytest.approx(np.array(expected["membership"]))
