"""`gp(..., select=True)`: a spike and slab on the relevance of each input.

An input is either left out of the kernel, or has a length-scale ℓ, in units of its own sd, with
log ℓ ~ N(log `lengthscale`, SLAB_SPREAD²). To solvers the term is a process like any other, whose
kernel finds a list of the included inputs among the parameters. So a draw takes memory for the
inputs that it could include, and not for the thousands that it leaves out.
"""

from __future__ import annotations

import ast
from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from math import ceil, exp, log2, pi, sqrt
from typing import Any, Self

import numpy as np
import pandas as pd
from scipy.special import ndtri

from gpreg._types import Floats, Integers, Mask, Matrix
from gpreg.design import GPTerm
from gpreg.design.processes import TermLearner
from gpreg.errors import DataError, FormulaError, NotAvailableError, suggest
from gpreg.formula.expression import called_name
from gpreg.formula.kernels import SHAPE_OPTIONS
from gpreg.formula.options import read_options
from gpreg.formula.penalty import PENALTY_OPTIONS, has_relevances
from gpreg.formula.reader import Reader
from gpreg.formula.spec import Action, CurveSpec
from gpreg.kernels import KernelLayout, kernel_layout
from gpreg.kernels.parameters import lengthscale_prior
from gpreg.kernels.pools import Pools
from gpreg.missing.incomplete import imputed_inputs
from gpreg.priors import Distribution, Parameter
from gpreg.terms.base import Training
from gpreg.terms.gp import GP, GPSpec
from gpreg.terms.spike_slab.options import SelectionSpec, read_selection
from gpreg.terms.spike_slab.selection import MOST_STRUCTURED, Averaged, Selection, Units

OPTIONS = ("select", "structure", "expected", "pool")
GP_OPTIONS = ("kernel", "ard", "name", "by", "group", *SHAPE_OPTIONS, *PENALTY_OPTIONS)
MOST_INCLUDED, ROOM = 100, 4  # inputs in one model, or so many times those expected if more
SLAB_SPREAD = 1.0
MOST_POOLED = 512  # inputs in one pool
SEPARATED = 3  # the median sd for classes that separate, in large effects
ODDS_SPREAD = 1.2  # the prior sd of the log odds of inclusion
REFUSALS: dict[Action, tuple[type[Exception], str]] = {
    "optimise": (
        FormulaError,
        "select=True averages over sets of inputs, so it needs method='mcmc' and no penalty. To "
        "select by optimisation, give penalty= in its place.",
    ),
    "simulate": (
        FormulaError,
        "simulate() takes given length-scales, so write the inputs that matter in a gp() without "
        "select=True. Model.sample_prior() draws them from the prior instead.",
    ),
    "condition": (
        NotAvailableError,
        "condition() cannot update a fit with select=True, since new rows change which inputs "
        "are selected. Refit with them instead.",
    ),
    "marginal_dic": (
        NotAvailableError,
        "With select=True there is no one model to plug in to dic(kind='marginal'); use "
        "'conditional'.",
    ),
}


