"""gp(g, cov=A), against the dense formulas."""

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose
from scipy import stats
from scipy.optimize import minimize

import gpreg
from gpreg import DataError, FormulaError

QUICK = {"draws": 150, "warmup": 100, "chains": 2, "seed": 1, "n_jobs": 1}
SIZE, SEEN, ROWS = 24, 18, 70


def pedigree(rng):
    """The additive relationships of six founders and their descendants, by the tabular method."""
    a = np.eye(SIZE)
    for i in range(6, SIZE):
        sire, dam = rng.choice(i, 2, replace=False)
        a[i, :i] = a[:i, i] = (a[sire, :i] + a[dam, :i]) / 2
        a[i, i] = 1 + a[sire, dam] / 2
    names = [f"a{k}" for k in rng.permutation(SIZE)]
    return pd.DataFrame(a, names, names)


RNG = np.random.default_rng(3)
A = pedigree(RNG)
EFFECTS = pd.Series(np.linalg.cholesky(A) @ RNG.standard_normal(SIZE), A.index)
DATA = pd.DataFrame({"g": np.resize(RNG.permutation(A.index)[:SEEN], ROWS)})
DATA["x"] = RNG.standard_normal(ROWS)
DATA["y"] = 1 + 0.5 * DATA.x + EFFECTS[DATA.g].to_numpy() + 0.6 * RNG.standard_normal(ROWS)
EVERYONE = pd.DataFrame({"g": A.index, "x": np.linspace(-1, 1, SIZE)})


def fit(formula="y ~ x + gp(g, cov=A)", data=DATA, matrix=A, **options):
    return gpreg.fit(formula, data, context={"A": matrix}, **options)


def dense(sd, sigma, new=EVERYONE, matrix=A, data=DATA):
    """The restricted log-likelihood, and η's mean and variance with flat priors on the line."""
    x, at = (np.column_stack([np.ones(len(d)), d.x]) for d in (data, new))
    v = sd**2 * matrix.loc[data.g, data.g].to_numpy() + sigma**2 * np.eye(len(data))
    cross, inverse = sd**2 * matrix.loc[new.g, data.g].to_numpy(), np.linalg.inv(v)
    information = x.T @ inverse @ x
    beta = np.linalg.solve(information, x.T @ inverse @ data.y)
    r, left = data.y.to_numpy() - x @ beta, at - cross @ inverse @ x
    height = -(np.linalg.slogdet(v)[1] + np.linalg.slogdet(information)[1] + r @ inverse @ r) / 2
    covariance = sd**2 * matrix.loc[new.g, new.g].to_numpy() - cross @ inverse @ cross.T
    covariance += left @ np.linalg.solve(information, left.T)
    return height, at @ beta + cross @ inverse @ r, covariance.diagonal()


def assert_predicts(result, **options):
    _, mean, variance = dense(*result.params[["gp(g).sd", "sigma"]], **options)
    table = result.get_prediction(EVERYONE).summary_frame()
    assert_allclose(table["mean"], mean, atol=1e-4)
    assert_allclose(table["mean_se"] ** 2, variance, atol=1e-4)


@pytest.mark.parametrize("solver", ["basis", "dense"])
def test_reml_and_its_predictions_for_levels_with_and_without_rows(solver):
    result = fit(method="reml", solver=solver)
    best = minimize(lambda t: -dense(*np.exp(t))[0], np.zeros(2))
    assert_allclose(result.params[["gp(g).sd", "sigma"]], np.exp(best.x), rtol=2e-3)
    assert_predicts(result)
    effects = result.ranef().set_index("level")["mean"][A.index]
    line = result.params["Intercept"] + result.params["x"] * EVERYONE.x.to_numpy()
    assert_allclose(effects + line, result.predict(EVERYONE), atol=1e-6)


@pytest.mark.parametrize("solver", ["basis", "dense"])
def test_the_posterior_against_quadrature(solver):
    priors = {"gp(g).sd": stats.halfnorm(scale=2), "sigma": 0.6}
    result = fit(priors=priors, solver=solver, draws=1000, chains=2, seed=1, n_jobs=1)
    sds = np.linspace(0.02, 4, 100)
    heights, means, variances = map(np.array, zip(*(dense(sd, 0.6) for sd in sds), strict=True))
    weights = np.exp(heights - heights.max()) * priors["gp(g).sd"].pdf(sds)
    weights /= weights.sum()
    mean = weights @ means
    spread = np.sqrt(weights @ (variances + (means - mean) ** 2))
    draws, error = result.draws["gp(g).sd"], 4 / np.sqrt(500)  # the ESS is above 500
    assert abs(draws.mean() - weights @ sds) < error * draws.std()
    table = result.get_prediction(EVERYONE).summary_frame()
    assert (abs(table["mean"] - mean) < error * spread).all()
    assert_allclose(table["mean_se"], spread, rtol=error / np.sqrt(2))


