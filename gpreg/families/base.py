"""A response, and all that the rest of gpreg may ask of its family."""

from __future__ import annotations

from abc import ABC, abstractmethod
from collections.abc import Callable, Mapping
from dataclasses import dataclass, field, replace
from typing import Any, ClassVar, NamedTuple

import numpy as np
import pandas as pd
from numpy.random import Generator

from gpreg._cython.likelihoods.likelihood import Likelihood
from gpreg._types import Floats, Integers, Mask
from gpreg.families.shared import (
    contiguous,
    first_predictor,
    stacked,
    with_first_predictor,
)
from gpreg.priors import Parameter


@dataclass(frozen=True)
class Response:
    """The response of n rows. Categories are coded 0, 1, ... in the order of `levels`."""

    name: str
    family: type[Family]
    link: str
    values: Floats  # NaN where it is missing, or is yet to be predicted
    weights: Floats
    levels: tuple[Any, ...] = ()
    extras: Mapping[str, Floats] = field(default_factory=dict)  # as in `Family.extras`
    modelled: tuple[str, ...] = ()  # those of the `formula_parameters` that have a formula
    options: Mapping[str, Any] = field(default_factory=dict)  # as the formula gives them

    def take(self, rows: Integers | Mask | slice) -> Response:
        extras = {name: column[rows] for name, column in self.extras.items()}
        return replace(self, values=self.values[rows], weights=self.weights[rows], extras=extras)

    def followed_by(self, other: Response) -> Response:
        return replace(
            self,
            values=np.append(self.values, other.values),
            weights=np.append(self.weights, other.weights),
            extras={name: np.append(x, other.extras[name]) for name, x in self.extras.items()},
        )

    def blank(self, n: int) -> Response:
        """For n rows of which nothing is known."""
        extras = {name: np.full(n, each.absent) for name, each in self.family.extras.items()}
        return replace(self, values=np.full(n, np.nan), weights=np.ones(n), extras=extras)

    @property
    def frequencies(self) -> Floats:
        """How many observations each row stands for."""
        return np.ones_like(self.weights) if self.family.precision_weights else self.weights

    def single_cases(self) -> Response:
        """With one observation in each row."""
        keep = self.family.precision_weights
        return self if keep else replace(self, weights=np.ones_like(self.weights))

    @property
    def sizes(self) -> Floats:
        """How many units each value adds up. The family's `mean` is that of one unit."""
        return self.family.sizes(self)

    @property
    def observed(self) -> Floats:
        """The values on the scale of the family's `mean`."""
        return self.values / np.maximum(self.sizes, 1)

    def labelled(self, codes: Floats) -> np.ndarray[Any, Any]:
        """The levels that the codes stand for, if the response has levels. NaN stays NaN."""
        if not self.levels:
            return codes
        levels, gaps = pd.Index(self.levels).to_numpy(), np.isnan(codes)
        if gaps.any():
            levels = np.append(levels if levels.dtype.kind in "iuf" else levels.astype("O"), np.nan)
        return levels[np.where(gaps, -1, codes).astype(int)]

    def frame(self, draws: Floats, rows: pd.Index) -> pd.DataFrame:
        """Simulated values as draws × rows, labelled as the data were."""
        table, index = self.labelled(draws), pd.RangeIndex(len(draws), name="draw")
        return pd.DataFrame(table, index, rows, dtype=table.dtype, copy=False)


class Extra(NamedTuple):
    """An argument after the response, as in binomial(k, n): an expression or a number."""

    absent: float  # its value in new rows that lack its columns
    checked: Callable[[Floats, str], Floats]  # its values, given with their name, or an error
    outcome: bool = False  # it is a part of what was observed, and so no input of a prediction
    optional: bool = False  # a formula may leave it out


class Scale(NamedTuple):
    """What a linear predictor's default priors follow. The fields are as in `Family`."""

    level: float
    amplitude: float
    unit: float = 1.0
    vague_priors: bool = False
    # If a curve that changed within a few rows would only be fitting outliers, as for a spread.
    gradual: bool = False