@dataclass(frozen=True, kw_only=True)
class SelectedGPSpec(GPSpec, SelectionSpec):
    # Whether each chosen input brings in those most correlated with it. None: wherever it can.
    pool: bool | None

    @classmethod
    def read(cls, reader: Reader, call: ast.Call) -> Any:
        own = [keyword for keyword in call.keywords if keyword.arg in OPTIONS]
        if called_name(call) != "gp" or not own:
            return None
        others = [keyword for keyword in call.keywords if keyword not in own]
        for key in {keyword.arg for keyword in others}.difference(GP_OPTIONS, [None]):
            hint = suggest(key, [*OPTIONS, *GP_OPTIONS])
            raise FormulaError(f"With {own[0].arg}=, gp() has no option {key!r}. {hint}")
        plain = GPSpec.read(reader, ast.Call(call.func, call.args, others))
        options = read_options(ast.Call(call.func, [], own), OPTIONS, reader.context)
        for key in options.keys() & {"select", "pool"}:
            if not isinstance(given := options[key], bool):
                raise FormulaError(
                    f"In {plain.label}, {key}= must be True or False, not {given!r}."
                )
        if options.get("select"):
            selection = read_selection(options, plain.label, "none")
            return cls(**vars(plain), **selection, pool=options.get("pool"))._checked()
        for key in options.keys() - {"select"}:
            raise FormulaError(f"In {plain.label}, {key}= needs select=True.")
        return plain

    def _checked(self) -> Self:
        if self.penalty:
            raise FormulaError(f"In {self.label}, give select=True or penalty=, but not both.")
        curves = self.flinear or any(isinstance(each, CurveSpec) for each in self.inputs)
        if curves or not (self.ard and has_relevances(self.kernel)):
            raise FormulaError(
                f"In {self.label}, select=True needs one length-scale for each input: ard=True, "
                "no curve(), and a single kernel other than 'linear' or 'periodic'. Put the rest "
                "in terms of their own."
            )
        return self

    def is_readable(self) -> bool:
        structure = read_selection(self.selection_options, self.label, "none")["structure"]
        return self._checked().structure == structure

    def learn(self, learner: TermLearner) -> None:
        if any(gp.term == self.label for gp in learner.gps):
            raise FormulaError(f"Two terms are called {self.label}. Give each its own name=.")
        super().learn(learner)
        self.check_units(len(learner.gps[-1].inputs))

    def require(self, action: Action) -> None:
        error, message = REFUSALS[action]
        raise error(message)