def test_the_identity_gives_a_random_intercept_for_counts_too():
    data = DATA.assign(k=np.random.default_rng(0).poisson(np.exp(DATA.y / 2)))
    identity = pd.DataFrame(np.eye(SIZE), A.index, A.index)
    known = fit("poisson(k) ~ x + gp(g, cov=A)", data, identity, method="ml")
    plain = fit("poisson(k) ~ x + (1 | g)", data, method="ml")
    assert_allclose(known.params, plain.params, rtol=1e-3)
    for new in (EVERYONE, EVERYONE[["x"]]):  # a row with no id is of an unrelated level
        tables = (each.get_prediction(new).summary_frame() for each in (known, plain))
        assert_allclose(*tables, rtol=2e-3)


@pytest.mark.parametrize("solver", ["basis", "dense"])
@pytest.mark.parametrize("dtype", [float, np.float32])
def test_a_singular_matrix(solver, dtype):
    markers = np.random.default_rng(0).standard_normal((SIZE, 5))
    matrix = pd.DataFrame(markers @ markers.T / 5, A.index, A.index)
    assert_predicts(fit(matrix=matrix.astype(dtype), method="reml", solver=solver), matrix=matrix)


def test_the_order_spelling_and_units_of_the_matrix_do_not_matter():
    numbers = {name: int(name[1:]) for name in A.index}
    as_read = 100 * A.rename(index=numbers, columns=lambda name: name[1:]).iloc[::-1]
    first = fit(method="map")
    second = fit(data=DATA.assign(g=DATA.g.map(numbers) * 1.0), matrix=as_read, method="map")
    assert_allclose(second.params * [1, 1, 10, 1], first.params, rtol=1e-3)
    new = EVERYONE.assign(g=EVERYONE.g.map(numbers))
    assert_allclose(second.predict(new), first.predict(EVERYONE), atol=1e-3)


def test_conditioning_on_a_level_that_had_no_rows(tmp_path):
    more = EVERYONE[~EVERYONE.g.isin(DATA.g)].head(2).assign(y=[3.0, -1.0])
    fit(method="reml").condition(more).save(tmp_path / "fit.gpreg")
    assert_predicts(gpreg.load(tmp_path / "fit.gpreg"), data=pd.concat([DATA, more]))


@pytest.mark.filterwarnings("ignore::gpreg.ConvergenceWarning")
@pytest.mark.parametrize("left", ["y", "binary(y > 1)"])
def test_beside_imputation_and_other_terms(left, tmp_path):
    data = DATA.assign(x=DATA.x.where(DATA.index % 8 > 0))
    result = fit(f"{left} ~ gp(x) + gp(g, cov=A) + (1 | g)", data, **QUICK)
    effects = result.ranef().set_index(["term", "level"])["mean"]
    assert (len(effects["gp(g)"]), len(effects["(1 | g)"])) == (SIZE, SEEN)
    assert effects["gp(g)"].corr(EFFECTS) > 0.5
    assert "gp(g).sd" in str(result.summary())
    titles = [ax.get_title() + ax.get_title("left") for ax in result.plot().axes]
    assert any("gp(g)" in title for title in titles)
    result.save(tmp_path / "fit.gpreg")
    assert_allclose(gpreg.load(tmp_path / "fit.gpreg").predict(EVERYONE), result.predict(EVERYONE))


def test_simulated_effects_have_the_covariance():
    priors = {"Intercept": 0, "gp(g).sd": 2, "sigma": 1e-3}
    model = gpreg.Model("y ~ gp(g, cov=A)", DATA.head(SEEN), priors=priors, context={"A": A})
    draws, levels = model.sample_prior(600, seed=1), DATA.g[:SEEN]
    assert_allclose(draws.cov() / 4, A.loc[levels, levels], atol=0.3)


def changed(i, j, value):
    matrix = A.copy()
    matrix.iloc[i, j] = value
    return matrix


@pytest.mark.parametrize(
    ("matrix", "error", "message"),
    [
        (changed(0, 1, 0.3), DataError, "not symmetric"),
        (A.max().max() - A, DataError, "not positive semi-definite"),
        (changed(2, 2, np.nan), DataError, "missing or infinite"),
        (A.drop(index=DATA.g[0], columns=DATA.g[0]), DataError, f"no row.*'{DATA.g[0]}'"),
        (A.iloc[:, 1:], DataError, "square"),
        (A.reset_index(drop=True), DataError, "but no column"),
        (A.rename(index={"a0": "a1"}, columns={"a0": "a1"}), DataError, "two rows for 'a1'"),
        (A.assign(a0="text"), DataError, "numbers only"),
        (0 * A, DataError, "no variance"),
        (A.to_numpy(), FormulaError, "pandas frame"),
    ],
)
def test_a_matrix_that_is_refused(matrix, error, message):
    with pytest.raises(error, match=message):
        fit(matrix=matrix)


def test_other_mistakes():
    for term in ("gp(g, x, cov=A)", "gp(g, cov=A, kernel='se')", "gp(log(x), cov=A)"):
        with pytest.raises(FormulaError, match="name of one column"):
            fit(f"y ~ {term}")
    with pytest.raises(DataError, match="no row and column for g 'stranger'"):
        fit(method="ml").predict(EVERYONE.assign(g="stranger"))