class Baseline(ABC):
    """The baseline hazard λ₀(t) of a time to an event. `values` are (S, the family's parameters).

    Survival is counted from `start`, and the data inform it up to `end`.
    """

    start = 0.0
    labels: tuple[str, ...] = ()  # of any curves over follow-up

    def __init__(self, response: Response) -> None:
        self.end = float(response.values.max())

    @abstractmethod
    def parameters(self) -> list[Parameter]: ...

    @abstractmethod
    def compile(self, rows: Response) -> Likelihood: ...

    def entries(self, rows: Response) -> Floats:
        entries = rows.extras["entry"]
        return np.where(np.isnan(entries), np.fmin(self.start, rows.values), entries)

    @abstractmethod
    def cumulative(self, rows: Response, times: Floats, values: Floats) -> Floats:
        """∫ λ₀ from `start` to each row's times (n, T), as (S, n, T) or broadcasting to it."""

    @abstractmethod
    def time_of(self, rows: Response, cumulative: Floats, values: Floats) -> Floats:
        """The inverse of `cumulative`, for (S, n)."""

    def draw_curves(self, values: Floats, rng: Generator) -> None:
        """Fill in prior draws of the levels of any curves."""
        return


class Family(ABC):
    """The distribution of a response given its linear predictor η.

    The class says how the response is written and checked. An instance, made from the training
    response and offset, also holds the scales of the default priors.

    For S draws and n rows, `eta` is (S, n), `values` is (S, k) and holds the family's own
    parameters, and results are (S, n). A NaN in η or in the response gives NaN.

    With K > 1 linear predictors, `eta` is (S, n, K). They are the `copies` of the main right side
    and then the response's `modelled` parameters, which `values` leaves out.
    """

    # In a formula
    name: ClassVar[str]
    wrapped = True  # it is written name(y), and not as a bare y
    links: ClassVar[tuple[str, ...]]  # the default comes first
    extras: ClassVar[Mapping[str, Extra]] = {}
    options: ClassVar[Mapping[str, Callable[[Any], Any]]] = {}  # each with what checks its value
    usage = "takes one argument, and any options by name, unlike {}."
    # Parameters whose formula has no intercept, since only their ratios between rows matter.
    relative_parameters: ClassVar[tuple[str, ...]] = ()

    # What the methods of inference and prediction may rely on
    conjugate = False  # y ~ N(η, σ²/weight), so η integrates out in closed form
    precision_weights = False  # a weight divides the variance, instead of counting observations
    log_concave = True  # the likelihood is, in η, and gives its true second derivatives
    # With a formula for the spread: every row bounds its mean on both sides, so that the spread can
    # be estimated with the mean integrated out, as in REML.
    restricted = False
    discrete = False  # the response takes whole numbers
    categorical = False  # which stand for levels
    unordered = False  # that have no order
    per_level = False  # and its prediction is a probability for each level, not one number
    thresholded = False  # it arises from cutting η plus a link's noise
    has_cutpoints = False  # at parameters, which can stand in for an intercept
    mass_at_zero = False  # 0 has a probability of its own, even if the rest is continuous
    mean_follows_link = True  # the mean is `mean_at` the first predictor, and has no other factor
    censored = False  # a row may give only `bounds` on its value
    open_ends = False  # which are its columns, where a gap or an infinity is no bound
    timed = False  # it is the time to an event, whose hazard is exp(η) times the `baseline`
    baseline: Baseline | None = None
    rows_at_once = 1  # that repay what the likelihood must work out for each draw's parameters

    # Parameters and default priors
    parameter_names: tuple[str, ...] = ()  # of those that open `parameters`
    vague_priors = False  # the data always determine the coefficients, whose priors may be flat
    level: float  # a typical η: the centre of the prior on the centred intercept
    amplitude = 2.5  # a large change in η: the scale of the priors on the terms
    unit = 1.0  # of η, in which the default priors on the coefficients are stated

    # In reports
    mean_name = "mean"
    explained_format = "deviance explained {:.1%}"

    @classmethod
    def formula_parameters(cls, options: Mapping[str, Any]) -> tuple[str, ...]:
        """Those that a formula after a `;` may describe, in the order of their predictors."""
        return ()

    @classmethod
    def link_of(cls, name: str) -> str:
        """Of one of the `formula_parameters`."""
        return "log"

    @classmethod
    def copies(cls, response: Response) -> tuple[str, ...]:
        """The name of each linear predictor that has the main right side's terms."""
        return ("",)

    @classmethod
    def links_for(cls, options: Mapping[str, Any]) -> tuple[str, ...]:
        """Those of the `links` that go with these options."""
        return cls.links

    @classmethod
    def declared_levels(cls, options: Mapping[str, Any]) -> tuple[Any, ...]:
        """The levels as far as they are known without data."""
        return ()

    @classmethod
    def find_levels(
        cls, column: pd.Categorical, name: str, text: str, options: Mapping[str, Any]
    ) -> tuple[Any, ...]:
        """The levels, if `categorical`. `text` is the response as a formula spells it."""
        return ()

    @classmethod
    def checked(cls, response: Response) -> Response:
        """Refuse a value that the family cannot produce. Gaps pass.

        Counts lose their rounding error, and a row that can tell nothing loses its weight.
        """
        return response

    @classmethod
    def check_training(cls, response: Response, text: str) -> None:
        """Refuse or warn of values that are each possible, but together do not suit the family."""
        return

    @classmethod
    def sizes(cls, response: Response) -> Floats:
        return np.ones(response.values.size)

    @classmethod
    def bounds(cls, response: Response) -> tuple[Floats, Floats]:
        """The least and the most that each row's value can be."""
        return response.values, response.values

    @abstractmethod
    def __init__(self, response: Response, offset: Floats) -> None: ...

    def parameters(self, intercept: bool) -> list[Parameter]:
        """The family's own parameters, with their default priors."""
        return []

    def scale_of(self, predictor: str) -> Scale:
        """For one of the `copies` or of the modelled parameters."""
        return Scale(self.level, self.amplitude, self.unit, self.vague_priors)

    def parameter_at(self, name: str, eta: Floats) -> Floats:
        """The value of a modelled parameter, given its own linear predictor."""
        return np.exp(eta)

    def remark(self, response: Response) -> str:
        """What a summary says after the family's name and link."""
        return ""

    def remedies(self, response: Response, text: str) -> dict[str, str]:
        """What to write instead, for each check of the response's distribution that applies.

        The keys are "dispersion" with "underdispersion", "zeros" with "few zeros", "spread" and
        "proportional_odds". `text` is the response as a formula spells it.
        """
        names = self.formula_parameters(response.options)
        if self.discrete or not names:
            return {}
        if names[0] in response.modelled:
            return {"spread": f"Add that to the formula for {names[0]}, or make it a gp() there."}
        return {
            "spread": f'Give {names[0]} a formula, by adding "; {names[0]} ~ ..." to the model.'
        }

    def simpler_remedies(self, response: Response, text: str) -> dict[str, str]:
        """In place of any `remedies` that add a linear predictor, where a term allows only one."""
        return {"spread": "Transform the response, or try another family."}

    def compile(self, response: Response) -> Likelihood:
        """The compiled likelihood, for one thread. A conjugate family needs none."""
        raise TypeError(f"A {self.name} response has no compiled likelihood.")

    def starting_eta(self, response: Response, offset: Floats) -> Floats:
        """Where Newton's method first expands the likelihood: (K n,), stacked like the offset."""
        return offset

    def log_density(self, response: Response, eta: Floats, values: Floats) -> Floats:
        """log p(y | η), normalised, weights included."""
        out = self.compile(response).pointwise(contiguous(values), stacked(eta))
        out[:, np.isnan(response.values)] = np.nan
        return out

    def likeliest(self, response: Response, eta: Floats, values: Floats) -> Floats:
        """η with its first predictor moved to where each row's density is highest."""
        return with_first_predictor(eta, self.eta_at(response.values))

    def saturated(self, response: Response, eta: Floats, values: Floats) -> Floats:
        """`log_density` at the `likeliest` η. The deviance is twice the gap."""
        return self.log_density(response, self.likeliest(response, eta, values), values)

    def explained(self, response: Response, offset: Floats, eta: Floats, values: Floats) -> float:
        """The share of the best constant's deviance that one η (n,) removes, at `values` (k,).

        Any modelled parameters stay as they are in `eta`, which is then (n, K).
        """
        from scipy.optimize import minimize_scalar

        best = self.saturated(response, eta[None], values[None]).sum()
        start = self.level + offset - offset.mean()

        def deviance(at: Floats) -> float:
            density = self.log_density(response, with_first_predictor(eta[None], at), values[None])
            return min(2 * (best - density.sum()), 1e100)

        null = minimize_scalar(
            lambda shift: deviance(start + shift * self.amplitude), (0, 0.01), tol=1e-5
        ).fun
        return float(1 - deviance(first_predictor(eta[None])) / null) if null > 1e-9 else np.nan

    def mean(self, eta: Floats, values: Floats) -> Floats:
        """E(y | η) for one unit, with categories counted by their codes. By default it is η."""
        return eta

    def mean_at(self, eta: Floats, values: Floats) -> Floats:
        """The inverse of the link, given the first predictor alone."""
        return self.mean(eta, values)

    def eta_at(self, mean: Floats) -> Floats:
        """The link function, which inverts `mean_at`, unless the family is `thresholded`."""
        return mean

    def expected(self, eta: Floats, values: Floats) -> Floats:
        """What is predicted: `probabilities` if `per_level`, and otherwise `mean`."""
        return self.probabilities(eta, values) if self.per_level else self.mean(eta, values)

    @abstractmethod
    def variance(self, eta: Floats, values: Floats) -> Floats:
        """Var(y | η) for one unit of weight 1."""

    def events(self, response: Response) -> list[tuple[int, Mask, str]]:
        """Outcomes that have a predictor of their own log odds: its place, the rows, a name."""
        return []

    def limit(self) -> int:
        """The value on which the response settles as η falls without end."""
        return 0

    def largest(self, response: Response) -> Floats:
        """The most that each row of a discrete response could be: (n,)."""
        return np.full(response.values.size, np.inf)

    @abstractmethod
    def cdf(self, response: Response, eta: Floats, values: Floats) -> tuple[Floats, Floats]:
        """P(Y < y) and P(Y ≤ y), for which a censored row takes its lower and upper bound."""

    def up_to(self, response: Response, eta: Floats, values: Floats) -> Floats:
        """P(Y ≤ y) alone."""
        return self.cdf(response, eta, values)[1]

    def places(
        self, response: Response, eta: Floats, values: Floats, rng: Generator
    ) -> list[Floats]:
        """For each predictor, values (n,) that are uniform if one draw of η is right, and that go
        with the predictor's error. For a spread, that is the distance from the median."""
        (below,), (through,) = self.cdf(response, eta, values)
        place = below + (through - below) * rng.random(below.size)
        return [place, *[np.abs(2 * place - 1)] * len(response.modelled)]

    def residuals(self, response: Response, eta: Floats, values: Floats) -> Floats:
        """If `censored`: the chance of a value below the row's bounds, less that of one above."""
        below, through = self.cdf(response, eta, values)
        return below + through - 1

    @abstractmethod
    def sample(self, rows: Response, eta: Floats, values: Floats, rng: Generator) -> Floats:
        """One new response for each η, given the rows' weights and extras."""

    def survival(self, rows: Response, times: Floats, eta: Floats, values: Floats) -> Floats:
        """If `timed`: the probability of no event by each time, as (S, n, times)."""
        raise TypeError(f"A {self.name} response has no hazard.")

    def probabilities(self, eta: Floats, values: Floats) -> Floats:
        """The probability of each level, if `categorical`: (S, n, levels)."""
        raise TypeError(f"A {self.name} response has no levels.")

    def link_curve(self, eta: Floats, values: Floats) -> Floats:
        """1 − F(−η), if `thresholded`: P(event), or that of exceeding a cutpoint at 0."""
        raise TypeError(f"A {self.name} response has no link curve.")
