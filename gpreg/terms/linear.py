"""The linear terms: their priors, and the standardised form in which solvers integrate them."""

from __future__ import annotations

from collections.abc import Sequence

import numpy as np

from gpreg._types import Floats
from gpreg.design import Design, Rows
from gpreg.families import Family
from gpreg.priors.distributions import Distribution
from gpreg.priors.parameter import Parameter
from gpreg.solvers.stacking import stacked_columns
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
    """Flat if the family allows. Otherwise normal, and `Linear` adds the intercepts' priors."""
    terms = {j: label for label, columns in design.linear_terms.items() for j in columns}
    parameters = []
    for submodel in design.submodels:
        own, span = family.scale_of(submodel.name), submodel.columns
        x, weights = design.rows.linear[:, span], design.response.weights
        scales = _moments(x, weights, submodel.has_constant, submodel.intercept)[1]
        for j, scale in enumerate(scales, span.start):
            name, intercept = design.coefficients[j], j < submodel.slopes.start
            if j >= submodel.slopes.stop:
                label = submodel.offset_label
                parameters.append(Parameter(name, "coefficient", label, 1.0, fixed=1.0))
                continue
            flat = own.vague_priors or intercept
            parameters.append(
                Parameter(
                    name,
                    "coefficient",
                    terms.get(j, name),
                    start=own.level if intercept else 0.0,
                    prior=None if flat else Distribution("norm", scale=SLOPE_SD * own.unit / scale),
                    scale=own.amplitude / scale,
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
        self.spans = [each.columns for each in design.submodels]
        self.owners = np.repeat(range(len(self.spans)), [s.stop - s.start for s in self.spans])

        # Centring a predictor's columns moves its intercept or, without one, all the cutpoints.
        self.intercepts = {
            k: slot
            for k, each in enumerate(design.submodels)
            if each.intercept and free[slot := each.columns.start] and normal[slot]
        }
        defaults = [k for k, slot in self.intercepts.items() if own[slot].name not in chosen]
        cutpoints = [slot for slot, each in enumerate(parameters) if each.kind == "cutpoint"]
        movable = all(
            parameters[slot].fixed is None
            and (parameters[slot].name not in chosen or parameters[slot].prior is None)
            for slot in cutpoints
        )
        self.moved_cutpoints = cutpoints if movable and not design.intercept else []
        self.may_centre = 0 in defaults or bool(self.moved_cutpoints)  # another term's columns
        self.centres, scales = np.empty((2, len(own)))
        for k, each in enumerate(design.submodels):
            centred = k in self.intercepts or bool(k == 0 and self.moved_cutpoints)
            self.centres[each.columns], scales[each.columns] = _moments(
                x[:, each.columns], response.weights, centred, each.intercept
            )
            if k in self.intercepts and k not in defaults:
                self.centres[self.sampled[self.owners[self.sampled] == k]] = 0
        self.centres[~free] = 0
        self.scales, owners = scales[self.integrated], self.owners[self.integrated]
        self.known = np.array([each.fixed or 0.0 for each in own])  # of the centred columns
        offset, columns, _ = self.split(rows)
        offsets = offset.reshape(len(self.spans), -1)
        self.transform = np.diag(1 / self.scales)
        places = {k: self.integrated.searchsorted(slot) for k, slot in self.intercepts.items()}
        for k, place in places.items():
            self.transform[place] -= (owners == k) * self.centres[self.integrated] / self.scales

        # Each prior is a row [r, t] with r'γ ~ N(t, 1).
        size = self.integrated.size
        priors = [
            np.append(self.transform[k], prior.loc) / prior.scale
            for k, j in enumerate(self.integrated.tolist())
            if (prior := own[j].prior) is not None
        ]
        self.level_priors: dict[int, Distribution] = {}  # by the intercept's slot
        for k in defaults:
            if not (scale := training.scales[k]).vague_priors:
                level = float(scale.level - np.average(offsets[k], weights=response.weights))
                sd = LEVEL_SD * scale.unit
                self.level_priors[self.intercepts[k]] = Distribution("norm", loc=level, scale=sd)
                priors.append(np.append(np.eye(size)[places[k]], level) / sd)
        prior_rows = np.reshape(priors, (len(priors), size + 1))

        # Solvers work with γ − origin. Least squares leaves them small numbers to square, and
        # Laplace's method wants a prior with mean zero.
        self.origin = np.zeros(size)
        if training.scales[0].vague_priors:
            first = slice(np.count_nonzero(owners == 0))
            self.origin[first] = _least_squares(columns[:, first], response.values - offsets[0])
        if not family.conjugate:
            left = prior_rows[:, -1] - prior_rows[:, :-1] @ self.origin
            self.origin += np.linalg.lstsq(prior_rows[:, :-1], left)[0]
        self.known[self.integrated] = self.origin / self.scales
        prior_rows[:, -1] -= prior_rows[:, :-1] @ self.origin
        self.prior = prior_rows.T @ prior_rows

    @property
    def fixed_counts(self) -> tuple[int, ...]:
        """How many columns solvers integrate for each linear predictor."""
        return tuple(np.bincount(self.owners[self.integrated], minlength=len(self.spans)).tolist())

    def split(self, rows: Rows) -> tuple[Floats, Floats, Floats]:
        """The known offset, the columns that solvers integrate, and the sampled columns.

        With several linear predictors, the first and the last are stacked.
        """
        x = np.subtract(rows.linear, self.centres, order="F")
        offset = np.concatenate([x[:, span] @ self.known[span] for span in self.spans])
        offset[: len(rows)] += rows.offset
        sampled = stacked_columns(x[:, self.sampled], self.owners[self.sampled], len(self.spans))
        columns = x if self.integrated.size == x.shape[1] else x[:, self.integrated]
        return offset, np.divide(columns, self.scales, out=columns), sampled

    def centring(self, values: Floats, predictor: int = 0) -> Floats:
        """How much lower centring the columns makes a linear predictor, for these coefficients."""
        return values[..., self.spans[predictor]] @ self.centres[self.spans[predictor]]

    def report(self, values: Floats, gamma: Floats) -> Floats:
        """Parameter vectors in the data's units, from a sampler's values and a solver's γ."""
        return self.report_change(values, gamma + self.origin)

    def report_change(self, values: Floats, gamma: Floats) -> Floats:
        """The linear part of `report`, which maps differences."""
        out = np.array(values)
        out[..., self.integrated] = gamma / self.scales
        for predictor in range(len(self.spans)):
            self.uncentre(out, self.centring(out, predictor), predictor)
        return out

    def uncentre(self, values: Floats, shift: Floats, predictor: int = 0) -> None:
        """Move the intercept or the cutpoints, for terms that centring had lowered by `shift`."""
        if predictor in self.intercepts:
            values[..., self.intercepts[predictor]] -= shift
        if predictor == 0:
            values[..., self.moved_cutpoints] += shift[..., None]
