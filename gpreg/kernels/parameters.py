"""The parameters of a gp() term: their names, slots and default priors.

Every prior is proper and follows the data's units. A length-scale's has a power tail on each
side: heavy above, for irrelevant inputs, and lighter below, where a long series has the data to
overcome it and a flat truth would otherwise pass its noise off as signal.
"""

from __future__ import annotations

from collections import Counter
from dataclasses import replace
from math import inf, log, sqrt

import numpy as np

from gpreg._types import Floats
from gpreg.design.arrays import GPTerm
from gpreg.errors import FormulaError
from gpreg.formula.kernels import check_input_count
from gpreg.formula.spec import KernelFactor
from gpreg.kernels.layout import FactorLayout, KernelLayout, ProductLayout
from gpreg.kernels.surface import SurfaceLayout
from gpreg.priors.distributions import Distribution
from gpreg.priors.parameter import Parameter

SHAPE_NAMES = {"matern": "nu", "powexp": "gamma", "rq": "alpha", "periodic": "period"}
LOG_SPREAD = 0.7  # the scale of the logistic prior on the log of a shape
SHORT_TAIL, LONG_TAIL = 2.5, 1.25  # P(ℓ < t) falls as t^2.5, and P(ℓ > t) as t^−1.25
GRADUAL_POWER = 1.5  # for a gradual curve, log P(ℓ < t) falls as −t^−1.5
GULF = 2
LARGEST_NU = 100  # beyond it the Bessel function overflows at distances that matter


def kernel_layout(
    term: GPTerm, x: Floats, first_slot: int, amplitude: float
) -> tuple[KernelLayout, list[Parameter]]:
    """Lay out the kernel of `term` for training inputs x (n, d) and a curve of size `amplitude`.

    The parameters take consecutive slots from `first_slot`: length-scales and linear variances,
    then sds, then shapes.
    """
    d, grouped = len(term.inputs), term.group is not None
    centre = np.zeros(x.shape[1])
    if term.grid is not None:
        grid = term.grid[:, None] - term.grid.mean()
        curves, over = np.split(x, [grid.size], axis=1)
        names, points = (term.own_axis, *term.inputs[grid.size :]), grid
        if over.size:  # only the spread along each axis matters
            centre[-1], rows = over.mean(), max(grid.size, len(x))
            points = np.column_stack([np.resize(grid, rows), np.resize(over, rows)])
        size = sqrt(np.square(np.abs(curves).sum(axis=1)).mean())
        of_beta = replace(term, inputs=names, scales=names)
        summands, parameters = _summands(of_beta, points, first_slot, amplitude / size)
        return (SurfaceLayout if over.size else KernelLayout)(
            summands, centre, grid=grid
        ), parameters
    centre[:d] = x[:, :d].mean(axis=0)
    if term.by and (present := x[:, d] != 0).any():
        amplitude /= sqrt(np.square(x[present, d]).mean())
    summands, parameters = _summands(term, x[:, :d], first_slot, amplitude)
    return KernelLayout(summands, centre, term.by, grouped), parameters


def _summands(
    term: GPTerm, x: Floats, first_slot: int, amplitude: float
) -> tuple[tuple[ProductLayout, ...], list[Parameter]]:
    factors = [factor for product in term.kernel for factor in product]
    check_input_count(term.kernel, len(term.inputs), term.label)
    for factor in factors:
        _check(term, factor)
    labels = _numbered([factor.name for factor in factors])
    # The columns of a curve share a length-scale, as if they were one input.
    shared = {name: k for k, name in enumerate(dict.fromkeys(term.scales))}
    owners = [shared[name] for name in term.scales]
    variances = np.asarray(np.bincount(owners, _variances(x)), float)
    term = replace(term, inputs=tuple(shared), scales=tuple(shared))
    members = iter(range(len(factors)))
    products = [[next(members) for _ in product] for product in term.kernel]

    # Each group is the parameters of one name that belong to one factor or summand, its owner.
    groups: list[tuple[str, list[Parameter]]] = []

    def allocate(owner: str, group: list[Parameter]) -> int:
        slot = first_slot + sum(len(earlier) for _, earlier in groups)
        groups.append((owner, group))
        return slot

    slots: dict[int, tuple[int, ...]] = {}
    for product in products:
        for f in product:
            if factors[f].name == "linear":
                group = _linear_variances(term, variances, amplitude, alone=len(product) == 1)
            else:
                group = _lengthscales(term, variances, unitless=factors[f].name == "periodic")
            first = allocate(labels[f], group)
            slots[f] = tuple(first + q % len(group) for q in owners)
    sd_slots = [
        None
        if [factors[f].name for f in product] == ["linear"]
        else allocate("*".join(labels[f] for f in product), [sd_parameter(term, amplitude)])
        for product in products
    ]
    shape_slots = [
        allocate(label, [_shape(term, factor, variances)]) if factor.name in SHAPE_NAMES else None
        for factor, label in zip(factors, labels, strict=True)
    ]
    summands = tuple(
        ProductLayout(
            tuple(FactorLayout(factors[f].name, slots[f], shape_slots[f]) for f in product), sd_slot
        )
        for product, sd_slot in zip(products, sd_slots, strict=True)
    )
    return summands, _with_full_names(term, groups)


