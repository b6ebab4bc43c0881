"""The interface of the terms that are not expanded, but held at their distinct inputs."""

from __future__ import annotations

from abc import ABC, abstractmethod
from collections.abc import Callable, Collection, Iterator, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from itertools import accumulate, pairwise
from typing import Any, ClassVar, NamedTuple, Self, TypeVar, cast

import numpy as np

from gpreg._cython.solvers.covariance import Covariance
from gpreg._cython.solvers.solver import Solver
from gpreg._types import Floats, Integers
from gpreg.design.arrays import Rows
from gpreg.solvers.demand import Demand
from gpreg.solvers.process import Process

STEP = 1e-5  # relative, of a difference in a parameter
MOST_BYTES = 4e9  # that one solver may hold
AnyStructure = TypeVar("AnyStructure", bound="Structure")


@dataclass(frozen=True)
class Request:
    """What the planner asks of each kind of structure. The processes left over get bases."""

    solver: str
    demand: Demand
    tolerance: float  # as in a plan
    processes: list[Process]  # that a structure may hold, those with the widest bases first
    required: list[Process]  # the first of those, which have no basis
    weights: Floats | None  # of the rows, if they never change
    order: tuple[Process, ...]  # all of them, as the model has them
    known: dict[object, Structure]
    held: frozenset[int]  # the slots that are known not to vary

    def remembered(self, structure: AnyStructure) -> AnyStructure:
        """An equal one from an earlier plan, since numbering the sites is a pass over the rows."""
        key = structure.kind, structure.processes, *structure.record().values()
        return cast(AnyStructure, self.known.setdefault(key, structure))

    def by_predictor(self) -> Iterator[Request]:
        """For each linear predictor that a structure might serve, as it can serve only one."""
        for k in sorted({each.predictor for each in self.required or self.processes}) or [0]:
            yield replace(self, processes=[each for each in self.processes if each.predictor == k])

    def ordered(self, held: Collection[Process]) -> tuple[Process, ...]:
        return tuple(each for each in self.order if each in held)

    def is_met_by(self, held: Collection[Process]) -> bool:
        return all(each in held for each in self.required)


class SolvedColumns(NamedTuple):
    """Columns over the sites, as they are and multiplied by P = (K + D⁻¹)⁻¹."""

    plain: Floats
    solved: Floats


class Query(ABC):
    """Some of a structure's terms at new rows, given noisy observations of their sum at the sites.

    `noise` holds the observations' variances, and may be zero.
    """

    @abstractmethod
    def condition(
        self, values: Floats, noise: Floats, observed: Floats, variance: bool
    ) -> tuple[Floats, Floats | None]:
        """The mean (c, rows) for each of c sets of observations (c, sites), and the variance."""

    @abstractmethod
    def deviations(
        self, values: Floats, noise: Floats, count: int, rng: np.random.Generator
    ) -> Floats:
        """Joint draws (count, rows) about that mean."""

    def move_sites(self, inputs: Floats) -> None:
        """Give the sites of the structure's moving rows these inputs."""
        raise TypeError("These sites cannot move.")


