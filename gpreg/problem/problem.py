"""A design with its family, kernels and priors: everything that defines the posterior."""

from __future__ import annotations

from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass, field, fields, replace
from functools import cached_property
from typing import Any, Self

import numpy as np

from gpreg._cython.mcmc.offset import Offset
from gpreg._cython.priors.joint_prior import JointPrior
from gpreg._cython.solvers.stacked import positive_definite
from gpreg._types import Floats, Integers, Mask
from gpreg.design import Design, Rows
from gpreg.errors import DataError, FormulaError
from gpreg.families import Family
from gpreg.kernels.reference import Reference, reference_prior
from gpreg.missing.incomplete import covariate_models
from gpreg.priors import Parameter, ParameterSpace, apply_priors
from gpreg.problem.linear_predictor import LinearPredictor
from gpreg.problem.ties import rows_to_count
from gpreg.solvers.bases.base import DrawnBasis
from gpreg.solvers.plan import Plan
from gpreg.solvers.planner import Planner
from gpreg.solvers.process import Process
from gpreg.terms.base import Training
from gpreg.terms.linear import Linear, coefficient_parameters
from gpreg.terms.registry import terms_of

Priors = Mapping[str, Any] | str | None
LEAST_CURVATURE = 1e-6  # for a linear predictor of amplitude 1
FEWEST_COMPLETE = 8  # rows, for the modes to be sought on the complete ones alone


