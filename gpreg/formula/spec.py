"""The immutable specification of a model: what a formula says, before any data value is read."""

import ast
from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from typing import Any, Literal, Self, TypeAlias

from gpreg.errors import FormulaError
from gpreg.families import DEFAULT_FAMILY, Family
from gpreg.formula.expression import Expression


@dataclass(frozen=True)
class KernelFactor:
    """One named kernel. `shape` is its nu, gamma, alpha or period, where the formula gives one."""

    name: str
    shape: float | None = None
    in_days: bool = field(default=False, compare=False)  # a period that was text, such as "1Y"


Action: TypeAlias = Literal["optimise", "simulate", "condition", "marginal_dic"]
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
    modelled: tuple[str, ...] = ()  # the family's parameters that have a formula of their own
    varying: tuple[tuple[Any, ...], ...] = ()  # the label and `by` of effects that vary with it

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


class TermSpec:
    """What a formula says of a term other than the linear ones.

    Each kind is a frozen dataclass in `gpreg.terms`, and its fields are its saved record. Of the
    attributes here, it has those that name what it reads from the data.
    """

    label: str
    inputs: tuple[Atom | CurveSpec, ...] = ()  # numbers, for a kernel
    by: Expression | None = None  # a number or factor that multiplies it
    summands: tuple[Summand, ...] = ()  # linear terms that multiply it
    group: tuple[str, ...] = ()  # the columns that together identify a subject
    atoms: tuple[Atom, ...] = ()  # numbers or factors, each with coefficients of its own
    expression: Expression | None = None  # to compute, from columns and from `parameters`
    parameters: tuple[str, ...] = ()
    starts: tuple[float, ...] = ()
    penalty: PenaltySpec | None = None  # on the relevances of its `inputs`

    @classmethod
    def read(cls, reader: Any, call: ast.Call) -> Self | None:
        """The term, if this call of a `Reader`'s is of its kind."""
        return None

    @classmethod
    def read_bar(cls, bar: Any, reader: Any) -> list[Self]:
        """The terms of its kind in `(effects | groups)`."""
        return []

    @classmethod
    def together(cls, terms: Sequence[Self]) -> Sequence[Self]:
        """All of a formula's terms of this kind, checked against one another."""
        return terms

    def learn(self, learner: Any) -> None:
        """Tell a `TermLearner` how to compute the term's columns."""
        raise NotImplementedError

    def require(self, action: Action) -> None:
        """Raise if a model with this term cannot do it."""

    def is_readable(self) -> bool:
        """Whether `read` could have given this. A saved file may hold anything."""
        return True

    def mentions(self, inputs_only: bool = False) -> list[Atom]:
        """With `inputs_only`, not what multiplies it, which goes with a main effect."""
        atoms = [x for each in self.inputs for x in getattr(each, "columns", (each,))]
        atoms += [*self.atoms, *map(Expression.of_column, self.group), self.expression]
        if not inputs_only:
            atoms += [self.by, *(piece for each in self.summands for piece in each.pieces)]
        return [atom for atom in atoms if isinstance(atom, Atom)]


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
    """A parsed formula. Its linear part is that of the first linear predictor."""

    formula: str
    response: ResponseSpec
    intercept: bool
    linear: tuple[Term, ...]  # main effects first; a wildcard counts as one atom
    summands: tuple[Summand, ...]  # the linear part as written, to expand once columns are known
    offsets: tuple[Expression, ...]
    terms: tuple[TermSpec, ...] = ()  # the others, kind by kind, and then the `further` ones'
    imputed: tuple[ImputedSpec, ...] = ()
    name: str = ""  # of the linear predictor, with which its terms' labels start
    further: tuple["Spec", ...] = ()  # the other linear predictors

    @property
    def prefix(self) -> str:
        return self.name and f"{self.name}."

    @property
    def has_constant(self) -> bool:
        """Whether the linear predictor has an intercept, or its family makes up for the lack."""
        family = self.response.family
        if self.name in self.response.modelled:
            return self.intercept or self.name in family.relative_parameters
        return self.intercept or family.has_cutpoints

    @property
    def sides(self) -> tuple["Spec", ...]:
        """Each linear predictor by itself."""
        own = len(self.terms) - sum(len(each.terms) for each in self.further)
        return replace(self, terms=self.terms[:own], further=()), *self.further

    def named(self, name: str) -> "Spec":
        """This right side, as that of the named linear predictor."""
        for term in self.computed:
            raise FormulaError(
                f"{term.label} cannot be in the linear predictor of {name}, but only in a "
                "response's one main formula."
            )
        terms = tuple(replace(term, label=f"{name}.{term.label}") for term in self.terms)  # type: ignore[type-var]
        return replace(self, name=name, terms=terms)

    def joined(self, further: Sequence["Spec"]) -> "Spec":
        terms = tuple(term for each in (self, *further) for term in each.terms)
        return replace(self, terms=terms, further=tuple(further))

    def repeated(self, names: Sequence[str]) -> "Spec":
        """With the main right side once for each of a family's `copies`."""
        if self.name or not any(names):
            return self
        main, *others = self.sides
        first, *copies = map(main.named, names)
        return first.joined([*copies, *others])

    @property
    def computed(self) -> list[TermSpec]:
        """The terms that are an expression with parameters."""
        return [term for term in self.terms if term.expression]

    def require(self, action: Action) -> None:
        for term in self.terms:
            term.require(action)
