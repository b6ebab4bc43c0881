"""Simulation-based calibration (Talts et al. 2018; Modrák et al. 2023).

Draw parameters from the prior and data from them, in NumPy, then fit. If the sampler is right,
the rank of any true quantity among its posterior draws is uniform. To cover a new model, add a
`Case` to the table in test_calibration.py.
"""

import warnings
from collections.abc import Callable
from dataclasses import dataclass, field, replace

import numpy as np
import pandas as pd
from scipy import special, stats

import gpreg

FALSE_ALARM = 1e-3  # at most this chance that a right sampler fails a case under a fresh seed
KEPT, STRIDE = 19, 8  # ranks are among draws far enough apart to be nearly independent


def se(distance):
    return np.exp(-(distance**2) / 2)


def matern12(distance):
    return np.exp(-distance)


def matern32(distance):
    return (1 + np.sqrt(3) * distance) * np.exp(-np.sqrt(3) * distance)


def gaussian(eta, truth, rng):
    return rng.normal(eta, truth["sigma"])


def student(eta, truth, rng):
    return eta + truth["sigma"] * rng.standard_t(truth["nu"], eta.size)


def poisson(eta, truth, rng):
    return rng.poisson(np.exp(eta))


def negbin(eta, truth, rng):
    alpha = truth["dispersion"]
    return rng.negative_binomial(1 / alpha, 1 / (1 + alpha * np.exp(eta)))


def gamma(eta, truth, rng):
    return rng.gamma(truth["shape"], np.exp(eta) / truth["shape"])


def beta(eta, truth, rng):
    return rng.beta(*(truth["precision"] * special.expit([eta, -eta]))).clip(1e-300, 1 - 1e-16)


# A link's noise is its quantile function of (uniforms, parameters).
def plain(noise):
    return lambda u, truth: noise.ppf(u)


def power(base):
    def quantile(u, truth):
        r = truth["link.r"]
        return r * base.ppf(u ** (1 / r)) if r <= 1 else -base.ppf((1 - u) ** r) / r

    return quantile


def gev(u, truth):
    return stats.genextreme.ppf(u, -truth["link.xi"])


def t(u, truth):
    return stats.t.ppf(u, truth["link.df"])


def successes(noise, trials):
    return lambda eta, truth, rng: (eta + noise(rng.random((trials, eta.size)), truth) > 0).sum(0)


def categories(noise):
    """Cut η + noise at 0, and at any cutpoints among the parameters."""

    def respond(eta, truth, rng):
        cutpoints = [0, *(value for name, value in truth.items() if name.startswith("cutpoint"))]
        return np.searchsorted(cutpoints, eta + noise(rng.random(eta.size), truth))

    return respond


def regression_on_z(name):
    def draw(z, truth, rng):
        mean = truth[f"mi({name}).Intercept"] + truth[f"mi({name}).z"] * z
        return rng.normal(mean, truth[f"mi({name}).sd"])

    return draw


