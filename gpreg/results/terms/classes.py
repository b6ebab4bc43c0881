"""The subjects' latent classes."""

from __future__ import annotations

from typing import TYPE_CHECKING

import pandas as pd

from gpreg.errors import NotAvailableError
from gpreg.posterior.classes.membership import Membership
from gpreg.results.comparing.elpd import Elpd, loo_of_units

if TYPE_CHECKING:
    from gpreg.design.arrays import Classes
    from gpreg.posterior.posterior import Posterior


def require_classes(posterior: Posterior, what: str) -> tuple[Classes, Membership]:
    membership = next((each for each in posterior.unknowns if isinstance(each, Membership)), None)
    if not (posterior.design.classes and membership):
        raise NotAvailableError(f"{what} needs a term such as gp(t, by=latent(id, k=3)).")
    return posterior.design.classes, membership


def subject_index(posterior: Posterior, classes: Classes) -> pd.Index:
    grouping = posterior.design.encoder.subjects[classes.group].grouping
    return pd.Index(grouping.levels, name=grouping.name, tupleize_cols=False)


def membership_table(posterior: Posterior) -> pd.DataFrame:
    classes, membership = require_classes(posterior, "membership")
    columns = pd.Index(list(classes.levels), name=classes.column)
    return pd.DataFrame(
        membership.probabilities, subject_index(posterior, classes), columns, copy=True
    )


def loo_subjects(posterior: Posterior) -> Elpd:
    classes, membership = require_classes(posterior, "loo_subjects()")
    index, parts = subject_index(posterior, classes), classes.subjects(posterior.design.rows)
    return loo_of_units(membership.log_densities, index, "subject", parts)
