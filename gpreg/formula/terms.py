"""R's algebra of linear terms: from `a*b - a:b` to a list of interactions."""

from collections.abc import Callable, Iterable, Sequence
from itertools import chain

from gpreg.errors import FormulaError
from gpreg.formula.spec import Atom, Summand, Term

Resolver = Callable[[Atom], Sequence[Atom]]
# Distinct terms in order. Atoms are numbered, and each term is known by its set of them.
_Terms = dict[frozenset[int], tuple[int, ...]]

MAX_INTERACTIONS = 10_000
_MAX_PAIRS = 100 * MAX_INTERACTIONS  # that one product forms, most of them duplicates
_SUM, _PRODUCT, _NESTING, _INTERACTION, _POWER = range(5)
_PRECEDENCE = {
    **dict.fromkeys(["+", "-"], _SUM),
    **dict.fromkeys(["*", "/"], _PRODUCT),
    "%in%": _NESTING,
    ":": _INTERACTION,
    **dict.fromkeys(["^", "**"], _POWER),
}
OPERATORS = frozenset({*_PRECEDENCE, "(", ")"})


def expand_terms(
    summands: Iterable[Summand], resolve: Resolver = lambda atom: (atom,)
) -> tuple[Term, ...]:
    """The distinct terms, main effects first. `resolve` gives the atoms that one stands for."""
    numbers: dict[Atom, int] = {}
    terms: _Terms = {}
    interactions = 0
    for summand in summands:
        expansion = _Expansion(summand.pieces, resolve, numbers)
        for key, term in expansion.terms().items():
            if summand.removed:
                interactions -= len(terms.pop(key, ())) > 1
            elif key not in terms:
                terms[key] = term
                interactions += len(term) > 1
        expansion.check(interactions)
    atoms = list(numbers)
    return tuple(tuple(atoms[k] for k in term) for term in sorted(terms.values(), key=len))


class _Expansion:
    """Reads one summand by precedence climbing, and stops as soon as it grows too large."""

    def __init__(
        self, pieces: Sequence[Atom | str], resolve: Resolver, numbers: dict[Atom, int]
    ) -> None:
        self.pieces, self.resolve, self.numbers = pieces, resolve, numbers
        self.waiting = ["", *reversed(pieces)]

    def terms(self) -> _Terms:
        try:
            terms = self._expression(_SUM)
        except RecursionError:
            raise FormulaError(f"The term {self._text()!r} is nested too deeply.") from None
        self._expect("")
        return terms

    def check(self, interactions: int) -> None:
        if interactions > MAX_INTERACTIONS:
            raise FormulaError(
                f"With {self._text()!r}, the formula expands to over {MAX_INTERACTIONS:,} "
                "interactions. Use a lower power or fewer columns, or let one gp() of several "
                "inputs find their interactions."
            )

    def _expression(self, floor: int) -> _Terms:
        terms = {} if floor == _SUM and self.waiting[-1] in ("+", "-") else self._operand()
        while isinstance(operator := self.waiting[-1], str):
            if (level := _PRECEDENCE.get(operator, -1)) < floor:
                break
            self.waiting.pop()
            if level == _POWER:
                terms = self._power(terms)
            elif level == _SUM:
                terms = self._sum(terms, removed=operator == "-")
            else:
                terms = self._combine(operator, terms, self._expression(level + 1))
        return terms

    def _operand(self) -> _Terms:
        piece = self.waiting.pop()
        if piece == "(":
            terms = self._expression(_SUM)
            self._expect(")")
            return terms
        if isinstance(piece, str):
            raise self._unreadable()
        atoms = self.resolve(piece)
        if not atoms and len(self.pieces) > 1:
            raise FormulaError(
                "The . in an interaction stands for no column: all are used elsewhere."
            )
        numbers = (self.numbers.setdefault(atom, len(self.numbers)) for atom in atoms)
        return {frozenset([k]): (k,) for k in numbers}

    def _sum(self, terms: _Terms, *, removed: bool) -> _Terms:
        while self.waiting[-1] in ("+", "-"):
            removed ^= self.waiting.pop() == "-"
        for key, term in self._expression(_PRODUCT).items():
            if removed:
                terms.pop(key, None)
            else:
                terms.setdefault(key, term)
        return terms

    def _combine(self, operator: str, left: _Terms, right: _Terms) -> _Terms:
        match operator:
            case "*":
                return self._cross(left, right, also=[left, right])
            case "/":  # (a + b)/c is a + b + a:b:c
                return self._cross(_merged(left), right, also=[left])
            case "%in%":  # a %in% (b + c) is a:b:c
                return self._cross(left, _merged(right))
        return self._cross(left, right)

    def _power(self, base: _Terms) -> _Terms:
        exponent = self.waiting.pop()
        if not (isinstance(exponent, str) and exponent.isdecimal()):
            raise self._unreadable()
        if self.waiting[-1] in ("^", "**"):
            raise self._unreadable()
        terms = base
        for _ in range(min(int(exponent), len(base)) - 1):
            terms = self._cross(terms, base)
        return terms

    def _cross(self, left: _Terms, right: _Terms, also: Sequence[_Terms] = ()) -> _Terms:
        """The terms of `also`, and then each left term's interaction with each right one."""
        terms: _Terms = {}
        for key, term in chain.from_iterable(each.items() for each in also):
            terms.setdefault(key, term)
        interactions = sum(len(key) > 1 for key in terms)
        if len(left) * len(right) > _MAX_PAIRS:
            self.check(len(left) * len(right))
        for left_key, first in left.items():
            for right_key, second in right.items():
                if (key := left_key | right_key) not in terms:
                    terms[key] = first + tuple(k for k in second if k not in left_key)
                    interactions += len(key) > 1
            self.check(interactions)
        return terms

    def _expect(self, text: str) -> None:
        if self.waiting.pop() != text:
            raise self._unreadable()

    def _text(self) -> str:
        text = " ".join(piece if isinstance(piece, str) else piece.text for piece in self.pieces)
        return text if len(text) <= 80 else f"{text[:50]} ... {text[-25:]}"

    def _unreadable(self) -> FormulaError:
        return FormulaError(
            f"Cannot read the term {self._text()!r}. Join terms with +, -, *, :, / or ^, write "
            "arithmetic inside I(), and put a column name that has spaces in `backticks`."
        )


def _merged(terms: _Terms) -> _Terms:
    """The one interaction of all their atoms."""
    atoms = tuple(dict.fromkeys(chain.from_iterable(terms.values())))
    return {frozenset(atoms): atoms} if atoms else {}
