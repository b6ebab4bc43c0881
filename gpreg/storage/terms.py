"""Hold a specification that was stored part by part to the rules that the parser applies."""

from __future__ import annotations

from dataclasses import is_dataclass
from types import UnionType
from typing import Any, get_args, get_origin, get_type_hints

from gpreg.formula import spec
from gpreg.formula.expression import Expression
from gpreg.formula.imputed import is_number, merge_marks
from gpreg.formula.kernels import SHAPE_OPTIONS, read_kernel
from gpreg.storage.archive import require


def check_terms(part: Any) -> None:
    if isinstance(part, tuple):
        for each in part:
            check_terms(each)
    elif is_dataclass(part) and not isinstance(part, Expression):
        types = get_type_hints(type(part))
        for name, value in vars(part).items():
            require(_is_a(value, types[name]), f"a term's {name} cannot be {value!r:.60}")
            check_terms(value)
        require(_is_readable(part), f"no formula gives {part!r:.200}")


def _is_a(value: Any, kind: Any) -> bool:
    if isinstance(kind, UnionType):
        return any(_is_a(value, each) for each in get_args(kind))
    if get_origin(kind) is tuple:
        return isinstance(value, tuple) and all(_is_a(each, get_args(kind)[0]) for each in value)
    if get_origin(kind) is type:
        return isinstance(value, type)
    if kind is Any:
        return not isinstance(value, dict)
    return is_number(value) if kind is float else isinstance(value, kind)


def _is_readable(part: Any) -> object:
    """Give the part's options to their reader again, which raises for those that it refuses."""
    match part:
        case spec.ResponseSpec(_, family, link, extras, chosen):
            valid = all(family.options[key](value) == value for key, value in chosen)
            needed = sum(not each.optional for each in family.extras.values())
            valid &= needed <= len(extras) <= len(family.extras)
            return valid and link in family.links_for(dict(chosen))
        case spec.KernelFactor(name, shape):
            options = {key: shape for key, own in SHAPE_OPTIONS.items() if own == name and shape}
            return read_kernel({"kernel": name, **options}, "gp()") == ((part,),)
        case spec.CurveSpec():
            return part.deriv in range(5)
        case spec.TermSpec():
            return part.is_readable()
        case spec.ImputedSpec():
            return merge_marks([part])
    return True