@dataclass(frozen=True, eq=False)
class Structure(ABC):
    """The sum of some processes, as one Gaussian vector with an entry for each site."""

    kind: ClassVar[str]  # its name in a saved file
    solvers: ClassVar[dict[str, str]] = {}  # the values of solver= that name it, and their needs
    exact: ClassVar[bool] = True  # if not, it is a last resort, and is checked at the mode
    allows_unused_inputs: ClassVar[bool] = False  # whether `slopes` holds at ℓ = ∞
    queries_every_site: ClassVar[bool] = False  # whether a few new rows cost as much as many
    can_draw: ClassVar[bool] = True  # whether it has a root of K, without which it only optimises
    processes: tuple[Process, ...]

    @classmethod
    @abstractmethod
    def candidates(cls, request: Request) -> Iterator[Structure]:
        """Those of its kind that the request's solver allows, each with the required processes."""

    @abstractmethod
    def record(self) -> dict[str, Any]:
        """What a saved file needs besides its kind and its processes."""

    @classmethod
    @abstractmethod
    def restore(
        cls,
        record: dict[str, Any],
        held: tuple[Process, ...],
        values: Floats,
        weights: Floats | None,
    ) -> Structure | None:
        """None if the record does not suit these processes. `weights` are as in a request."""

    def is_like(self, other: Structure) -> bool:
        """Whether it would be saved as the other would."""
        mine, theirs = self.record(), other.record()
        return self.kind == other.kind and all(np.array_equal(mine[k], theirs[k]) for k in mine)

    def resolves(self, demand: Demand) -> bool:
        return self.exact

    def as_used(self, demand: Demand) -> Structure:
        """Itself, with the `operations` that it would take at the demand's values."""
        return self

    def exact_form(self) -> Structure:
        """Against which an approximation is checked."""
        return self

    def finer(self) -> Structure:
        """Against which it is checked where the exact form is too large."""
        return self

    def variants(self) -> Sequence[Structure]:
        """Itself and others that may be more accurate, the cheapest first."""
        return [self]

    @property
    def invites_approximation(self) -> bool:
        """Whether, though affordable, it costs a long run more than checking a cheaper one does."""
        return False

    @property
    @abstractmethod
    def numbering(self) -> tuple[Integers, Integers]:
        """Each row's site (as C ints), and a row of each site."""

    @abstractmethod
    def compile(self, nugget: float) -> Covariance:
        """It reads `inputs`, and sees later changes to them."""

    @abstractmethod
    def query(self, rows: Rows, labels: Collection[str], nugget: float) -> Query: ...

    @abstractmethod
    def operations(self, columns: float) -> float:
        """Roughly the floating-point work for one θ, beside so many columns of Φ."""

    def variance_operations(self) -> float:
        """The further work for its variance at every site, if that far exceeds `operations`."""
        return 0.0

    def setup(self, columns: float, width: int, evaluations: int) -> float:
        """Any further work that so many θ bring between them, when each uses so many columns of a
        Φ of this width."""
        return 0.0

    @abstractmethod
    def numbers(self) -> float:
        """Roughly the doubles that one solver holds."""

    def estimated_log_determinant(self, solver: Solver) -> tuple[float, float]:
        """Any part of log det (I + D K) that its covariance leaves out, since a Newton step has no
        need of it, and the standard error of that part."""
        return 0.0, 0.0

    def sharpened(self, solver: Solver) -> Structure:
        """Itself, unless its estimates at the solver's θ are too rough to report."""
        return self

    def noise_share(self, solver: Solver, diagonal: Callable[[], Floats]) -> float:
        """tr(P D⁻¹), the sites' degrees of freedom that are left to the noise, from diag P."""
        return float((diagonal() / solver.site_precisions).sum())

    def slopes(
        self,
        solver: Solver,
        nugget: float,
        noise_share: float,
        values: Floats,
        left: SolvedColumns,
        right: SolvedColumns,
    ) -> Floats:
        """Σ (P − left right') ⊙ ∂K over the solved factors, by slot as in Kernel.gradient.

        That is the derivative of log det (K + D⁻¹) + Σ left' P right over the plain ones. Scaling
        K has a closed form, and any other direction takes a second factorisation.
        """
        (process,), precisions = self.processes, solver.site_precisions
        out, slots = np.zeros(values.size), set(process.layout.slots)
        if len(process.layout.amplitudes) == 1:
            ((slot, power),) = process.layout.amplitudes
            fitted = left.plain - left.solved / precisions[:, None]
            scaling = self.count - noise_share - np.einsum("ij,ij", fitted, right.solved)
            out[slot] = power * scaling / values[slot]
            slots.remove(slot)
        spare = solver.sites.spare = solver.sites.spare or self.compile(nugget)
        here = solver.sites.log_determinant + np.einsum("ij,ij", left.plain, right.solved)
        lengthscales = {
            slot for f in process.layout.factors if f.name != "linear" for slot in f.slots
        }
        for slot in slots:
            moved = values.copy()
            moved[slot] *= 1 - STEP
            there = spare.condition(moved, precisions)
            there += np.einsum("ij,ij", left.plain, spare.solved(right.plain))
            power = -2 if slot in lengthscales else 1
            out[slot] = (there - here) / (moved[slot] ** power - values[slot] ** power)
        return out

    @property
    def block_starts(self) -> Integers | None:
        """Where each block's sites start, and the last's end, if it compiles to a `Dense`."""
        return None

    def merge(self, means: Floats, weights: Floats, last: int) -> tuple[Floats, Any] | None:
        """The sites' means in a form that is quicker to use, and what else `use_merged` needs."""
        return None

    def use_merged(self, sites: Covariance, means: Floats, further: Any) -> None:
        """Have a covariance that it compiled read what `merge` gave."""
        raise NotImplementedError

    def screening_rows(self, count: int) -> Integers:
        """About so many rows, whose posterior is a good place to start from."""
        n = self.site.size
        return np.random.default_rng(0).choice(n, min(count, n), replace=False)

    @property
    def learning_rate(self) -> float:
        """The information on its parameters grows as this power of the number of rows."""
        return 0.5

    @property
    def kernel_slots(self) -> list[int]:
        """Those that its kernels read."""
        return sorted({slot for each in self.processes for slot in each.layout.slots})

    @property
    def site(self) -> Integers:
        return self.numbering[0]

    @property
    def count(self) -> int:
        return self.numbering[1].size

    @cached_property
    def moving(self) -> Integers:
        """The rows whose inputs are imputed. Each has a site to itself."""
        return np.flatnonzero(np.any([process.moving for process in self.processes], axis=0))

    @cached_property
    def inputs(self) -> Floats:
        """The processes' inputs at the sites, side by side and column-major."""
        return np.asfortranarray(np.hstack([each.x[self.numbering[1]] for each in self.processes]))

    @cached_property
    def spans(self) -> list[slice]:
        """Each process's columns of `inputs`."""
        ends = [0, *accumulate(process.x.shape[1] for process in self.processes)]
        return [slice(start, end) for start, end in pairwise(ends)]

    def on(self, processes: Sequence[Process]) -> Self:
        """The same structure for its processes at other rows."""
        new = {process.label: process for process in processes}
        return replace(self, processes=tuple(new[process.label] for process in self.processes))
