"""The estimates and predictions of any model, fitted by any method."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Mapping, Sequence
from functools import cached_property
from os import PathLike
from typing import Any, Self, TypeAlias

import numpy as np
import pandas as pd

from gpreg._memory import require_room_for_draws
from gpreg._types import Floats, Seed
from gpreg.conditioning import condition
from gpreg.design import Design
from gpreg.errors import check_count
from gpreg.posterior.posterior import Posterior
from gpreg.results.arguments import check_choice
from gpreg.results.comparing import criteria
from gpreg.results.comparing.information import InformationCriteria
from gpreg.results.estimates import Estimates, draw_index, require_draws
from gpreg.results.imputing import ImputedValues
from gpreg.results.notebook import display
from gpreg.results.predictions.averages import Averages
from gpreg.results.predictions.borrowing import Borrowed
from gpreg.results.predictions.contrast import contrast
from gpreg.results.predictions.population import Population
from gpreg.results.predictions.prediction import Prediction, kept_terms
from gpreg.results.predictions.times import read_times
from gpreg.results.terms import grids, inclusion, relevance
from gpreg.results.terms.classes import membership_table
from gpreg.results.terms.curve import TermCurve
from gpreg.results.terms.follow_up import FollowUpCurve, find_follow_up
from gpreg.results.terms.selected_effects import SelectedEffect, effect_of
from gpreg.results.terms.subjects import ranef
from gpreg.storage import write_fit
from gpreg.terms.drawn import DrawnCoefficients

Labels: TypeAlias = str | Iterable[str] | None
DRAWS_FROM_AN_OPTIMUM = 1000


class FittedModel(InformationCriteria, ImputedValues):
    """All of `Results` but its summary, plots and export, which are made from this."""

    def __init__(self, posterior: Posterior, earlier: tuple[Design, ...] = ()) -> None:
        self.posterior = posterior
        self.earlier = earlier  # the design before each call of `condition`, which `save` needs

    def __reduce__(self) -> tuple[type[Self], tuple[Posterior, tuple[Design, ...]]]:
        return type(self), (self.posterior, self.earlier)  # without what has been cached

    def __repr__(self) -> str:
        formula, method = self.posterior.design.spec.formula, self.posterior.method
        return f"<gpreg fit of {formula} to {self.nobs:,} rows by {method}; see .summary()>"

    def _repr_html_(self) -> str:
        """The estimates alone, since a summary's criteria take a pass over the data."""
        table = pd.concat([self.params, self.bse, self.conf_int()], axis=1)
        names = ["estimate", "std err"] if self.posterior.draws is None else ["estimate", "sd"]
        return display(repr(self)[1:-1], table.set_axis([*names, "2.5%", "97.5%"], axis=1))

    def save(self, path: str | PathLike[str]) -> None:
        """Write the fit, with the data that it used, to one file that :func:`gpreg.load` opens."""
        write_fit(self.posterior, self.earlier, path)

    # Parameters

    @property
    def params(self) -> pd.Series:
        """Posterior medians, or the values at the optimum.

        The columns of `spike_slab()` and the relevances of `select=True` come last, with their
        posterior means over all the models.
        In ``g + gp(x, by=g)``, g's coefficients compare the groups' curves averaged over the data.
        """
        values = self._reported(self.estimates.values, lambda each: each.mean)
        return pd.Series(values, self._names)

    @property
    def bse(self) -> pd.Series:
        """Posterior standard deviations, or standard errors."""
        return pd.Series(self._reported(self.estimates.sd, lambda each: each.sd), self._names)

    def conf_int(self, alpha: float = 0.05) -> pd.DataFrame:
        """Equal-tailed 1 − alpha intervals, in columns 0 and 1 as in statsmodels."""
        limits = self._reported(self.estimates.interval(alpha), lambda each: each.interval(alpha))
        return pd.DataFrame(limits, self._names)

    def cov_params(self) -> pd.DataFrame:
        """The posterior covariance of the parameters, or its estimate at the optimum."""
        if drawn := self.posterior.drawn:
            covariance = drawn.covariance(self.estimates.pooled[:, self.posterior.reported])
            return pd.DataFrame(covariance, self._names, self._names, copy=False)
        slots = np.ix_(self.posterior.reported, self.posterior.reported)
        return pd.DataFrame(self.estimates.covariance()[slots], self._names, self._names)

    @property
    def draws(self) -> pd.DataFrame:
        """The posterior draws, indexed by (chain, draw)."""
        index = draw_index(require_draws(self.posterior, "draws"))
        values = self.estimates.pooled[:, self.posterior.reported]
        if drawn := self.posterior.drawn:
            from scipy.sparse import csr_array, hstack

            values = hstack([csr_array(values), drawn.slopes], format="csr").toarray()
        return pd.DataFrame(values, index, self._names, copy=False)

    @property
    def inclusion(self) -> pd.Series:
        """The posterior probability that each column of `spike_slab()` or `select=True` is in.

        A factor has one, since its columns enter together.
        """
        return inclusion.inclusion(self.posterior)

    @property
    def selected(self) -> list[str]:
        """The columns with inclusion above 0.5, or the inputs that a penalty kept."""
        if relevance.is_sparse(self.posterior):
            return relevance.selected(self.posterior)
        return inclusion.selected(self.posterior)

    @property
    def path(self) -> pd.DataFrame:
        """By a penalty's `lam`: the number of `inputs`, the score, and if it was `chosen`."""
        return relevance.path_table(self.posterior)

    # Predictions

    @property
    def nobs(self) -> int:
        """The number of rows in the likelihood, which may count exact copies once."""
        return len(self.posterior.problem.rows)

    @property
    def fittedvalues(self) -> pd.Series | pd.DataFrame:
        """`predict()` at the training rows."""
        return self.predict()

    @property
    def resid(self) -> pd.Series | pd.DataFrame:
        """The response minus its fitted mean; for an ordinal response, P(Y < y) − P(Y > y).

        A nominal response has a column for each level: its indicator less its probability.
        """
        if self.posterior.family.unordered:
            response = self.posterior.design.response
            return (response.values[:, None] == np.arange(len(response.levels))) - self.predict()
        residuals = criteria.residuals(self.posterior, self.training)
        return pd.Series(residuals, self.training.index, name="resid")

    def predict(
        self, new: Any = None, which: str = "mean", exclude: Labels = None, borrow: Any = None
    ) -> pd.Series | pd.DataFrame:
        """The posterior mean of the mean response, or of each ordinal or nominal level's chance.

        `which` may instead be "linear" (the linear predictor), "cumulative" (P(Y ≤ level)),
        "class" (the likeliest level), or a parameter that can have a formula, such as "sigma" or
        "zero". The terms whose labels are in `exclude` are set to zero.

        A subject that the fit has not seen is integrated over. With `borrow`, it is instead a
        mixture of the training subjects' curves. True or "equal" weights them equally, and a dict
        or Series gives weights by id. One or more of the formula's column names, or a frame of
        the ids and other columns, gives weights that fall with the standardised distance between
        the subjects in those columns.
        """
        return self.get_prediction(new, exclude, borrow).predicted(which).copy()

    def get_prediction(
        self, new: Any = None, exclude: Labels = None, borrow: Any = None
    ) -> Prediction:
        """Predictions with their uncertainty: call `summary_frame(alpha)` on the result."""
        design, terms = self.posterior.design, kept_terms(self.posterior, exclude)
        if borrow is not None and borrow is not False:
            return Borrowed(self.posterior, design.frame if new is None else new, terms, borrow)
        if new is None:
            return self.training if terms is None else self._at_training_rows(terms)
        rows, cases = design.encode(new), design.blank_response(new)
        return Prediction(self.posterior, rows, design.index_of(new), cases, terms)

    def condition(self, observed: Any) -> Self:
        """Results that also know these rows, such as a new subject's first visits, with no refit.

        Coefficients, curves, random effects and missing values are updated. The other parameters
        keep their estimates or draws, as do those of `nl()` and any coefficient whose prior is
        not normal or flat. Where a draw is costly, about 500 evenly spaced ones are kept.
        """
        return type(self)(
            condition(self.posterior, observed), (*self.earlier, self.posterior.design)
        )

    def contrast(
        self,
        new_a: Any,
        new_b: Any,
        which: str = "mean",
        alpha: float = 0.05,
        *,
        simultaneous: bool = False,
        exclude: Labels = None,
        seed: Seed = 0,
    ) -> pd.DataFrame:
        """`predict(new_a)` − `predict(new_b)` as `mean`, with its `se`, `lower` and `upper`.

        Rows pair by position, and a single row on either side pairs with all on the other. `which`
        is as in `predict`, but for "class". Probabilities of levels get a column for each.
        A covariate that both rows of a pair lack has one value in both, which is integrated over.
        A `simultaneous` band holds for all the pairs at once, as for a difference between curves.
        """
        rng, terms = np.random.default_rng(seed), kept_terms(self.posterior, exclude)
        return contrast(self.posterior, new_a, new_b, which, alpha, rng, simultaneous, terms)

    def predict_quantiles(
        self, new: Any = None, q: Any = (0.025, 0.5, 0.975), *, exclude: Labels = None
    ) -> pd.DataFrame:
        """Quantiles of a new response, as rows × q.

        Those of a binomial response count successes, and those of categories are levels.
        """
        return self.get_prediction(new, exclude).quantiles(q)

    def predict_survival(
        self, new: Any = None, times: Any = None, *, exclude: Labels = None
    ) -> pd.DataFrame:
        """For `survival`: the probability of no event by each of the times, as rows × times.

        It counts from the start of follow-up, whatever a row's own entry. The default times are
        the deciles of the events. For intervals, use `avg_predictions` or `sample_mean`.
        """
        times = read_times(self.posterior, times)
        return self.get_prediction(new, exclude).survival(times)

    def sample_mean(
        self,
        new: Any = None,
        seed: Seed = None,
        *,
        size: int | None = None,
        which: str = "mean",
        times: Any = None,
        exclude: Labels = None,
    ) -> pd.DataFrame:
        """Joint draws of the mean response, draws × rows, from which any summary gets an interval.

        With `times`, the draws are of survival to them: the columns are (time, row), or the rows
        alone if it is one number.

        `which` is as in `predict`, but for "class". Probabilities have the columns (level, row).
        """
        prediction, count = self.get_prediction(new, exclude), self._size(size)
        rng = np.random.default_rng(seed)
        if times is None:
            require_room_for_draws(count, len(prediction.index))
            return prediction.sample_mean(rng, count, which)
        check_choice("which, beside times=,", which, ["mean"])
        at = read_times(self.posterior, times)
        require_room_for_draws(count, len(prediction.index) * at.size)
        draws = prediction.sample_survival(rng, count, at)
        return draws if np.ndim(times) else draws.droplevel(0, axis=1)

    def sample_predictive(
        self, new: Any = None, seed: Seed = None, *, size: int | None = None, borrow: Any = None
    ) -> pd.DataFrame:
        """Joint draws of new responses, draws × rows. `size` defaults to the fit's own number.

        A binomial response's draws count the successes in each row's trials.
        """
        prediction, count = self.get_prediction(new, borrow=borrow), self._size(size)
        require_room_for_draws(count, len(prediction.index))
        return prediction.sample(np.random.default_rng(seed), count)

    def effect(
        self,
        term: str,
        at: Any = None,
        deriv: int = 0,
        simultaneous: bool = False,
        draws: bool = False,
        *,
        reference: Any = None,
        exp: bool = False,
        along: str | None = None,
        alpha: float = 0.05,
        seed: Seed = 0,
        size: int | None = None,
    ) -> pd.DataFrame:
        """One term on the scale of the linear predictor, centred to average zero over the data.

        The frame has the term's columns, then `mean`, `se`, `lower` and `upper`. `at` gives the
        columns' values, as a frame, a dict or an array. By default they span the data: a grid for
        one or two columns, and for more a slice along each with the others at their medians.
        With `draws=True`, joint draws of the curve come instead, as draws × points.

        `deriv` of 1 or 2 differentiates per unit of the data's column, or per day; `along` names
        the column if there are several. A `simultaneous` band holds at all the points at once.

        With a `reference`, a value of the term's column or a dict of them, each curve is compared
        with its own value there. `exp` turns a difference of log odds or log rates into a ratio:
        `mean` and the limits are exponentiated, and `se` follows by the delta method.

        A factor `by` or a group gives a curve for each level, unless `at` has that column. A
        numeric `by` gives its coefficient, and `flinear` gives β(s); these and subjects' curves
        are not centred. Where the `by` is also a linear term, that holds each curve's average over
        all the rows, and the curve is what is left. A `curve()` is held at the most central one
        unless `at` has its columns; a term with no other input is shown at the training rows.

        For `survival`, ``gp(time, by=z)`` is z's whole log hazard ratio at each time, its linear
        term included, and "baseline" is the centred log baseline hazard.

        A term with `select=True` is shown along its selected inputs, or those in `at`, with the
        others at their medians. `term` may instead name one of its inputs, or two as "x1:x2".
        """
        if label := find_follow_up(self.posterior, term):
            curve: TermCurve = FollowUpCurve.of(self.posterior, label, at, deriv, reference)
        else:
            effect = effect_of(self.posterior, self.estimates, term, self.typical_row)
            curve = effect.curve(at, deriv, along, reference)
        count, rng = self._size(size), np.random.default_rng(seed)
        if not draws:
            return curve.table(alpha, simultaneous, rng, size, exp)
        return curve.draws(rng, count).pipe(np.exp) if exp else curve.draws(rng, count)

    def interactions(
        self, columns: Sequence[str] | None = None, *, alpha: float = 0.05, seed: Seed = 0
    ) -> pd.DataFrame:
        """For pairs of the inputs of `select=True`: `mean`, `se`, `lower` and `upper`.

        Each is the effect of raising one input from its lower to its upper quartile with the other
        at its upper quartile, less that with the other at its lower one. The rest are at their
        medians, and the scale is the linear predictor's. The default is the ten likeliest of the
        selected columns.
        """
        effect = SelectedEffect(self.posterior, self.estimates, self.typical_row)
        return effect.interactions(columns, alpha, np.random.default_rng(seed))

    def avg_predictions(
        self,
        new: Any = None,
        *,
        at: Mapping[str, Any] | None = None,
        by: Any = None,
        weights: Any = None,
        times: Any = None,
        exclude: Labels = None,
        alpha: float = 0.05,
        seed: Seed = 0,
    ) -> pd.DataFrame:
        """The mean response averaged over the rows, as `mean`, `se`, `lower` and `upper`.

        ``at={"smoke": [0, 1]}`` sets a column for everyone, to each value in turn, which gives
        standardised means or risks. `by` gives an average within each group. It and `weights` take
        a column's name or a value for each row; `by` also takes a list of names. By default a row
        counts as often as its frequency weight. The table's index holds the `at` and `by` values.
        For `survival`, `times` gives the probability of no event by each, in place of the hazard.
        """
        if not isinstance(at, Mapping | None):
            raise TypeError("at= takes a dict of values by column, as in at={'smoke': [0, 1]}.")
        population = Population.of(self.posterior, new, by, weights, unless=at or ())
        return self._averages(population, exclude, alpha, seed, times).predictions(at or {})

    def avg_comparisons(
        self,
        variable: str,
        values: Any = None,
        new: Any = None,
        *,
        by: Any = None,
        comparison: str = "difference",
        weights: Any = None,
        times: Any = None,
        exclude: Labels = None,
        alpha: float = 0.05,
        seed: Seed = 0,
    ) -> pd.DataFrame:
        """How the average of the mean response changes when a column does, for everyone.

        Each of `values` is compared with the first, and a single number is a step to add. The
        default is every level of a factor or of a column with two values, and otherwise a step of
        1, or of a day. "ratio" and "odds_ratio" compare the two averages, so they are marginal.
        The other options are those of `avg_predictions`.
        """
        population = Population.of(self.posterior, new, by, weights)
        averages = self._averages(population, exclude, alpha, seed, times)
        return averages.comparisons(variable, values, comparison)

    def avg_slopes(
        self,
        variable: str,
        new: Any = None,
        *,
        by: Any = None,
        weights: Any = None,
        times: Any = None,
        exclude: Labels = None,
        alpha: float = 0.05,
        seed: Seed = 0,
    ) -> pd.DataFrame:
        """The average derivative of the mean response, per unit of a column or per day.

        It goes through every term that reads the column. The options are as in `avg_predictions`.
        """
        population = Population.of(self.posterior, new, by, weights)
        return self._averages(population, exclude, alpha, seed, times).slopes(variable)

    def ranef(self, alpha: float = 0.05) -> pd.DataFrame:
        """The random effects: `term`, `level` and `effect`, then `mean`, `se`, `lower`, `upper`."""
        return ranef(self.posterior, alpha)

    @property
    def membership(self) -> pd.DataFrame:
        """The posterior probability that each subject is in each class of `latent()`.

        The classes are numbered from 1, from the lowest curve up, and any empty ones come last.
        """
        return membership_table(self.posterior)

    # Accuracy

    def score(self, new: Any = None) -> pd.Series:
        """Predictive accuracy, averaged over the rows of `new` that can be predicted.

        `mse` for numbers; `pe` (the mean squared error of the levels' probabilities) and
        `error_rate` for categories; and `log_score`, the log predictive density (higher is better).
        A censored response has `log_score`, and for `survival` also Harrell's `concordance`.
        """
        design = self.posterior.design
        response = design.response if new is None else design.encode_response(new)
        return criteria.score(self.posterior, self.get_prediction(new), response)

    # Computed once, and shared with the summary and the plots

    @cached_property
    def estimates(self) -> Estimates:
        return Estimates(self.posterior)

    @cached_property
    def training(self) -> Prediction:
        return self._at_training_rows(None)

    @cached_property
    def typical_row(self) -> pd.DataFrame:
        return grids.typical_row(self.posterior.design)

    @property
    def _names(self) -> pd.Index:
        names = [self.posterior.parameters[slot].name for slot in self.posterior.reported]
        return pd.Index(names + self.posterior.drawn.names if self.posterior.drawn else names)

    def _reported(self, values: Floats, of_drawn: Callable[[DrawnCoefficients], Floats]) -> Floats:
        """A statistic of the reported parameters, and then of any that a term drew itself."""
        own, drawn = values[self.posterior.reported], self.posterior.drawn
        return np.concatenate([own, of_drawn(drawn)]) if drawn else own

    def _averages(
        self, population: Population, exclude: Labels, alpha: float, seed: Seed, times: Any
    ) -> Averages:
        terms = kept_terms(self.posterior, exclude)
        times = None if times is None else read_times(self.posterior, times)
        return Averages(self.posterior, population, terms, alpha, seed, times)

    def _at_training_rows(self, terms: list[str] | None) -> Prediction:
        design = self.posterior.design
        return Prediction(self.posterior, design.rows, design.index, design.response, terms)

    def _size(self, size: int | None) -> int:
        if size is not None:
            check_count("size", size, 1)
            return size
        return DRAWS_FROM_AN_OPTIMUM if self.posterior.draws is None else len(self.estimates.pooled)