@dataclass(frozen=True, eq=False)
class SelectedGP(GP, Selection):
    """After a selection's parameters come the size of any pools, each process's sd and any shape,
    and then the list: the chosen inputs' columns, and their 1/ℓ in the data's units, padded with
    zeros."""

    spreads: Floats  # each input's sd
    ranked: Integers  # the inputs, from the one that by itself explains most of the response

    heading = "GP terms"

    @classmethod
    def of(cls, spec: SelectedGPSpec, training: Training, first: int) -> Self:
        design = training.design
        if sum(isinstance(each, SelectionSpec) for each in design.spec.terms) > 1:
            raise FormulaError(
                "A model takes one term that selects, by select=True or by spike_slab(), in one "
                "linear predictor. Give it all the columns to choose among."
            )
        gps = [gp for gp in design.gps if gp.term == spec.label]
        names, rows = list(gps[0].inputs), training.rows
        x = rows.inputs[gps[0].label][:, : len(names)]
        # Starting values are less spread out than observed ones.
        seen = x[~imputed_inputs(design, training.used, training.missing, spec.label)[0]]
        spreads = (seen if len(seen) > 2 and np.ptp(seen, axis=0).all() else x).std(axis=0)
        x = (x - x.mean(axis=0)) / spreads
        units, ranked = Units.of(spec, names, np.arange(len(names) + 1), x), _ranked(x, training)

        largest = _largest_pool(spec, len(names), len(rows))
        usual = max(min(len(rows) / 10, 10) / sqrt(largest), 1)  # fewer pools than single inputs
        expected = spec.expected or min(len(names) / 4, usual)
        slab = units.parameter("lengthscale", lengthscale_prior(2 * sqrt(max(expected, 1))), 0)
        level_sd = _level_sd(expected / len(names))
        parameters = [*units.parameters(expected, level_sd, slab, "structure.lengthscale")]
        pools = None
        if largest > 1:
            pools = Pools.of(first + len(parameters), x, spreads, largest)
            parameters.append(_pool_size(spec.label, largest))
        layouts = []
        for gp in gps:
            layout, own = _without_lengthscales(gp, training, first + len(parameters), bool(pools))
            layouts.append(layout)
            parameters += own
        listed, capacity = first + len(parameters), max(MOST_INCLUDED, ceil(ROOM * expected))
        capacity = min(capacity, len(names))
        pilot = ranked[: ceil(expected)]  # for the search for θ's mode
        parameters += _list(spec.label, pilot, 1 / (slab.start * spreads[pilot]), capacity, x)
        columns, rates = np.arange(listed, listed + 2 * capacity).reshape(2, -1).tolist()
        layouts = [layout.reading_list(tuple(columns), tuple(rates), pools) for layout in layouts]
        return cls(spec.label, first, tuple(parameters), units, tuple(layouts), spreads, ranked)

    def under(
        self, parameters: Sequence[Parameter], chosen: Collection[str], may_centre: bool
    ) -> Self:
        for each in self.parameters[-2 * self.capacity :]:
            if each.name in chosen:
                raise FormulaError(f"`priors` names {each.name!r}, which only the sampler sets.")
        return super().under(parameters, chosen, may_centre)

    @property
    def capacity(self) -> int:
        """Of the list."""
        return len(self.layouts[0].factors[0].slots)

    @property
    def pools(self) -> Pools | None:
        return self.layouts[0].factors[0].pools

    @property
    def list_slots(self) -> slice:
        return slice(self.slots.stop - 2 * self.capacity, self.slots.stop)

    @property
    def updated_slots(self) -> Integers:
        count = 3 + bool(self.units.geometry) + bool(self.pools)
        return np.r_[self.first : self.first + count, self.list_slots]

    @property
    def discrete_slots(self) -> list[int]:
        return [*super().discrete_slots, *([self.pools.slot] if self.pools else [])]

    def include(self, values: Floats, included: Mask, rng: np.random.Generator) -> None:
        columns, rates = np.split(values[:, -2 * self.capacity :], 2, axis=1)
        order = np.argsort(rng.random(included.shape) - included, axis=1)[:, : self.capacity]
        present = np.take_along_axis(included, order, axis=1)
        lengthscales = values[:, [1]] * np.exp(SLAB_SPREAD * rng.standard_normal(order.shape))
        columns[:], rates[:] = present * order, present / (lengthscales * self.spreads[order])
        values[:, 0] = present.sum(axis=1)
        if self.pools:
            sizes = values[:, self.pools.slot - self.first]
            sizes[:] = 2 ** np.log2(sizes).astype(int)

    def settle(self, centre: Floats, draws: Floats) -> None:
        """The list is that of the draw whose parameters are nearest their medians."""
        own = draws[:, self.first : self.list_slots.start]
        nearest = np.square(own.argsort(axis=0).argsort(axis=0) - len(own) / 2).sum(1).argmin()
        centre[self.list_slots] = draws[nearest, self.list_slots]
        if self.pools:
            centre[self.pools.slot] = draws[nearest, self.pools.slot]

    def pool(self, records: Sequence[Mapping[str, Any]], values: Floats) -> Relevances:
        from scipy.sparse import csr_array

        values[:, self.updated_slots] = np.concatenate([record["inputs"] for record in records])
        columns, rates = np.split(values[:, self.list_slots], 2, axis=1)
        draws, places = np.nonzero(rates)
        inputs, shape = columns[draws, places].astype(np.intp), (len(values), len(self.units))
        relevances = np.square(rates[draws, places] * self.spreads[inputs])
        if self.pools:
            sizes = values[draws, self.pools.slot].astype(np.intp)
            inputs, draws = self.pools.joined(inputs, sizes).astype(np.intp), draws.repeat(sizes)
            relevances = (relevances / sizes).repeat(sizes)
        table = csr_array((relevances, (draws, inputs)), shape=shape)  # it adds up any repeats
        inclusion = np.bincount(table.indices, minlength=len(self.units)) / len(values)
        return Relevances(len(records), table, self, inclusion, bool(rates[:, -1].any()))

    def restore(self, record: Mapping[str, Any], slopes: Matrix, chains: int) -> Relevances:
        return Relevances(chains, slopes, self, self.restored_inclusion(record))


@dataclass(frozen=True, eq=False)
class Relevances(Averaged):
    """Each input's (sd / ℓ)², which is zero in a draw that leaves it out.

    The members of a pool have equal shares of its relevance.
    """

    prior: SelectedGP
    filled_list: bool = False  # in any draw

    quantity = "√relevance: the input's sd over its length-scale"

    @cached_property
    def names(self) -> list[str]:
        return [f"relevance[{name}]" for name in self.prior.units.names]

    @property
    def capacity(self) -> int:
        return self.prior.capacity

    @property
    def reached_capacity(self) -> bool:
        return self.filled_list

    @property
    def watched(self) -> Integers:
        """All that are often included, as one that a single chain has kept to itself is.

        Pools bring in thousands, of which some would fail by chance. Then it is the likeliest.
        """
        return np.intersect1d(self.often, self.leading()[0]) if self.prior.pools else self.often

    def comparable(self, columns: Integers) -> Floats:
        return np.asarray(np.sqrt(np.concatenate(self.draws(columns))))


