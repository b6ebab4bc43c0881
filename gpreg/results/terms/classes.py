"""The subjects' latent classes."""

from __future__ import annotations

from typing import TYPE_CHECKING

import numpy as np
import pandas as pd

from gpreg.errors import NotAvailableError

if TYPE_CHECKING:
    from gpreg.design.arrays import Classes
    from gpreg.posterior.classes.membership import Membership
    from gpreg.posterior.posterior import Posterior


def require_classes(posterior: Posterior, what: str) -> tuple[Classes, Membership]:
    if not (posterior.design.classes and posterior.membership):
        raise NotAvailableError(f"{what} needs a term such as gp(t, by=latent(id, k=3)).")
    return posterior.design.classes, posterior.membership


def subject_index(posterior: Posterior, classes: Classes) -> pd.Index:
    grouping = posterior.design.encoder.subjects[classes.group].grouping
    return pd.Index(grouping.levels, name=grouping.name, tupleize_cols=False)


def membership_table(posterior: Posterior) -> pd.DataFrame:
    classes, membership = require_classes(posterior, "membership")
    columns = pd.Index(list(classes.levels), name=classes.column)
    return pd.DataFrame(
        membership.probabilities, subject_index(posterior, classes), columns, copy=True
    )


def class_table(posterior: Posterior) -> pd.DataFrame:
    """For each class: the subjects whose likeliest it is, and their mean probability of it."""
    classes, membership = require_classes(posterior, "A table of classes")
    own = pd.Series(membership.probabilities.max(axis=1)).groupby(membership.likeliest + 1)
    table = pd.DataFrame({"subjects": own.size(), "certainty": own.mean()}).reindex(classes.levels)
    edf = np.array([posterior.edf()[label] for label in classes.curves])
    return table.fillna({"subjects": 0}).assign(edf=edf)