def of_the_subject(name):
    def draw(z, truth, rng):
        mean, sd = truth[f"mi({name}).Intercept"], truth[f"mi({name}).sd"]
        return np.repeat(rng.normal(mean, sd, z.size // 5), 5)

    return draw


def levels_on_z(name, levels):
    """A multinomial logit against the first level."""

    def draw(z, truth, rng):
        logits = [0 * z] + [
            truth[f"mi({name})[{level}].Intercept"] + truth[f"mi({name})[{level}].z"] * z
            for level in levels[1:]
        ]
        codes = np.argmax(logits + rng.gumbel(size=(len(levels), z.size)), axis=0)
        return pd.Categorical.from_codes(codes, levels)

    return draw


@dataclass(frozen=True)
class Case:
    """A model over the columns x and z, which are continuous, and w, which has five values.

    Each run of five rows is a subject, named by the column id. The seven items cross them.
    """

    formula: str
    priors: dict  # proper, for every free parameter; cutpoints share one, as they get sorted
    respond: Callable  # (η, parameters, generator) -> y
    curves: dict = field(default_factory=lambda: {"x": se})  # input -> correlation function
    options: dict = field(default_factory=dict)  # for gpreg.fit
    rows: int = 30
    gaps: dict = field(default_factory=dict)  # column -> (z, parameters, generator) -> its values
    shaped: dict = field(default_factory=dict)  # input -> (x, ℓ, sd, generator) -> its curve
    subject_curves: tuple = ()  # inputs of gp(..., group=id), with the SE kernel
    selected: tuple = ()  # further columns, for spike_slab(..., structure="none", name="s")
    inputs: tuple = ()  # of gp(..., select=True, name="g"); those that are not gaps are added
    further: dict = field(default_factory=dict)  # linear predictor -> curves; `respond` gets each
    usable: Callable = lambda y: y.nunique() > 1  # whether a fit would accept this response


def simulate(case, rng):
    """The data, the true parameters, each term's true values at the rows, and the hidden values."""
    n = case.rows
    while True:
        # z is off centre, so that an error in undoing the centring shows in the intercept.
        data = pd.DataFrame(
            {"x": rng.uniform(-2, 2, n), "z": rng.normal(1, 1, n), "w": np.arange(n) % 5 / 2}
        )
        truth = {name: prior.rvs(random_state=rng) for name, prior in case.priors.items()}
        ordered = [name for name in truth if name.startswith("cutpoint")]
        truth.update(zip(ordered, sorted(truth[name] for name in ordered), strict=True))
        subject = np.arange(n) // 5
        for column, draw in case.gaps.items():
            data[column] = draw(data["z"].to_numpy(), truth, rng)
        eta, curves = lines_and_curves(case.curves, data, truth, rng)
        for column, draw in case.shaped.items():
            own = (truth[f"gp({column}).{name}"] for name in ("lengthscale", "sd"))
            curves[f"gp({column})"] = draw(data[column].to_numpy(), *own, rng)
            eta = eta + curves[f"gp({column})"]
        if case.selected:
            curves["s"] = selected_effect(case, data, truth, rng)
            eta = eta + curves["s"]
        if case.inputs:
            curves["g"] = selected_surface(case, data, truth, rng)
            eta = eta + curves["g"]
        data["id"], data["item"] = subject, np.arange(n) % 7
        eta, given = eta + subject_effects(case, data, truth, rng), dict(truth)
        for name, inputs in case.further.items():
            own = {k.removeprefix(f"{name}."): v for k, v in truth.items() if f"{name}." in k}
            given[name], drawn = lines_and_curves(inputs, data, own, rng)
            given[name] += subject_effects(replace(case, subject_curves=()), data, own, rng)
            curves |= {f"{name}.{label}": curve for label, curve in drawn.items()}
        data["y"] = case.respond(eta, given, rng)
        hidden = {}
        for column in case.gaps:
            gone = rng.random(n) < special.expit(odds_of_a_gap(column, data, truth))
            if data.groupby("id")[column].nunique().max() == 1:  # a subject's value goes as a whole
                gone = gone[5 * subject].to_numpy()
            if column in case.inputs:
                gone = gaps_in_inputs(case, data)
            hidden[column], data[column] = data[column][gone], data[column].mask(gone)
        # Selecting on the data alone leaves every posterior as it is.
        if case.usable(data["y"]) and all(usable(data[column]) for column in case.gaps):
            return data, truth, curves, hidden


def lines_and_curves(inputs, data, truth, rng):
    """The sum of the linear terms and of a curve in each input, and those curves by label."""
    n, curves = len(data), {}
    for column, correlation in inputs.items():
        label, x = f"gp({column})", data[column].to_numpy()
        distance = np.abs(x[:, None] - x) / truth[f"{label}.lengthscale"]
        unit = rng.multivariate_normal(np.zeros(n), correlation(distance), method="eigh")
        curves[label] = truth[f"{label}.sd"] * unit
    columns = pd.get_dummies(data, prefix_sep="[T.").rename(
        columns=lambda name: f"{name}]" if "[" in name else name
    )
    linear = sum(truth[name] * columns[name].to_numpy() for name in columns if name in truth)
    return truth.get("Intercept", 0) + linear + sum(curves.values()), curves


def odds_of_a_gap(column, data, truth):
    """On the log scale: from any selection model, or else at random given y."""
    prefix = f"mi({column}).missing"
    if f"{prefix}.slope" not in truth:
        return 0.3 * (data["y"] - data["y"].mean()) - 0.8
    terms = {"Intercept": 1, "z": data["z"], "response": data["y"], "slope": data[column]}
    return sum(truth[f"{prefix}.{name}"] * values for name, values in terms.items())


def selected_effect(case, data, truth, rng):
    """Add the columns to the data. They go with z, as the incomplete covariates do."""
    x = data[["z"]].to_numpy() / 2 + rng.normal(size=(len(data), len(case.selected)))
    data[list(case.selected)] = x
    included = rng.random(x.shape[1]) < special.ndtr(truth["s.level"] / np.sqrt(2))
    return x / x.std(axis=0) @ (included * rng.normal(0, truth["s.sd"], x.shape[1]))


def gaps_in_inputs(case, data):
    """They are set before y is, since the slab is in units of the complete rows' sds."""
    return (data.index % 4 == 0) & bool(set(case.inputs) & set(case.gaps))


def selected_surface(case, data, truth, rng):
    """Add the inputs to the data, and their relevances to the truth. They all go with z."""
    for name in (name for name in case.inputs if name not in data):
        data[name] = data["z"] + rng.normal(size=len(data)) / 2
    x = data[list(case.inputs)].to_numpy()
    x = x / x[~gaps_in_inputs(case, data)].std(axis=0)
    included = rng.random(x.shape[1]) < special.ndtr(truth["g.level"] / np.sqrt(2))
    relevances = included / (truth["g.lengthscale"] * rng.lognormal(0, 1, x.shape[1])) ** 2
    truth["model_size"] = included.sum()
    truth.update(zip([f"relevance[{name}]" for name in case.inputs], relevances, strict=True))
    correlation = se(np.sqrt(np.square(x[:, None] - x) @ relevances))
    return truth["g.sd"] * rng.multivariate_normal(np.zeros(len(x)), correlation, method="eigh")


def subject_effects(case, data, truth, rng):
    """The sum of the subjects' own curves and of any (1 | id), (1 | item) or (1 + w | id)."""
    subject, total = data["id"].to_numpy(), np.zeros(len(data))
    count = subject.max() + 1
    for column in case.subject_curves:
        label, x = f"gp({column}, group=id)", data[column].to_numpy()
        own = se((x[:, None] - x) / truth[f"{label}.lengthscale"]) * (subject[:, None] == subject)
        total += truth[f"{label}.sd"] * rng.multivariate_normal(0 * x, own, method="eigh")
    if "(1 | id).sd" in truth:
        total += rng.normal(0, truth["(1 | id).sd"], count)[subject]
    if "(1 | item).sd" in truth:
        total += rng.normal(0, truth["(1 | item).sd"], 7)[data["item"]]
    if (cor := truth.get("(1 + w | id).cor")) is not None:
        level, slope = rng.multivariate_normal([0, 0], [[1, cor], [cor, 1]], count)[subject].T
        total += truth["(1 + w | id).sd[Intercept]"] * level
        total += truth["(1 + w | id).sd[w]"] * slope * data["w"].to_numpy()
    return total


def usable(column):
    """Whether a column has a gap, and shows every level, or too many numbers for an indicator."""
    return column.hasnans and column.value_counts().min() > 0 and column.nunique() > 2


def curve_features(curve, y):
    """The last depends on the data, so it exposes a sampler that only returns the prior."""
    return {"first row": curve[..., 0], "spread": curve.std(axis=-1), "product with y": curve @ y}


def replicate(case, rng):
    """The rank of each true quantity in one simulated fit, from 0 to KEPT."""
    data, truth, curves, hidden = simulate(case, rng)
    with warnings.catch_warnings():
        warnings.simplefilter("ignore", gpreg.ConvergenceWarning)
        fit = gpreg.fit(
            case.formula, data, priors=case.priors, draws=KEPT * STRIDE, warmup=150, chains=1,
            seed=rng, n_jobs=1, **case.options,
        )  # fmt: skip
    draws = fit.draws.iloc[::STRIDE]
    ranks = {name: np.sum(draws[name].to_numpy() < value) for name, value in truth.items()}
    for name, value in truth.items():
        if ties := np.sum(draws[name].to_numpy() == value):
            ranks[name] += rng.integers(ties + 1)
    y, known = data["y"].to_numpy(float), data.notna().all(axis=1).to_numpy()
    if case.selected:
        drawn = draws[list(case.selected)].to_numpy() @ data[list(case.selected)].to_numpy().T
        ranks |= feature_ranks("s", np.vstack([curves.pop("s"), drawn]), y, rng)
    for label, curve in curves.items():
        drawn = fit.effect(label, at=data[known], draws=True, size=KEPT, seed=rng).to_numpy()
        values = np.vstack([curve[known], drawn])
        ranks |= feature_ranks(label, values - values.mean(axis=1, keepdims=True), y[known], rng)
    for column, true in hidden.items():
        drawn = fit.imputed_draws.xs(column, axis=1, level="column").iloc[::STRIDE]
        values = np.vstack([true, drawn])
        if true.dtype == "category":
            values = true.cat.categories.get_indexer(values.ravel()).reshape(values.shape)
        ranks |= feature_ranks(f"imputed {column}", values, y[true.index], rng)
    return ranks


def feature_ranks(label, values, y, rng):
    """The ranks of the first row's features among those of the others, ties broken at random."""
    ranks = {}
    for name, features in curve_features(values, y).items():
        order = np.lexsort([rng.random(KEPT + 1), features.round(10)])
        ranks[f"{label}: {name}"] = np.argmax(order == 0)
    return ranks


def miscalibrated(ranks, rng):
    """The p-values, by (quantity, symptom), that are too small for uniform ranks.

    Jittered ranks are exactly uniform, so each test is exact; Bonferroni's bound joins them.
    """
    p_values = {}
    for name, column in ranks.items():
        uniform = (column.to_numpy() + rng.random(len(column))) / (KEPT + 1)
        scores = stats.norm.ppf(uniform)
        squares, total = stats.chi2(scores.size), scores @ scores
        p_values[name, "location"] = 2 * stats.norm.sf(abs(scores.sum()) / np.sqrt(scores.size))
        p_values[name, "width"] = 2 * min(squares.cdf(total), squares.sf(total))
        p_values[name, "shape"] = stats.kstest(uniform, "uniform").pvalue
    return {key: p for key, p in p_values.items() if not p > FALSE_ALARM / len(p_values)}


def calibrate(case, replicates, seed):
    """What `miscalibrated` finds in this many simulated fits: nothing, for a right sampler."""
    rng = np.random.default_rng(seed)
    ranks = pd.DataFrame([replicate(case, child) for child in rng.spawn(replicates)])
    return miscalibrated(ranks, rng)
