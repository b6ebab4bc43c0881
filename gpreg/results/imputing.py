"""The methods of a fit that report its missing covariates."""

from __future__ import annotations

from functools import cached_property

import numpy as np
import pandas as pd

from gpreg._types import Seed
from gpreg.posterior.posterior import Posterior
from gpreg.results.terms import imputed
from gpreg.results.terms.imputed import ImputedColumn


class ImputedValues:
    posterior: Posterior

    @property
    def imputed(self) -> pd.DataFrame:
        """A row for each missing value, indexed by (row label, column); empty if there are none.

        `mean`, `median`, the 95% interval (`lower`, `upper`), `rhat` and `ess`. A factor has its
        likeliest level as `median`, and no mean or interval. Where a value has several modes, its
        mean may lie between them: see `plot("imputed")`.
        """
        return self._imputed.copy()

    @property
    def imputed_draws(self) -> pd.DataFrame:
        """Joint draws of the missing values: (chain, draw) × (row label, column)."""
        return imputed.draws_table(self.imputed_columns)

    def imputed_probabilities(self, column: str) -> pd.DataFrame:
        """The posterior probability of each level of a factor, in the rows where it is missing."""
        return imputed.level_table(imputed.find_column(self.imputed_columns, column))

    def completed(self, m: int = 5, seed: Seed = None) -> list[pd.DataFrame]:
        """m copies of the formula's columns for the rows used, each filled from a posterior draw.

        They are multiple imputations: analyse each, and pool the results by Rubin's rules.
        """
        rng = np.random.default_rng(seed)
        return imputed.completed(self.posterior.design, self.imputed_columns, m, rng)

    @cached_property
    def imputed_columns(self) -> list[ImputedColumn]:
        return imputed.imputed_columns(self.posterior)

    @cached_property
    def _imputed(self) -> pd.DataFrame:
        return imputed.summary_table(self.posterior.design, self.imputed_columns)