def gulf_limits(gaps: Floats) -> Floats:
    """For each column of the gaps between sorted values, the width above which one is a gulf.

    A far value or a distant cluster says nothing about how fast the curve bends among the rest. A
    gulf is one of a few gaps that are each GULF times as wide as all the narrower ones together.
    """
    widths = np.sort(gaps, axis=0)
    narrower = GULF * (np.cumsum(widths, axis=0) - widths)
    few = np.arange(len(gaps))[::-1, None] < np.count_nonzero(gaps, axis=0) // 5
    return np.asarray(narrower.min(axis=0, where=few & (widths > narrower), initial=inf))


def _variances(x: Floats) -> Floats:
    """Of each column, once any gulf between its values has been narrowed."""
    gaps = np.diff(np.sort(x, axis=0), axis=0)
    limits = gulf_limits(gaps)
    narrowed = np.vstack([np.zeros(x.shape[1]), np.minimum(gaps, limits).cumsum(axis=0)])
    return np.where(limits < inf, narrowed.var(axis=0), x.var(axis=0))


def _check(term: GPTerm, factor: KernelFactor) -> None:
    if factor.name == "matern" and (factor.shape is None or factor.shape > LARGEST_NU):
        raise FormulaError(
            f"{term.label}: the matern kernel needs a smoothness of at most {LARGEST_NU}, such as "
            "nu=1.5. Its limit for large nu is kernel='se'."
        )


def _numbered(names: list[str]) -> list[str]:
    """Tell repeated names apart: se_1, periodic, se_2."""
    return [
        name if names.count(name) == 1 else f"{name}_{names[: i + 1].count(name)}"
        for i, name in enumerate(names)
    ]


def _with_full_names(term: GPTerm, groups: list[tuple[str, list[Parameter]]]) -> list[Parameter]:
    """Put the term's label before each name, and the owner's too where several have that name."""
    stems = [group[0].name.partition("[")[0] for _, group in groups]
    owners = Counter(stems)
    parameters = []
    for stem, (owner, group) in zip(stems, groups, strict=True):
        prefix = term.label if owners[stem] == 1 else f"{term.label}.{owner}"
        parameters += [replace(p, name=f"{prefix}.{p.name}") for p in group]
    return parameters


def _log_logistic(
    term: GPTerm, name: str, kind: str, median: float, spread: float = LOG_SPREAD
) -> Parameter:
    prior = Distribution("fisk", (1 / spread,), scale=float(median))
    return Parameter(name, kind, term.term, float(median), prior, lower=0.0, upper=inf)


def lengthscale_prior(median: float, short_tail: float = SHORT_TAIL) -> Distribution:
    power = short_tail / LONG_TAIL
    scale = median * (2 ** (1 / power) - 1) ** (1 / LONG_TAIL)
    return Distribution("burr", (LONG_TAIL, power), scale=scale)


def gradual(parameter: Parameter) -> Parameter:
    """For a curve that outliers would sway, such as a spread's. The prior keeps its median.

    Heavy tails make any stretch of rows look unlike the next, so the likelihood can rise as 1/ℓ
    where the curve is in truth constant. The log of this prior falls faster than that.
    """
    if parameter.kind != "lengthscale" or parameter.prior is None:
        return parameter
    scale = parameter.start * log(2) ** (1 / GRADUAL_POWER)
    prior = Distribution("invweibull", (GRADUAL_POWER,), scale=scale)
    return replace(parameter, prior=prior, penalised=True)


def _lengthscale(term: GPTerm, name: str, median: float) -> Parameter:
    return Parameter(name, "lengthscale", term.term, median, lengthscale_prior(median), lower=0.0)


def _lengthscales(term: GPTerm, variances: Floats, unitless: bool) -> list[Parameter]:
    # The median grows as √d, so that the typical scaled distance is the same for any d.
    if unitless:
        variances = np.ones_like(variances)
    if not term.ard or len(variances) == 1:
        return [_lengthscale(term, "lengthscale", sqrt(variances.sum()))]
    return [
        _lengthscale(term, f"lengthscale[{name}]", sqrt(len(variances) * variance))
        for name, variance in zip(term.inputs, variances, strict=True)
    ]


def _linear_variances(
    term: GPTerm, variances: Floats, amplitude: float, alone: bool
) -> list[Parameter]:
    # At `units` the kernel's mean variance is 1. A product keeps them there, as it has an sd.
    if term.ard or len(variances) == 1 or not alone:
        names = [f"variance[{name}]" for name in term.inputs]
        units = (1 / (len(variances) * variances)).tolist()
    else:
        names, units = ["variance"], [float(1 / variances.sum())]
    return [
        _log_logistic(term, name, "variance", amplitude**2 * unit, spread=1.0)
        if alone
        else Parameter(name, "variance", term.term, unit, fixed=unit, lower=0.0)
        for name, unit in zip(names, units, strict=True)
    ]


def sd_parameter(term: GPTerm, amplitude: float, name: str = "sd") -> Parameter:
    prior = Distribution("halft", (3.0,), scale=amplitude)
    return Parameter(name, "sd", term.term, 0.75 * amplitude, prior, lower=0.0)


def _shape(term: GPTerm, factor: KernelFactor, variances: Floats) -> Parameter:
    name = SHAPE_NAMES[factor.name]
    upper = {"gamma": 2.0, "nu": float(LARGEST_NU)}.get(name, inf)
    if (given := factor.shape) is not None:
        return Parameter(name, "shape", term.term, given, fixed=given, lower=0.0, upper=upper)
    if name == "gamma":
        prior = Distribution("beta", (2.0, 1.0), scale=upper)
        return Parameter(name, "shape", term.term, 1.5, prior, lower=0.0, upper=upper)
    return _log_logistic(term, name, "shape", sqrt(variances.mean()) if name == "period" else 2.0)
