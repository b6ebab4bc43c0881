"""The methods of a fit by which it is compared with others."""

from __future__ import annotations

from abc import ABC, abstractmethod
from functools import cached_property

import numpy as np

from gpreg.errors import warn
from gpreg.posterior.posterior import Posterior
from gpreg.results.arguments import check_choice
from gpreg.results.comparing import criteria, elpd
from gpreg.results.estimates import Estimates, require_draws, require_optimum
from gpreg.results.predictions.prediction import Prediction
from gpreg.results.terms import classes


class InformationCriteria(ABC):
    posterior: Posterior

    @property
    @abstractmethod
    def estimates(self) -> Estimates: ...

    @property
    @abstractmethod
    def training(self) -> Prediction: ...

    @property
    def llf(self) -> float:
        """The log-likelihood at the optimum, with the GP terms integrated out.

        Under REML it is the restricted one, which compares only fits with the same linear terms.
        """
        return float(require_optimum(self.posterior, "llf").llf)

    @property
    def aic(self) -> float:
        """Akaike's criterion, for a fit by optimisation.

        Under REML it uses the full likelihood at the estimates, as `bic` does, and not `llf`.
        """
        optimum = require_optimum(self.posterior, "aic")
        return float(2 * optimum.df - 2 * optimum.full_llf)

    @property
    def bic(self) -> float:
        """Schwarz's criterion, for a fit by optimisation."""
        optimum = require_optimum(self.posterior, "bic")
        count = self.posterior.problem.response.frequencies.sum()
        return float(np.log(count) * optimum.df - 2 * optimum.full_llf)

    def dic(self, kind: str = "conditional") -> float:
        """The deviance information criterion; smaller is better.

        "conditional" is given each row's linear predictor. "marginal" integrates the GP terms out,
        and needs a Gaussian response. Compare only values of the same kind.
        """
        check_choice("kind of DIC", kind, ("conditional", "marginal"))
        require_draws(self.posterior, "dic()")
        deviance = self.deviance if kind == "conditional" else self._marginal_deviance
        if deviance.effective_parameters < 0:
            warn(
                f"The effective number of parameters is negative (pD = "
                f"{deviance.effective_parameters:.3g}), so this DIC is unreliable: the posterior "
                "is far from Gaussian. Compare models by loo().",
                RuntimeWarning,
            )
        return float(deviance.dic)

    def waic(self) -> elpd.Elpd:
        """The widely applicable information criterion, as an elpd: higher is better."""
        elpd.warn_if_unreliable(self.widely_applicable)
        return self.widely_applicable

    def loo(self) -> elpd.Elpd:
        """The leave-one-out elpd, by Pareto-smoothed importance sampling: higher is better.

        For a Gaussian response it is exact given the hyperparameters, and only those are
        reweighted. An optimised fit holds them at their estimates, which flatters it a little.
        """
        elpd.warn_if_unreliable(self.leave_one_out)
        return self.leave_one_out

    def loo_subjects(self) -> elpd.Elpd:
        """For `latent()`: the elpd of each subject's rows together, with that subject left out.

        It is the criterion by which to choose the number of classes: see :func:`gpreg.compare`.
        """
        estimate = classes.loo_subjects(self.posterior)
        elpd.warn_if_unreliable(estimate)
        return estimate

    # Computed once, and shared with the summary and with `compare`

    @cached_property
    def deviance(self) -> criteria.Deviance:
        require_draws(self.posterior, "deviance")
        return criteria.conditional_deviance(self.posterior, self.training, self.estimates.values)

    @cached_property
    def leave_one_out(self) -> elpd.Elpd:
        return elpd.loo(self.posterior, self.training)

    @cached_property
    def widely_applicable(self) -> elpd.Elpd:
        return elpd.waic(self.posterior, self.training)

    @cached_property
    def _marginal_deviance(self) -> criteria.Deviance:
        return criteria.Deviance(*self.posterior.marginal_deviance())
