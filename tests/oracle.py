"""A slow, dense NumPy twin of gpreg's Gaussian algebra, written from the textbook formulas."""

from dataclasses import dataclass
from itertools import product

import numpy as np
import pandas as pd
from scipy.integrate import trapezoid
from scipy.special import expit, log_expit

PROFILES = {
    "se": lambda d: np.exp(-(d**2) / 2),
    "rq": lambda d, alpha: (1 + d**2 / (2 * alpha)) ** -alpha,
    "matern32": lambda d: (1 + np.sqrt(3) * d) * np.exp(-np.sqrt(3) * d),
}


class Kernel:
    """One stationary kernel, with a length-scale for each input."""

    def __init__(self, name, sd, *lengthscales, **shape):
        self.name, self.sd, self.lengthscales, self.shape = name, sd, lengthscales, shape

    def __call__(self, a, b):
        gaps = a[:, None] - b[None]
        if self.name == "periodic":
            chords = 2 * np.sin(np.pi * gaps / self.shape["period"])
            return self.sd**2 * PROFILES["se"](np.linalg.norm(chords / self.lengthscales, axis=2))
        distances = np.linalg.norm(gaps / self.lengthscales, axis=2)
        return self.sd**2 * PROFILES[self.name](distances, **self.shape)


def same_group(a, b, group):
    """Whether each pair of rows agrees in the columns of `group`, such as "g:h"."""
    agree = [a[name].to_numpy()[:, None] == b[name].to_numpy() for name in group.split(":")]
    return np.all(agree, axis=0)


class Term:
    """A gp() term on the columns named in `inputs`, whose kernels add up.

    With `levels`, `by` is a factor, and the kth level's curve is k times as large.
    """

    def __init__(self, inputs, *kernels, by=None, levels=(), group=None):
        self.inputs, self.kernels = inputs.split(), kernels
        self.by, self.levels, self.group = by, levels, group
        self.arguments = self.inputs + [f"by={by}"] * bool(by) + [f"group={group}"] * bool(group)
        self.label = f"gp({', '.join(self.arguments)})"

    def __str__(self):
        options = [f"kernel='{' + '.join(each.name for each in self.kernels)}'"]
        options += [f"period={k.shape['period']}" for k in self.kernels if k.name == "periodic"]
        return f"gp({', '.join(self.arguments + options)})"

    def __call__(self, a, b):
        x, other = a[self.inputs].to_numpy(), b[self.inputs].to_numpy()
        matrix = sum(kernel(x, other) for kernel in self.kernels)
        if self.levels:
            sizes = np.array([1 + self.levels.index(level) for level in a[self.by]])
            matrix *= same_group(a, b, self.by) * sizes[:, None] ** 2
        elif self.by:
            matrix *= np.outer(a[self.by], b[self.by])
        return matrix * same_group(a, b, self.group) if self.group else matrix

    @property
    def params(self):
        """By gpreg's names."""
        suffixes = [f"[{name}]" for name in self.inputs] if len(self.inputs) > 1 else [""]
        labels = [f"{self.label}[{level}]" for level in self.levels] or [self.label]
        params = {}
        for (size, label), kernel in product(enumerate(labels, 1), self.kernels):
            owner = f"{label}.{kernel.name}" if len(self.kernels) > 1 else label
            params[f"{owner}.sd"] = size * kernel.sd
            for suffix, scale in zip(suffixes, kernel.lengthscales, strict=True):
                params[f"{owner}.lengthscale{suffix}"] = scale
            if kernel.name == "rq":
                params[f"{label}.alpha"] = kernel.shape["alpha"]
        return params


class Effects:
    """A random intercept, and perhaps a slope; uncorrelated unless `cor` is given."""

    def __init__(self, group, sd, slope=None, slope_sd=0.0, cor=None):
        self.group, self.slope = group, slope
        across = (cor or 0) * sd * slope_sd
        self.covariance = np.array([[sd**2, across], [across, slope_sd**2]])
        self.label = label = f"(1 | {group})"
        self.params = {f"{label}.sd": sd}
        if slope:
            self.label = label = f"(1 + {slope} {'||' if cor is None else '|'} {group})"
            self.params = {f"{label}.sd[Intercept]": sd, f"{label}.sd[{slope}]": slope_sd}
            self.params |= {} if cor is None else {f"{label}.cor": cor}

    def __str__(self):
        return self.label

    def __call__(self, a, b):
        left, right = (columns(rows, [self.slope or "z"]) for rows in (a, b))
        return left @ self.covariance @ right.T * same_group(a, b, self.group)


GRID = np.array([0.0, 0.3, 0.5, 1.0, 1.2, 1.3, 1.9, 2.2, 2.4, 3.0, 3.1, 3.5])
CURVE = [f"x_{j}" for j in range(GRID.size)]


