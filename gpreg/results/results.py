"""The one results class, for every model and method."""

from __future__ import annotations

from typing import TYPE_CHECKING, Any

from gpreg.results import export
from gpreg.results.arguments import check_choice
from gpreg.results.fitted import FittedModel

if TYPE_CHECKING:
    from matplotlib.figure import Figure

    from gpreg.results.tables import Summary


class Results(FittedModel):
    """A fitted model. Everything is in the data's units, and on the caller's index.

    Wherever a method takes `new`, None stands for the training rows.
    """

    def summary(self, alpha: float = 0.05) -> Summary:
        """The model, estimates, 1 − alpha intervals, diagnostics and priors, for printing."""
        from gpreg.results.summary import summarise

        return summarise(self, alpha)

    def plot(self, kind: str = "effects", **options: Any) -> Figure:
        """A matplotlib figure, which is neither shown nor saved.

        ``"effects"``: each term's curve or surface, and category probabilities (`terms`, `alpha`).
        ``"curves"``: the population's curve and subjects' own (`subjects` or `count`, `along`,
        `group`, `alpha`).
        ``"trace"``: each parameter's chains (`parameters`).
        ``"diagnostics"``: residuals and calibration (`seed`).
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
