"""The one results class, for every model and method."""

from __future__ import annotations

from functools import cached_property
from typing import TYPE_CHECKING, Any

from gpreg.results import export
from gpreg.results.arguments import check_choice
from gpreg.results.checks.table import check_table
from gpreg.results.fitted import FittedModel
from gpreg.results.terms.smooths import smooth_table

if TYPE_CHECKING:
    import pandas as pd
    from matplotlib.figure import Figure

    from gpreg.results.tables import Summary


class Results(FittedModel):
    """A fitted model. Everything is in the data's units, and on the caller's index.

    Wherever a method takes `new`, None stands for the training rows.
    """

    def summary(self, alpha: float = 0.05, *, full: bool = False) -> Summary:
        """The model, its estimates and 1 − alpha intervals, and any flagged checks, for printing.

        `full` adds the covariate models, the priors and the solver.
        """
        from gpreg.results.summary import summarise

        return summarise(self, self._smooths, self._checks, alpha, full)

    def check(self) -> pd.DataFrame:
        """A row for each check of the model that applies, with what to write if it is `flagged`.

        The checks are `dispersion`, `zeros`, `spread`, `proportional_odds`,
        `proportional_hazards`, `autocorrelation`,
        `concurvity`, `resolution` and `trend`. Each has its `statistic`, a `p_value` if it is a
        test, the column or term `where` it is worst, and `advice`.
        """
        return self._checks.copy()

    def smooths(self) -> pd.DataFrame:
        """For each curve or surface: its effective degrees of freedom `edf`, and two p-values.

        `p_flat` is against no effect, and `p_line` against a straight line or plane. They are
        approximate, and tend to be too large.
        """
        return self._smooths.copy()

    @cached_property
    def _checks(self) -> pd.DataFrame:
        return check_table(self)

    @cached_property
    def _smooths(self) -> pd.DataFrame:
        return smooth_table(self.posterior)

    def plot(self, kind: str = "effects", **options: Any) -> Figure:
        """A matplotlib figure, to `show()` or `savefig()`.

        Every kind takes `ax`: your own axes to draw on, one for each panel.

        ``"effects"``: each term's curve or surface, and category probabilities (`terms`, `alpha`).
        ``"predictions"``: the mean response along `x`, for each value of `by`, with the other
        columns at typical values or as in the dict `at` (`alpha`, or `which` for a parameter).
        ``"map"``: the mean response over `x` and `y` with the data, and its uncertainty (`at`,
        `alpha`, `too_far`, `aspect`).
        ``"curves"``: the population's curve and subjects' own (`subjects` or `count`, `along`,
        `group`, `alpha`).
        ``"classes"``: each latent class's curve, and its members' data (`along`, `alpha`).
        ``"survival"``: the average survival curve of each group of `by`, with Kaplan and Meier's;
        with `standardise`, the curve if everyone had each value of `by` (`alpha`).
        ``"trace"``: each parameter's chains (`parameters`).
        ``"diagnostics"``: residuals, calibration, autocorrelation and groups (`by`, `seed`).
        ``"ppc"``: the data beside data drawn from the fit (`seed`).
        ``"priors"``: each parameter's prior beside its posterior (`parameters`).
        ``"link"``: the link beside the logit, and its shape's prior and posterior (`alpha`).
        ``"selection"``: inclusion probabilities along the columns (`alpha`), or a penalty's path.
        ``"imputed"``: the imputed values beside the observed ones (`columns`, `alpha`).
        """
        from gpreg.plots import PLOTS

        check_choice("kind of plot", kind, PLOTS)
        return PLOTS[kind](self, **options)

    def to_arviz(self) -> Any:
        """The free parameters' draws, with a log-likelihood and a replicated response for each.

        It needs ``pip install gpreg[arviz]``. The log-likelihood is the one that `loo` uses: for
        a Gaussian response, each row's given the other rows and the hyperparameters. Where it
        would be costly, every group keeps the same evenly spaced draws. A row with a whole-number
        frequency appears once per case.
        """
        return export.to_arviz(self)
