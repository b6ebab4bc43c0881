"""The linear terms: their priors, and the standardised form in which solvers integrate them."""

from __future__ import annotations

from collections.abc import Sequence

import numpy as np

from gpreg._types import Floats
from gpreg.design import Design, Rows
from gpreg.families import Family
from gpreg.priors.distributions import Distribution
from gpreg.priors.parameter import Parameter
from gpreg.terms.base import Training

SLOPE_SD = 2.5  # the default for a standardised column, in the family's unit of η
LEVEL_SD = 5.0  # and for the linear terms at the columns' means
RIDGE = 1e-9  # as a share of a column's sum of squares


def _moments(x: Floats, weights: Floats, centred: bool, intercept: bool) -> tuple[Floats, Floats]:
    """The columns' centres and scales. Frequency weights count as repeated rows."""
    shares = weights / weights.sum()
    centres = shares @ x if centred else np.zeros(x.shape[1])
    if intercept:
        centres[0] = 0
    gaps = x - centres
    scales = np.sqrt(shares @ np.square(gaps, out=gaps))
    return centres, np.where(scales > 0, scales, 1)


def _least_squares(x: Floats, y: Floats) -> Floats:
    """By the normal equations, with a slight ridge that further rounds undo."""
    gram, solution = x.T @ x, np.zeros(x.shape[1])
    gram[np.diag_indices_from(gram)] += RIDGE * gram.diagonal() + 1e-300
    inverse = np.linalg.inv(gram)
    for _ in range(3):
        solution += inverse @ ((y - x @ solution) @ x)
    return solution


def coefficient_parameters(design: Design, family: Family) -> list[Parameter]:
    """Flat if the family allows. Otherwise normal, and `Linear` adds the intercept's prior."""
    terms = {j: label for label, columns in design.linear_terms.items() for j in columns}
    centred = design.intercept or family.has_cutpoints
    scales = _moments(design.rows.linear, design.response.weights, centred, design.intercept)[1]
    parameters, slope_sd = [], SLOPE_SD * family.unit
    for j, name in enumerate(design.coefficients):
        intercept = design.intercept and j == 0
        flat = family.vague_priors or intercept
        parameters.append(
            Parameter(
                name,
                "coefficient",
                terms.get(j, name),
                start=family.level if intercept else 0.0,
                prior=None if flat else Distribution("norm", scale=slope_sd / scales[j]),
                scale=family.amplitude / scales[j],
            )
        )
    return parameters


class Linear:
    """Sorts the coefficients by how they are inferred.

    Fixed ones join the offset. Those with a normal or flat prior are integrated out by the
    solver, as γ on standardised columns, with β = transform γ. The rest are sampled in θ.
    """

    def __init__(
        self, training: Training, parameters: Sequence[Parameter], chosen: set[str]
    ) -> None:
        """`chosen` names the parameters whose priors the user gave."""
        design, rows, response = training.design, training.rows, training.response
        x, family = rows.linear, training.family
        self.parameters = own = tuple(parameters[: x.shape[1]])
        free = np.array([each.fixed is None for each in own], bool)
        normal = np.array([each.prior is None or each.prior.name == "norm" for each in own], bool)
        self.integrated = np.flatnonzero(free & normal)
        self.sampled = np.flatnonzero(free & ~normal)

        # Centring the columns moves the intercept or, without one, all the cutpoints.
        has_intercept = bool(design.intercept and free[0] and normal[0])
        default_intercept = has_intercept and own[0].name not in chosen
        cutpoints = [slot for slot, each in enumerate(parameters) if each.kind == "cutpoint"]
        movable = all(
            parameters[slot].fixed is None
            and (parameters[slot].name not in chosen or parameters[slot].prior is None)
            for slot in cutpoints
        )
        self.moved_cutpoints = cutpoints if movable and not design.intercept else []
        self.centres, scales = _moments(
            x, response.weights, has_intercept or bool(self.moved_cutpoints), design.intercept
        )
        self.centres[~free] = 0
        if has_intercept and not default_intercept:
            self.centres[self.sampled] = 0
        self.has_intercept = has_intercept
        self.may_centre = default_intercept or bool(self.moved_cutpoints)  # another term's columns
        self.scales = scales[self.integrated]
        self.known = np.array([each.fixed or 0.0 for each in own])  # of the centred columns
        offset, columns, _ = self.split(rows)
        self.transform = np.diag(1 / self.scales)
        if has_intercept:
            self.transform[0] -= self.centres[self.integrated] / self.scales

        # Each prior is a row [r, t] with r'γ ~ N(t, 1).
        size = self.integrated.size
        priors = [
            np.append(self.transform[k], prior.loc) / prior.scale
            for k, j in enumerate(self.integrated.tolist())
            if (prior := own[j].prior) is not None
        ]
        self.level_prior: Distribution | None = None
        if default_intercept and not family.vague_priors:
            level = family.level - np.average(offset, weights=response.weights)
            self.level_prior = Distribution("norm", loc=float(level), scale=LEVEL_SD * family.unit)
            priors.append(np.append(np.eye(size)[0], level) / self.level_prior.scale)
        prior_rows = np.reshape(priors, (len(priors), size + 1))

        # Solvers work with γ − origin. Least squares leaves them small numbers to square, and
        # Laplace's method wants a prior with mean zero.
        if family.conjugate:
            self.origin = _least_squares(columns, response.values - offset)
        else:
            self.origin = np.linalg.lstsq(prior_rows[:, :-1], prior_rows[:, -1])[0]
        self.known[self.integrated] = self.origin / self.scales
        prior_rows[:, -1] -= prior_rows[:, :-1] @ self.origin
        self.prior = prior_rows.T @ prior_rows

    def split(self, rows: Rows) -> tuple[Floats, Floats, Floats]:
        """The known offset, the columns that solvers integrate, and the sampled columns."""
        x = np.subtract(rows.linear, self.centres, order="F")
        offset, sampled = rows.offset + x @ self.known, x[:, self.sampled]
        columns = x if self.integrated.size == x.shape[1] else x[:, self.integrated]
        return offset, np.divide(columns, self.scales, out=columns), sampled

    def report(self, values: Floats, gamma: Floats) -> Floats:
        """Parameter vectors in the data's units, from a sampler's values and a solver's γ."""
        return self.report_change(values, gamma + self.origin)

    def report_change(self, values: Floats, gamma: Floats) -> Floats:
        """The linear part of `report`, which maps differences."""
        out = np.array(values)
        out[..., self.integrated] = gamma / self.scales
        self.uncentre(out, out[..., : self.centres.size] @ self.centres)
        return out

    def uncentre(self, values: Floats, shift: Floats) -> None:
        """Move the intercept or the cutpoints, for terms that centring had lowered by `shift`."""
        if self.has_intercept:
            values[..., 0] -= shift
        values[..., self.moved_cutpoints] += shift[..., None]
