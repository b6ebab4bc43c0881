"""The structure of a kernel, and where in the parameter vector each part finds its values."""

from __future__ import annotations

from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Self

import numpy as np

from gpreg._cython.kernels.grouped import Effects, Masked
from gpreg._cython.kernels.kernel import Kernel
from gpreg._types import Floats
from gpreg.kernels.pools import Pools

TYPICAL_LIST = 16  # inputs


@dataclass(frozen=True)
class FactorLayout:
    """One named kernel. Inputs that share a slot are next to each other."""

    name: str
    slots: tuple[int, ...]  # for each input, its length-scale, or its variance if linear
    shape_slot: int | None = None
    # Where it reads only a list of the inputs: the slots that say which. `slots` then hold 1/ℓ.
    column_slots: tuple[int, ...] = ()
    pools: Pools | None = None


@dataclass(frozen=True)
class ProductLayout:
    """A product of factors, times sd² if it has an sd."""

    factors: tuple[FactorLayout, ...]
    sd_slot: int | None


@dataclass(frozen=True, eq=False)
class KernelLayout:
    """A sum of products of factors, on inputs from which `centre` has been taken."""

    summands: tuple[ProductLayout, ...]
    centre: Floats  # of every column: the inputs, then any multiplier, then any group's codes
    by: bool = False
    grouped: bool = False
    effects: int | None = None  # for random effects, which have no summands: their first slot
    grid: Floats | None = None  # (d, 1) for `flinear`, whose kernel is over the grid
    # Of a curve with a known shape: how many of its coefficients are not Gaussian, and so are drawn
    # with its parameters by an update of their own.
    constrained: int = 0

    def compile(self) -> Kernel:
        """A new kernel with its own workspace, for use by one thread."""
        if self.by or self.grouped:
            return Masked(self.plain.compile(), self.by, self.grouped)
        if self.effects is not None:
            return Effects(self.effects, self.dimension)
        return Kernel(self if self.grid is None else replace(self, centre=np.zeros(1)))

    def covariance(self, values: Floats, a: Floats, b: Floats) -> Floats:
        """Of the process between two sets of rows."""
        kernel = self.compile()
        if self.grid is None:
            return kernel.matrix(values, a, b)
        return a @ kernel.matrix(values, self.grid) @ b.T

    @property
    def reads_rows(self) -> bool:
        """Whether the compiled kernel takes the rows' inputs, as opposed to points of its own."""
        return self.grid is None

    @property
    def dimension(self) -> int:
        """The number of inputs."""
        return self.centre.size - self.by - self.grouped

    @property
    def plain(self) -> Self:
        """Without a multiplier or groups."""
        return replace(self, centre=self.centre[: self.dimension], by=False, grouped=False)

    @property
    def is_plain(self) -> bool:
        return not (self.by or self.grouped) and self.linear_points is None

    @property
    def linear_points(self) -> Floats | None:
        """Where the term is its inputs times coefficients: the points whose kernel is theirs."""
        return np.eye(self.dimension) if self.effects is not None else self.grid

    @property
    def amplitudes(self) -> list[tuple[int, int]]:
        """Slots and powers: K doubles when each of those values, to that power, does."""
        if self.effects is not None:
            return [(self.effects + q, 2) for q in range(self.dimension)]
        sds = [(each.sd_slot, 2) for each in self.summands if each.sd_slot is not None]
        lines = (each.factors[0] for each in self.summands if each.sd_slot is None)
        return sds + [(slot, 1) for line in lines for slot in set(line.slots)]

    @property
    def factors(self) -> tuple[FactorLayout, ...]:
        return tuple(factor for summand in self.summands for factor in summand.factors)

    @property
    def slots(self) -> frozenset[int]:
        """Every slot that the kernel reads."""
        if self.effects is not None:  # the sds and then the correlations
            count = self.dimension * (self.dimension + 1) // 2
            return frozenset(range(self.effects, self.effects + count))
        slots = [summand.sd_slot for summand in self.summands]
        for factor in self.factors:
            slots += [*factor.slots, factor.shape_slot, *factor.column_slots]
            slots += [factor.pools.slot] if factor.pools else []
        return frozenset(slot for slot in slots if slot is not None)

    @property
    def smooth(self) -> bool:
        """Analytic in the inputs, so that Chebyshev interpolation converges geometrically."""
        return all(factor.name in ("se", "rq", "periodic", "linear") for factor in self.factors)

    @property
    def period_slot(self) -> int | None:
        """If the kernel is periodic in one input, and nothing else."""
        repeats = self.dimension == 1 and [each.name for each in self.factors] == ["periodic"]
        return self.factors[0].shape_slot if repeats else None

    @property
    def separable(self) -> bool:
        """A product of kernels on one input each."""
        return len(self.summands) == 1 and all(f.name in ("se", "periodic") for f in self.factors)

    @property
    def reads_list(self) -> bool:
        return any(factor.column_slots for factor in self.factors)

    @property
    def columns_read(self) -> int:
        """In one evaluation; for a list, typically."""
        return min(self.centre.size, TYPICAL_LIST) if self.reads_list else self.centre.size

    def reading_list(
        self, column_slots: tuple[int, ...], slots: tuple[int, ...], pools: Pools | None
    ) -> KernelLayout:
        """A kernel of one factor, on only the inputs that these slots list."""
        ((summand,), (factor,)) = self.summands, self.factors
        factor = replace(factor, slots=slots, column_slots=column_slots, pools=pools)
        return replace(self, summands=(replace(summand, factors=(factor,)),))

    def on_input(self, q: int) -> KernelLayout:
        """A separable kernel's factor for input q, on the same slots. The first carries the sd."""
        if len(self.centre) == 1:
            return self
        if not self.separable:
            raise ValueError("This kernel is not a product over its inputs.")
        return self.on_inputs([q])

    def on_inputs(self, inputs: Sequence[int]) -> KernelLayout:
        """A lone summand's factors on these inputs, on the same slots. Input 0 carries the sd."""
        factors = (replace(f, slots=tuple(f.slots[q] for q in inputs)) for f in self.factors)
        summand = ProductLayout(tuple(factors), self.summands[0].sd_slot if 0 in inputs else None)
        return KernelLayout((summand,), self.centre[list(inputs)])

    @property
    def axes(self) -> list[int]:
        """The inputs for which it has `sides`, less the inner ones of those that share a slot."""
        slots = self.factors[0].slots if self.separable else ()
        counts, ends = Counter(slots), (0, len(slots) - 1)
        return [q for q, slot in enumerate(slots) if counts[slot] == 1 or q in ends]

    def sides(self, axis: int) -> tuple[Kernel, Kernel]:
        """Kernels on its other inputs and on this one, whose product it is."""
        others = [q for q in range(self.dimension) if q != axis]
        return self.on_inputs(others).compile(), self.on_inputs([axis]).compile()