class CurveTerm:
    """An SE kernel in the L² distance between curves or their slopes, and in the column a."""

    def __init__(self, sd, lengthscale, scalar_lengthscale, deriv=0):
        self.lengthscale, self.deriv = lengthscale, deriv
        self.scalar = Term("a", Kernel("se", sd, scalar_lengthscale))
        name = "curve(cols('x_*')" + f", deriv={deriv}" * bool(deriv) + ")"
        self.label = f"gp({name}, a)"
        self.params = {
            f"{self.label}.sd": sd,
            f"{self.label}.lengthscale[{name}]": lengthscale,
            f"{self.label}.lengthscale[a]": scalar_lengthscale,
        }

    def __str__(self):
        return f"gp(curve(cols('x_*'), grid={GRID.tolist()}, deriv={self.deriv}), a)"

    def __call__(self, a, b):
        gaps = a[CURVE].to_numpy()[:, None] - b[CURVE].to_numpy()
        for _ in range(self.deriv):
            gaps = np.gradient(gaps, GRID, axis=2, edge_order=2)
        return self.scalar(a, b) * PROFILES["se"](
            np.sqrt(trapezoid(gaps**2, GRID)) / self.lengthscale
        )


class FunctionalLinear:
    """∫β(s)(x(s) − mean(s))ds, with a GP for β."""

    label = "flinear(cols('x_*'))"

    def __init__(self, kernel, training):
        self.kernel, self.mean = kernel, training[CURVE].mean()
        self.params = {
            f"{self.label}.sd": kernel.sd,
            f"{self.label}.lengthscale": kernel.lengthscales[0],
        }

    def __str__(self):
        return f"flinear(cols('x_*'), grid={GRID.tolist()}, kernel='{self.kernel.name}')"

    def __call__(self, a, b):
        a, b = ((rows[CURVE] - self.mean).to_numpy() for rows in (a, b))
        inner = trapezoid(a[:, None] * self.kernel(GRID[:, None], GRID[:, None]), GRID)
        return trapezoid(inner[:, None] * b, GRID)


