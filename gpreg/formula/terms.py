"""The algebra of linear terms: from `a*b - a:b` to a list of interactions."""

from collections.abc import Callable, Iterable, Sequence

from gpreg.errors import FormulaError
from gpreg.formula.spec import Atom, Summand, Term

Resolver = Callable[[Atom], Sequence[Atom]]


def expand_terms(
    summands: Iterable[Summand], resolve: Resolver = lambda atom: (atom,)
) -> tuple[Term, ...]:
    """The distinct terms, main effects first. `resolve` gives the atoms that one stands for."""
    terms: dict[frozenset[Atom], Term] = {}
    for summand in summands:
        for term in _expand(summand.pieces, resolve):
            if summand.removed:
                terms.pop(frozenset(term), None)
            else:
                terms.setdefault(frozenset(term), term)
    return tuple(sorted(terms.values(), key=len))


def _expand(pieces: Sequence[Atom | str], resolve: Resolver) -> list[Term]:
    if len(pieces) == 1 and not isinstance(pieces[0], str):
        return [(atom,) for atom in resolve(pieces[0])]

    from formulaic.errors import FormulaicError
    from formulaic.parser import DefaultFormulaParser

    # formulaic sees a placeholder for each atom, so no name or expression can confuse it.
    placeholders: dict[Atom, str] = {}
    source = [
        piece
        if isinstance(piece, str)
        else _sum([placeholders.setdefault(a, f"v{len(placeholders)}") for a in resolve(piece)])
        for piece in pieces
    ]
    atoms = {placeholder: atom for atom, placeholder in placeholders.items()}
    try:
        terms = DefaultFormulaParser(include_intercept=False).get_terms(" ".join(source)).root
        return [tuple(atoms[factor.expr] for factor in term.factors) for term in terms]
    except (FormulaicError, KeyError, TypeError, ValueError, StopIteration):
        text = " ".join(piece if isinstance(piece, str) else piece.text for piece in pieces)
        raise FormulaError(
            f"Cannot read the term {text!r}. Join terms with +, -, *, :, / or ^, write arithmetic "
            "inside I(), and put a column name that has spaces in `backticks`."
        ) from None


def _sum(names: Sequence[str]) -> str:
    """A bracketed sum, split in halves because a flat one takes formulaic quadratic time."""
    if not names:
        raise FormulaError("The . in an interaction stands for no column: all are used elsewhere.")
    half = len(names) // 2
    return f"({_sum(names[:half])} + {_sum(names[half:])})" if half else names[0]