@dataclass(frozen=True, eq=False)
class Problem(Training):
    """`parameters` lists the coefficients, each term's, the covariate models' and the family's."""

    priors: Priors
    solver: str
    eta: LinearPredictor
    parameters: tuple[Parameter, ...]
    covariate_slots: slice
    pinned: set[str]  # the parameters that the formula itself fixes
    chosen: set[str]  # and those whose priors the user gave
    reference: Reference | None
    space: ParameterSpace  # of θ
    # What updates draw, in their order. It is no longer among the processes.
    drawn: tuple[DrawnBasis, ...] = field(default=(), kw_only=True)

    @staticmethod
    def of(design: Design, priors: Priors, solver: str, impute: bool = True) -> Problem:
        if not (priors is None or isinstance(priors, Mapping) or priors == "reference"):
            raise FormulaError(
                f"priors must be None, 'reference' or a dict by parameter name, not {priors!r}."
            )
        family = design.response.family(design.response, design.rows.offset)
        given = priors if isinstance(priors, Mapping) else {}
        used = rows_to_count(design, family, isinstance(given.get("sigma"), int | float))
        training = _training(design, family, used, tuple(given), impute)
        covariates = training.covariates

        defaults = coefficient_parameters(design, family)
        terms = terms_of(training, len(defaults))
        defaults += [each for term in terms for each in term.parameters]
        modelled = covariates.parameters if covariates else []
        covariate_slots = slice(len(defaults), len(defaults) + len(modelled))
        defaults += [*modelled, *family.parameters(design.intercept)]
        parameters = apply_priors(defaults, given) if given else defaults
        pinned = {
            old.name
            for old, new in zip(defaults, parameters, strict=True)
            if old.fixed is not None and old.fixed == new.fixed
        }
        chosen = {
            each.name
            for each in parameters
            if any(each.name == key or each.name.startswith(f"{key}[") for key in given)
        }
        if priors == "reference":
            parameters = [
                p if p.kind == "covariate" else replace(p, prior=None) for p in parameters
            ]

        linear = Linear(training, parameters, chosen)
        terms = tuple(term.under(parameters, chosen, linear.may_centre) for term in terms)
        eta = LinearPredictor.of(linear, terms, training)
        if len(design.submodels) > 1:
            _refuse_beside_others(eta, design)
        if covariates:
            covariates = covariates.with_priors(parameters[covariate_slots], chosen)
            training = replace(training, covariates=covariates)
        reference = _reference_prior(eta, training, parameters) if priors == "reference" else None
        # θ leaves out what the solver integrates and what has an update of its own.
        searched = list(parameters)
        latent = np.flatnonzero([each.kind == "latent" for each in parameters])
        updated = (term.updated_slots for term in eta.terms)
        for slot in np.r_[linear.integrated, covariate_slots, latent, *updated]:
            searched[slot] = replace(searched[slot], fixed=searched[slot].start)
        return Problem(
            **_fields(training),
            priors=priors,
            solver=solver,
            eta=eta,
            parameters=tuple(parameters),
            covariate_slots=covariate_slots,
            pinned=pinned,
            chosen=chosen,
            reference=reference,
            space=ParameterSpace(searched),
        )

    @property
    def predictors(self) -> int:
        """How many linear predictors η stacks."""
        return len(self.design.submodels)

    @property
    def linear(self) -> Linear:
        return self.eta.linear

    @property
    def processes(self) -> tuple[Process, ...]:
        return self.eta.processes

    @property
    def offset(self) -> Floats:
        return self.eta.split[0]

    @property
    def columns(self) -> Floats:
        return self.eta.split[1]

    @property
    def fixed_prior(self) -> Floats:
        return self.eta.fixed_prior

    @cached_property
    def centred(self) -> Floats:
        return self.response.values - self.offset

    @cached_property
    def kinds(self) -> np.ndarray:
        return np.array([each.kind for each in self.parameters], str)

    @cached_property
    def shifts_eta(self) -> Mask:
        """Which parameters act on η directly: the coefficients, and those of the offset's terms."""
        shifts = self.kinds == "coefficient"
        for term in self.eta.offset_terms:
            shifts[term.slots] = True
        return shifts

    @property
    def family_slots(self) -> slice:
        return slice(self.covariate_slots.stop, len(self.parameters))

    @cached_property
    def latent_slots(self) -> Integers:
        """Of the levels of the family's own curves, which are neither in θ nor reported."""
        return np.flatnonzero(self.kinds == "latent")

    def at(self, rows: Rows) -> Self:
        """With other values in the same rows."""
        return self._with(self.eta.at(rows))

    def completed(self, gaps: Floats) -> Self:
        """With these values in the gaps."""
        return self.at(self.design.complete(self.rows, gaps))

    def shifted(self, effect: Floats) -> Self:
        """With this added to the offset."""
        return self._with(self.eta.shifted(effect))

    def drawing(self, bases: Sequence[DrawnBasis]) -> Self:
        """With these bases' processes, and their `slots`, left to an update of their own."""
        searched, held = list(self.space.parameters), [each.process for each in bases]
        for slot in (slot for each in bases for slot in each.slots):
            searched[slot] = replace(searched[slot], fixed=searched[slot].start)
        eta = replace(self.eta, processes=tuple(p for p in self.processes if p not in held))
        return self._with(eta, space=ParameterSpace(searched), drawn=(*self.drawn, *bases))

    def extended(self, design: Design) -> Self:
        """On a design that has further rows, with the same parameters, priors and scales."""
        used = self.used
        if not isinstance(used, slice):
            used = rows_to_count(design, self.family, fixed_noise=False)
        own = self.parameters[self.covariate_slots]
        training = _training(design, self.family, used, self.chosen, bool(self.covariates), own)
        eta = LinearPredictor.of(self.linear, self.eta.terms, training)
        return replace(self, eta=eta, **_fields(training))

    def sample_of(self, rows: Integers) -> Self:
        """On some of the rows, with a weak prior in case those lack a factor's level."""
        amplitudes = np.repeat([each.amplitude for each in self.scales], self.linear.fixed_counts)
        ridge = np.append(1 / (100 * amplitudes) ** 2, 0)
        eta = replace(self.eta.take(rows), fixed_prior=self.fixed_prior + np.diag(ridge))
        return self._with(eta, response=self.response.take(rows), missing=self.missing[rows])

    def weighted(self, factors: Floats) -> Self:
        """With the rows' weights multiplied by these."""
        weights = factors * self.response.weights
        return replace(self, response=replace(self.response, weights=weights))

    def discounting(self, rows: Mask) -> Self:
        """With these rows telling next to nothing, as a gap's starting value may be far out."""
        return self.weighted(np.where(rows, 1e-4, 1))

    def complete_cases(self) -> Self:
        """Without the incomplete rows, unless too few would be left."""
        complete = np.flatnonzero(~self.missing.any(axis=1))
        enough = FEWEST_COMPLETE + self.columns.shape[1] <= complete.size < len(self.rows)
        return self.sample_of(complete) if enough else self

    def _with(self, eta: LinearPredictor, **changes: Any) -> Self:
        return replace(self, eta=eta, rows=eta.rows, **changes)

    def for_optimiser(self, method: str) -> Problem:
        """Without covariate models and, unless for "map", with only fixed values and penalties."""
        if self.missing.any():
            names = [gap.name for gap in self.design.gaps if np.isnan(gap.values).any()]
            raise DataError(
                f"method={method!r} cannot impute the missing values of {', '.join(names)}. Use "
                "method='mcmc', or missing='drop' to leave out the "
                f"{self.missing.any(axis=1).sum():,} incomplete rows."
            )
        priors = self.priors
        if method != "map":
            chosen = [each for each in self.parameters if each.name in self.chosen]
            priors = {each.name: each.fixed for each in chosen if each.fixed is not None}
            priors |= {p.name: p.prior for p in chosen if p.penalised and p.fixed is None}
        if isinstance(priors, Mapping):
            priors = {key: prior for key, prior in priors.items() if not key.startswith("mi(")}
        if not (self.priors or self.covariates):
            return self
        return Problem.of(self.design, priors, self.solver, impute=False)

    @cached_property
    def penalties(self) -> ParameterSpace | None:
        """θ, with only those priors that every method keeps."""
        parameters = self.space.parameters
        if not any(each.penalised for each in parameters):
            return None
        return ParameterSpace([p if p.penalised else replace(p, prior=None) for p in parameters])

    def joint_prior(self) -> JointPrior:
        return self.reference.compile() if self.reference else JointPrior()

    def compile_offset(self, completed: Floats | None = None) -> Offset:
        gaps = np.asfortranarray(self.rows.gaps) if completed is None else completed
        return self.eta.compile_offset(self, gaps)

    def family_slot(self, name: str) -> int:
        """Where one of the family's `parameter_names` stands among the parameters."""
        return int(self.family_slots.start) + self.family.parameter_names.index(name)

    @property
    def least_curvature(self) -> float:
        """Pseudo-observations' precisions stay above this, though a likelihood may be convex."""
        return LEAST_CURVATURE / self.family.amplitude**2

    def floored(self, curvatures: Floats) -> Floats:
        """The same for all of η: a likelihood's negated second derivatives, as precisions."""
        if curvatures.size > self.offset.size:
            return positive_definite(curvatures, self._floors[:, 0].copy())
        return np.maximum(curvatures.reshape(self.predictors, -1), self._floors).ravel()

    @cached_property
    def _floors(self) -> Floats:
        return np.array([[LEAST_CURVATURE / each.amplitude**2] for each in self.scales])

    @property
    def units(self) -> Floats:
        """Of η, for each of the `columns`."""
        return np.repeat([each.unit for each in self.scales], self.linear.fixed_counts)

    @property
    def columns_move(self) -> bool:
        """Whether a plan's columns can differ between draws, by imputed values or multipliers."""
        return bool(self.covariates or self.eta.moving_processes)

    @property
    def unchanging(self) -> bool:
        """Whether solvers observe one response, with one set of weights, throughout a fit."""
        return (
            self.family.conjugate
            and not any(each.layout.constrained for each in self.processes)
            and not (self.offset_varies or self.columns_move)
            and not (self.eta.updated_terms or self.drawn)
        )

    def summarises(self, plan: Plan) -> bool:
        return self.unchanging and plan.condenses and not plan.drawn

    @property
    def offset_varies(self) -> bool:
        return bool(self.linear.sampled.size or self.eta.offset_terms)

    @cached_property
    def offset_slots(self) -> Integers:
        """The parameters of θ that act through the offset."""
        own = [slot for term in self.eta.offset_terms for slot in np.r_[term.slots]]
        return np.append(self.linear.sampled, self.space.free[np.isin(self.space.free, own)])

    def offset_slopes(self, values: Floats) -> Floats:
        """The offset's derivatives in each of those: (slots, rows)."""
        return self.eta.offset_slopes(values, self.offset_slots)

    def planner(self, tolerance: float, evaluations: int = 1, draws: bool = True) -> Planner:
        """For a fit that will try about so many θ."""
        evaluations = evaluations if self.space.free.size else 1
        weights = self.response.weights if self.unchanging else None
        options = self.solver, tolerance, evaluations, self.unchanging
        held = frozenset(range(len(self.parameters))).difference(self.space.free.tolist())
        switchable = next((each.term for each in self.processes if each.layout.reads_list), None)
        return Planner(
            self.processes, self.columns, self.fixed_prior, *options, weights=weights, held=held,
            switchable=switchable, fixed_counts=self.linear.fixed_counts, draws=draws,
        )  # fmt: skip

    def adopt(self, plan: Plan) -> Plan:
        """The same representation, on this problem's rows."""
        return plan.on(self.processes, self.columns, self.fixed_prior)

    def centre(self, draws: Floats) -> Floats:
        """One parameter vector that stands for these: their medians."""
        centre = np.median(draws, axis=0)
        for term in self.eta.terms:
            term.settle(centre, draws)
        return centre

    def notes(self) -> list[str]:
        notes = self.covariates.notes() if self.covariates else []
        if copies := len(self.design.rows) - len(self.rows):
            notes.append(
                f"Exact copies of other rows ({copies}) are counted once, "
                "since they would drive sigma to zero."
            )
        return notes

    def prior_text(self) -> dict[str, str]:
        text = {}
        for slot, each in enumerate(self.parameters):
            if each.kind in ("state", "latent"):  # which updates keep there, for others to read
                continue
            if each.fixed is not None:
                text[each.name] = f"fixed at {each.fixed:.4g}"
            elif self.reference and each.kind != "coefficient":
                text[each.name] = "reference"
            elif slot in self.linear.level_priors:
                text[each.name] = f"{self.linear.level_priors[slot]} at the covariates' means"
            else:
                text[each.name] = str(each.prior or "flat")
        for term in self.eta.terms:
            text |= term.prior_text()
        return text | (self.covariates.prior_text() if self.covariates else {})