def example(n=60, seed=0):
    """Inputs a, b and c in (0, 1) with ties, covariates z and u, an offset o and weights w."""
    rng = np.random.default_rng(seed)
    data = pd.DataFrame(rng.uniform(size=(n, 3)), columns=["a", "b", "c"])
    data.iloc[-n // 4 :] = data.iloc[: -(-n // 4)].to_numpy()
    data["z"] = rng.normal(3, 2, n)
    data["u"] = data.z + rng.normal(size=n)
    data["o"] = rng.normal(0, 0.3, n)
    data["w"] = rng.integers(1, 4, n).astype(float)
    eta = 1.5 * np.sin(6 * data.a) + data.b + 0.4 * (data.z - 4) + data.o
    data["y"] = eta + rng.normal(0, 0.4, n) / np.sqrt(data.w)
    latent = eta + rng.logistic(size=n)
    data["event"] = (latent > 0).astype(int)
    data["grade"] = np.digitize(latent, [-1, 0.3, 1.5])
    return data


def grouped_example(n=90, seed=0):
    """With unsorted subjects `id` of unequal sizes inside `site`s, crossed `rater`s, and curves."""
    data, rng = example(n, seed), np.random.default_rng([seed, 1])
    subject = rng.integers(12, size=n)
    subject[:2] = 12, 13  # these have one row
    data["id"], data["site"] = [f"s{k}" for k in subject], subject % 4
    data["rater"], data["f"] = rng.integers(5, size=n), rng.choice(["p", "q"], n)
    curves = rng.normal(size=(n, 3)) @ np.cos(np.outer([0, 1, 2], GRID)) + GRID
    return data.join(pd.DataFrame(curves, columns=CURVE).sort_index(axis=1))  # x_10 before x_2


def columns(data, names=("z",)):
    return np.column_stack([np.ones(len(data)), data[list(names)]])


@dataclass
class Regression:
    """y ~ z + offset(o) + the terms, with precisions w and a flat prior on the coefficients."""

    data: pd.DataFrame
    terms: list
    sigma: float
    linear: tuple = ("z",)

    def __post_init__(self):
        data = self.data
        self.x = columns(data, self.linear)
        self.total = self.kernel(data, data) + np.diag(self.sigma**2 / data.w)
        self.inverse = np.linalg.inv(self.total)
        self.beta_covariance = np.linalg.inv(self.x.T @ self.inverse @ self.x)
        self.estimator = self.beta_covariance @ self.x.T @ self.inverse
        self.projection = self.inverse - self.inverse @ self.x @ self.estimator
        self.target = (data.y - data.o).to_numpy()
        self.beta = self.estimator @ self.target

    @property
    def formula(self):
        return " + ".join(["y ~ offset(o)", *self.linear, *map(str, self.terms)])

    @property
    def params(self):
        own = {name: value for term in self.terms for name, value in term.params.items()}
        return own | {"sigma": self.sigma}

    def kernel(self, a, b):
        return sum((term(a, b) for term in self.terms), np.zeros((len(a), len(b))))

    def log_likelihood(self, beta):
        residuals = self.target - self.x @ beta
        determinant = np.linalg.slogdet(2 * np.pi * self.total)[1]
        return -(residuals @ self.inverse @ residuals + determinant) / 2

    def restricted_log_likelihood(self):
        volume = np.linalg.slogdet(2 * np.pi * self.beta_covariance)[1] / 2
        return self.log_likelihood(self.beta) + volume

    def predict(self, new):
        """The mean and covariance of the linear predictor: Rasmussen and Williams (2006), 2.42."""
        cross, x = self.kernel(new, self.data), columns(new, self.linear)
        mean = new.o.to_numpy() + x @ self.beta + cross @ self.projection @ self.target
        left = x - cross @ self.inverse @ self.x
        covariance = self.kernel(new, new) - cross @ self.inverse @ cross.T
        return mean, covariance + left @ self.beta_covariance @ left.T

    def effect(self, term, new, counts=None):
        """The same for one term, less its average over the training rows."""
        both = pd.concat([new, self.data])
        counts = np.ones(len(self.data)) if counts is None else counts
        centring = np.hstack([np.eye(len(new)), np.tile(-counts / counts.sum(), (len(new), 1))])
        cross = centring @ term(both, self.data)
        prior = centring @ term(both, both) @ centring.T
        return cross @ self.projection @ self.target, prior - cross @ self.projection @ cross.T

    def edf(self, term):
        return np.trace(self.projection @ term(self.data, self.data))


def logit_laplace(covariance, mean, events, counts):
    """Laplace's log likelihood, with the mode and the curvatures there, by Newton's method."""
    f, identity = np.zeros(len(events)), np.eye(len(events))
    for _ in range(100):
        p = expit(mean + f)
        curvatures = counts * p * (1 - p)
        system = identity + curvatures[:, None] * covariance
        alpha = np.linalg.solve(system, curvatures * f + counts * (events - p))
        f, previous = covariance @ alpha, f
        if np.abs(f - previous).max() < 1e-11:
            break
    fit = counts @ log_expit((2 * events - 1) * (mean + f))
    return fit - alpha @ f / 2 - np.linalg.slogdet(system)[1] / 2, mean + f, curvatures


def numerical_gradient(function, point, step=1e-4):
    steps = step * np.eye(len(point))
    return np.array([function(point + h) - function(point - h) for h in steps]) / (2 * step)


def assert_moments(draws, mean, covariance, errors=5):
    """Gaussian draws have this mean and covariance, to so many Monte Carlo standard errors."""
    draws, sd = np.asarray(draws), np.sqrt(np.diag(covariance))
    limit = errors / np.sqrt(len(draws))
    np.testing.assert_array_less(np.abs(draws.mean(axis=0) - mean), limit * sd)
    spread = np.hypot(np.outer(sd, sd), covariance)
    np.testing.assert_array_less(np.abs(np.cov(draws.T) - covariance), limit * spread)


# The terms, the `solver` to ask for, and the parts that its plan should have.
PLANS = {
    "se": ([Term("a", Kernel("se", 1.3, 0.25))], "basis", "basis"),
    "short": ([Term("a", Kernel("se", 1.3, 0.02))], "basis", "basis"),
    "long": ([Term("a", Kernel("se", 20.0, 8.0))], "basis", "basis"),
    "rq": ([Term("a", Kernel("rq", 1.3, 0.2, alpha=0.8))], "basis", "basis"),
    "periodic": ([Term("a", Kernel("periodic", 1.3, 0.9, period=0.45))], "basis", "basis"),
    "sum": (
        [Term("a", Kernel("se", 1.0, 0.5), Kernel("periodic", 0.5, 1.2, period=0.3))],
        "basis",
        "basis",
    ),
    "two inputs": ([Term("a b", Kernel("se", 1.3, 0.3, 0.8))], "basis", "basis"),
    "three inputs": ([Term("a b c", Kernel("se", 1.3, 0.6, 1.5, 4.0))], "basis", "basis"),
    "two bases": (
        [Term("a", Kernel("se", 1.3, 0.25)), Term("b", Kernel("se", 0.6, 0.6))],
        "basis",
        "basis",
    ),
    "dense": ([Term("a b", Kernel("se", 1.3, 0.3, 0.8))], "dense", "dense"),
    "two dense": (
        [Term("a", Kernel("matern32", 1.3, 0.25)), Term("b", Kernel("rq", 0.6, 0.6, alpha=2.0))],
        "dense",
        "dense",
    ),
    "basis + dense": (
        [
            Term("a", Kernel("se", 1.3, 0.25)),
            Term("site", Kernel("matern32", 0.6, 0.4), Kernel("se", 0.3, 0.7)),
        ],
        "auto",
        "basis + dense",
    ),
    "table": (
        [Term("a", Kernel("se", 1.3, 0.25)), Term("site", Kernel("matern32", 0.6, 0.4))],
        "basis",
        "basis",
    ),
    "linear": ([], "auto", "linear"),
}


def planned(name):
    """The regression for one of PLANS. A basis is cheaper than dense only with enough rows."""
    data = example(200 if name == "basis + dense" else 60)
    return Regression(
        data.assign(site=data.b.round(2 if len(data) > 60 else 1)), PLANS[name][0], sigma=0.4
    )
