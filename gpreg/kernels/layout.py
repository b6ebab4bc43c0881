"""The structure of a kernel, and where in the parameter vector each part finds its values."""

from __future__ import annotations

from dataclasses import dataclass, replace

from gpreg._cython.kernels import Kernel
from gpreg._types import Floats


@dataclass(frozen=True)
class Factor:
    """One named kernel. Inputs that share a slot are next to each other."""

    name: str
    slots: tuple[int, ...]  # for each input, its length-scale, or its variance if linear
    shape_slot: int | None = None


@dataclass(frozen=True)
class Summand:
    """A product of factors, times sd² if it has an sd."""

    factors: tuple[Factor, ...]
    sd_slot: int | None


@dataclass(frozen=True, eq=False)
class KernelLayout:
    """A sum of products of factors, on inputs from which `centre` has been taken."""

    summands: tuple[Summand, ...]
    centre: Floats  # (d,)

    def compile(self) -> Kernel:
        """A new kernel with its own workspace, for use by one thread."""
        return Kernel(self)

    @property
    def factors(self) -> tuple[Factor, ...]:
        return tuple(factor for summand in self.summands for factor in summand.factors)

    @property
    def slots(self) -> frozenset[int]:
        """Every slot that the kernel reads."""
        slots = [summand.sd_slot for summand in self.summands]
        for factor in self.factors:
            slots += [*factor.slots, factor.shape_slot]
        return frozenset(slot for slot in slots if slot is not None)

    @property
    def smooth(self) -> bool:
        """Analytic in the inputs, so that Chebyshev interpolation converges geometrically."""
        return all(factor.name in ("se", "rq", "periodic", "linear") for factor in self.factors)

    @property
    def separable(self) -> bool:
        """A product of kernels on one input each."""
        return len(self.summands) == 1 and all(f.name in ("se", "periodic") for f in self.factors)

    def on_input(self, q: int) -> KernelLayout:
        """A separable kernel's factor for input q, on the same slots. The first carries the sd."""
        if len(self.centre) == 1:
            return self
        if not self.separable:
            raise ValueError("This kernel is not a product over its inputs.")
        factors = tuple(replace(factor, slots=(factor.slots[q],)) for factor in self.factors)
        sd_slot = self.summands[0].sd_slot if q == 0 else None
        return KernelLayout((Summand(factors, sd_slot),), self.centre[q : q + 1])