def needing_one_predictor(eta: LinearPredictor, design: Design) -> list[str]:
    """The terms whose own methods of fitting know of one linear predictor only."""
    labels = [term.label for term in eta.terms if term.updates_offset]
    labels += dict.fromkeys(each.term for each in eta.moving_processes)
    return labels + [term.label for term in design.spec.terms if term.penalty]


def _refuse_beside_others(eta: LinearPredictor, design: Design) -> None:
    for label in needing_one_predictor(eta, design):
        raise FormulaError(
            f"{label} cannot be in a model with several linear predictors, since it is fitted by a "
            "method of its own."
        )


def _training(
    design: Design,
    family: Family,
    used: Integers | slice,
    given: Collection[str],
    impute: bool,
    priors: Sequence[Parameter] | None = None,
) -> Training:
    """`priors` are those of the covariate models, if they are known already."""
    rows, covariates = design.rows.take(used), None
    missing = np.isnan(rows.gaps)
    if design.gaps and impute:
        covariates = covariate_models(design, used, rows, given)
        covariates = covariates if priors is None else covariates.with_priors(priors, {*given})
        rows = design.complete(rows, covariates.initial)
    response = design.response.take(used)
    return Training(design, family, used, rows, response, missing, covariates, given)


def _fields(training: Training) -> dict[str, Any]:
    return {each.name: getattr(training, each.name) for each in fields(training)}


def _reference_prior(
    eta: LinearPredictor, training: Training, parameters: Sequence[Parameter]
) -> Reference:
    """From the complete rows, so that it does not move with the imputed values."""
    plain = len(eta.terms) == len(eta.processes) == 1 and eta.processes[0].layout.is_plain
    if not training.family.conjugate or not plain or eta.updated_terms:
        raise FormulaError(
            "priors='reference' is defined for a Gaussian response with one plain gp() term. "
            "Leave priors out for the defaults."
        )
    (process,), complete = eta.processes, ~training.missing.any(axis=1)
    columns, weights = eta.split[1][complete], training.response.weights[complete]
    if np.linalg.matrix_rank(columns) < columns.shape[1]:
        raise DataError(
            "priors='reference' needs the complete rows to determine every coefficient."
        )
    return reference_prior(process.layout, process.x[complete], columns, weights, tuple(parameters))
