"""`spike_slab()`: its options, and the columns among which it chooses."""

from __future__ import annotations

import ast
from collections import Counter
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any, Self

import numpy as np

from gpreg._types import Integers
from gpreg.design.linear import plan_blocks
from gpreg.design.processes import TermCoding, TermLearner
from gpreg.errors import DataError, FormulaError, NotAvailableError, suggest
from gpreg.formula.expression import called_name
from gpreg.formula.options import read_name, read_options
from gpreg.formula.reader import Reader
from gpreg.formula.spec import Action, Atom
from gpreg.terms.spike_slab.options import SelectionSpec, default_kernel, read_selection

OPTIONS = ("structure", "kernel", "expected", "name")
KERNELS = ("se", "matern12", "matern32", "matern52")
REFUSALS: dict[Action, tuple[type[Exception], str]] = {
    "optimise": (
        FormulaError,
        "spike_slab() averages over models, so it needs method='mcmc' and no penalty. To "
        "select by optimisation, use gp(cols(...), penalty='lasso') instead.",
    ),
    "simulate": (
        FormulaError,
        "simulate() takes given coefficients, so write the columns of spike_slab() as linear "
        "terms. Model.sample_prior() draws them from the prior instead.",
    ),
    "condition": (
        NotAvailableError,
        "condition() cannot update a fit with spike_slab(), since new rows change which "
        "columns are selected. Refit with them instead.",
    ),
    "marginal_dic": (
        NotAvailableError,
        "With spike_slab() there is no one model to plug in to dic(kind='marginal'); "
        "use 'conditional'.",
    ),
}


@dataclass(frozen=True, kw_only=True)
class SpikeSlabSpec(SelectionSpec):
    atoms: tuple[Atom, ...]
    kernel: str

    @classmethod
    def read(cls, reader: Reader, call: ast.Call) -> Any:
        if called_name(call) != "spike_slab":
            return None
        options = read_options(call, OPTIONS, reader.context)
        return _from_options(tuple(map(reader.atom, call.args)), options)

    @classmethod
    def together(cls, terms: Sequence[Self]) -> Sequence[Self]:
        if len(terms) > 1:
            raise FormulaError("A formula takes one spike_slab(). Give it all the columns.")
        return terms

    @property
    def field_kernel(self) -> str:
        return self.kernel

    def learn(self, learner: TermLearner) -> None:
        keys = learner.plan.offered[self.label]
        if gaps := [name for name in learner.plan.reads(keys) if name in learner.gaps]:
            raise DataError(
                f"{self.label} cannot impute the columns that it chooses among, and would have to "
                f"for {gaps[:5]}{' and others' * (len(gaps) > 5)}. Fill those in, make them terms "
                'of their own, or pass missing="drop" to leave those rows out.'
            )
        terms = [(key,) for key in keys]
        reserved = {*learner.reserved, "model_size"}
        blocks = plan_blocks(terms, learner.factors, has_constant=True, reserved=reserved)
        if not blocks:
            raise FormulaError(f"{self.label} has no column that is not already a linear term.")
        self.check_units(len(blocks))
        candidates = Candidates(blocks=tuple(blocks), spec=self)
        for name, count in Counter(candidates.names).items():
            if count > 1:
                raise DataError(f"Two coefficients would be called {name!r}. Rename a column.")
        learner.inputs[self.label] = candidates

    def require(self, action: Action) -> None:
        error, message = REFUSALS[action]
        raise error(message)

    def is_readable(self) -> bool:
        given = self.selection_options
        given |= {} if self.structure == "none" else {"kernel": self.kernel}
        return _from_options(self.atoms, given).structure == self.structure


@dataclass(frozen=True, eq=False, kw_only=True)
class Candidates(TermCoding):
    """A block is one unit, whose columns enter together. They are `Rows.inputs[label]`."""

    spec: SpikeSlabSpec

    @property
    def label(self) -> str:
        return self.spec.label

    @cached_property
    def units(self) -> list[str]:
        return [block.term for block in self.blocks]

    @cached_property
    def names(self) -> list[str]:
        """Of the coefficients."""
        return [name for block in self.blocks for name in block.names]

    @cached_property
    def starts(self) -> Integers:
        """Each unit's first column, and then the number of columns."""
        return np.cumsum([0, *(len(block.names) for block in self.blocks)])


def _from_options(atoms: tuple[Atom, ...], options: Mapping[str, Any]) -> SpikeSlabSpec:
    if not atoms:
        raise FormulaError('spike_slab() needs columns to choose from, as in cols("x_*").')
    texts = [atom.text for atom in atoms]
    texts = texts if len(texts) <= 3 else [texts[0], "...", texts[-1]]
    label = read_name(options, f"spike_slab({', '.join(texts)})")
    selection = read_selection(options, "spike_slab()", default="columns")
    kernel = options.get("kernel", default_kernel(selection["structure"]))
    if not isinstance(kernel, str) or kernel not in KERNELS:
        raise FormulaError(f"spike_slab() has no kernel {kernel!r}. {suggest(kernel, KERNELS)}")
    if selection["structure"] == "none" and "kernel" in options:
        raise FormulaError("In spike_slab(), structure='none' takes no kernel=.")
    return SpikeSlabSpec(label=label, atoms=atoms, kernel=kernel, **selection)