def _level_sd(share: float) -> float:
    """The level is √2 Φ⁻¹(share), whose slope in the log odds is √2 share (1 − share) / φ."""
    density = exp(-(float(ndtri(share)) ** 2) / 2) / sqrt(2 * pi)
    return ODDS_SPREAD * sqrt(2) * share * (1 - share) / density


def _largest_pool(spec: SelectedGPSpec, inputs: int, rows: int) -> int:
    """The rows leave at most as many directions, each of which inputs/rows of the inputs share."""
    possible = rows < inputs <= MOST_STRUCTURED
    if spec.pool and not possible:
        raise DataError(
            f"In {spec.label}, pool=True needs more inputs than rows, and at most "
            f"{MOST_STRUCTURED:,}. It has {inputs:,} inputs and {rows:,} rows, so leave pool= out."
        )
    if spec.pool is False or not possible:
        return 1
    return int(min(2 ** ceil(log2(inputs / rows)), MOST_POOLED))


def _pool_size(label: str, largest: int) -> Parameter:
    """It is rounded down to a power of two. A chain starts from inputs that act alone.

    The prior leans to large pools, which predict better where few rows cannot tell.
    """
    upper = 2.0 * largest - 1
    prior = Distribution("beta", (2.0, 1.0), scale=upper)
    return Parameter(f"{label}.pool", "selection", label, 1.5, prior, lower=1, upper=upper)


def _ranked(x: Floats, training: Training) -> Integers:
    """By the R² of a parabola in each one's ranks, for what linear terms leave of the response."""
    y = training.response.observed
    columns = np.column_stack([np.ones(y.size), training.rows.linear])
    left = y - columns @ np.linalg.lstsq(columns, y)[0]
    lines = pd.DataFrame(x).rank().to_numpy() - (len(x) + 1) / 2
    lines /= np.linalg.norm(lines, axis=0)
    bends = np.square(lines) - 1 / len(x)
    bends -= lines * np.einsum("ij,ij->j", lines, bends)
    squares = np.square(left @ bends) / (np.einsum("ij,ij->j", bends, bends) + 1e-12)
    return np.argsort(-np.square(left @ lines) - squares, kind="stable")


def _without_lengthscales(
    gp: GPTerm, training: Training, first: int, pooled: bool
) -> tuple[KernelLayout, list[Parameter]]:
    """One process's layout, with its sd and any shape in the slots from `first` on."""
    x, shared = training.rows.inputs[gp.label], replace(gp, ard=False)
    layout, (_, sd, *shapes) = kernel_layout(shared, x, first - 1, training.amplitude)
    assert sd.prior
    prior = sd.prior
    if training.scale.vague_priors:
        # P(sd < t) falls as t², since with no sd any input could be in. P(sd > t) falls only as
        # 1/t, since precise, smooth data such as spectra need thousands of times their own sd.
        prior = Distribution("burr", (1.0, 2.0), scale=prior.scale / 2)
    elif pooled and training.family.thresholded:
        # So many inputs nearly always separate the classes. Then only the prior sets the sd, and
        # the usual one would pull every probability towards a half.
        prior = Distribution("fisk", (2.0,), scale=SEPARATED * prior.scale)
    return layout, [replace(sd, prior=prior), *shapes]


def _list(
    label: str, columns: Integers, rates: Floats, capacity: int, x: Floats
) -> list[Parameter]:
    """The parameters that hold a list, which is this one until an update changes it."""
    parts = ("column", columns, x.shape[1] - 1), ("rate", rates, np.inf)
    return [
        Parameter(f"{label}.{name}[{j}]", "state", label, value, fixed=value, lower=0, upper=upper)
        for name, own, upper in parts
        for j, value in enumerate(np.pad(own.astype(float), (0, capacity - own.size)).tolist())
    ]
