"""The immutable specification of a model: what a formula says, before any data value is read."""

from dataclasses import dataclass
from typing import Any, TypeAlias

from gpreg.families import DEFAULT_FAMILY, Family
from gpreg.formula.expression import Expression


@dataclass(frozen=True)
class KernelFactor:
    """One named kernel. `shape` is its nu, gamma, alpha or period, where the formula gives one."""

    name: str
    shape: float | None = None


# A sum of products of factors.
KernelSpec: TypeAlias = tuple[tuple[KernelFactor, ...], ...]


@dataclass(frozen=True)
class Wildcard:
    """`cols(pattern)`, or `.` when there is no pattern: columns that only the data can name."""

    pattern: str | None = None

    @property
    def text(self) -> str:
        return "." if self.pattern is None else f"cols({self.pattern!r})"


Atom: TypeAlias = Expression | Wildcard
# A linear term is the interaction of its atoms.
Term: TypeAlias = tuple[Atom, ...]


@dataclass(frozen=True)
class Summand:
    """What stands between two outermost signs: atoms, with operators and brackets as text."""

    pieces: tuple[Atom | str, ...]
    removed: bool = False


@dataclass(frozen=True)
class ResponseSpec:
    """The left side. `extras` and `options` are the arguments that its family takes."""

    expression: Expression
    family: type[Family] = DEFAULT_FAMILY
    link: str = "identity"
    extras: tuple[Expression | float, ...] = ()
    options: tuple[tuple[Any, ...], ...] = ()  # the name and value of each that is given

    @property
    def names(self) -> tuple[str, ...]:
        """All that the left side mentions."""
        parts = (part for part in (self.expression, *self.extras) if isinstance(part, Expression))
        return tuple(name for part in parts for name in part.names)


@dataclass(frozen=True)
class CurveSpec:
    """`curve()`: columns that hold one function's values on a grid."""

    columns: tuple[Atom, ...]
    grid: tuple[float, ...] | None = None
    deriv: int = 0
    grid_name: str = ""  # its name in `context`

    @property
    def text(self) -> str:
        order = [f"deriv={self.deriv}"] if self.deriv else []
        return f"curve({', '.join([*(atom.text for atom in self.columns), *order])})"


@dataclass(frozen=True)
class PenaltySpec:
    """A penalty on a term's relevances. `lams` is empty, one value, or those to choose among."""

    name: str
    lams: tuple[float, ...] = ()
    tune: str | None = None
    lam2: float | None = None
    power: float = 1.0
    a: float = 3.7


@dataclass(frozen=True)
class GPSpec:
    """A `gp()` term, or `flinear()`, whose one input is a curve and whose kernel is on its grid."""

    label: str
    inputs: tuple[Atom | CurveSpec, ...]
    kernel: KernelSpec
    ard: bool = True
    by: Expression | None = None
    group: tuple[str, ...] = ()  # the columns that together identify a subject
    flinear: bool = False
    penalty: PenaltySpec | None = None

    @property
    def atoms(self) -> tuple[Atom, ...]:
        """All that it mentions."""
        parts = (x.columns if isinstance(x, CurveSpec) else (x,) for x in self.inputs)
        others = [*map(Expression.of_column, self.group), *([self.by] if self.by else [])]
        return (*(atom for part in parts for atom in part), *others)


@dataclass(frozen=True)
class RandomSpec:
    """Random effects for one grouping: `(1 + t | g)`."""

    label: str
    intercept: bool
    summands: tuple[Summand, ...]
    group: tuple[str, ...]
    correlated: bool = True

    @property
    def atoms(self) -> tuple[Atom, ...]:
        """All that it mentions."""
        pieces = (p for summand in self.summands for p in summand.pieces if not isinstance(p, str))
        return (*pieces, *map(Expression.of_column, self.group))


@dataclass(frozen=True)
class NonlinearSpec:
    """An `nl()` term."""

    label: str
    expression: Expression
    parameters: tuple[str, ...]
    starts: tuple[float, ...]


@dataclass(frozen=True)
class SpikeSlabSpec:
    """A `spike_slab()` term. `structure` is "columns", "index", "none" or "coordinates"."""

    label: str
    atoms: tuple[Atom, ...]
    structure: str
    coordinates: tuple[tuple[float, ...], ...] | None
    kernel: str
    expected: float | None


@dataclass(frozen=True)
class ImputedSpec:
    """What `mi()` says of a column. An option that is not given is None."""

    column: Atom
    lower: Any = None  # a constant, or the Expression of a column
    upper: Any = None
    given: str | None = None
    mechanism: str | None = None
    slope: float | None = None
    group: tuple[str, ...] | None = None

    @property
    def label(self) -> str:
        return f"mi({self.column.text})"

    @property
    def limits(self) -> tuple[str | None, str | None]:
        """The columns that `lower` and `upper` name."""
        lower, upper = (
            x.column if isinstance(x, Expression) else None for x in (self.lower, self.upper)
        )
        return lower, upper

    @property
    def bounds(self) -> tuple[Any, Any]:
        """`lower` and `upper`, where they are constants."""
        lower, upper = (None if isinstance(x, Expression) else x for x in (self.lower, self.upper))
        return lower, upper


@dataclass(frozen=True)
class Spec:
    """A parsed formula."""

    formula: str
    response: ResponseSpec
    intercept: bool
    linear: tuple[Term, ...]  # main effects first; a wildcard counts as one atom
    summands: tuple[Summand, ...]  # the linear part as written, to expand once columns are known
    offsets: tuple[Expression, ...]
    gps: tuple[GPSpec, ...]
    nonlinear: tuple[NonlinearSpec, ...] = ()
    imputed: tuple[ImputedSpec, ...] = ()
    random: tuple[RandomSpec, ...] = ()
    spike_slab: SpikeSlabSpec | None = None
