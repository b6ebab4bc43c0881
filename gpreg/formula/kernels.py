"""Kernel expressions such as "se * (periodic + linear)", and the options that set their shapes."""

import ast
import math
from collections.abc import Mapping, Sequence
from numbers import Real
from typing import Any, NamedTuple

from gpreg.errors import FormulaError, suggest
from gpreg.formula.grammar import read_tree
from gpreg.formula.periods import period_in_days
from gpreg.formula.spec import KernelFactor, KernelSpec
from gpreg.formula.tokens import tokenize


class _Shape(NamedTuple):
    option: str
    required: bool  # otherwise it is learned when absent
    upper: float = math.inf


_KERNELS: dict[str, _Shape | None] = {
    "se": None,
    "matern12": None,
    "matern32": None,
    "matern52": None,
    "matern": _Shape("nu", required=True),
    "powexp": _Shape("gamma", required=False, upper=2),
    "rq": _Shape("alpha", required=False),
    "spherical": None,
    "periodic": _Shape("period", required=True),
    "linear": None,
}
SHAPE_OPTIONS = {shape.option: name for name, shape in _KERNELS.items() if shape}
_MAX_PRODUCTS = 64


def read_kernel(options: Mapping[str, Any], label: str) -> KernelSpec:
    """The kernel that a term's options describe, as a sum of products."""
    text = options.get("kernel", "se")
    if not isinstance(text, str):
        raise FormulaError(f'In {label}, kernel= must be text such as "se + linear".')
    try:
        tree = read_tree(tokenize(text))
    except FormulaError:
        raise _unreadable(text, label) from None
    products = _multiply_out(tree, text, label)
    for option, name in SHAPE_OPTIONS.items():
        if option in options and not any(name in product for product in products):
            raise FormulaError(
                f"In {label}, {option}= belongs to the {name!r} kernel, but the kernel is {text!r}."
            )
    return tuple(tuple(_factor(name, options, label) for name in names) for names in products)


def describe_kernel(kernel: KernelSpec, *, shapes: bool = False) -> str:
    """The options that give this kernel, as they are written in a formula."""
    text = " + ".join(" * ".join(factor.name for factor in product) for product in kernel)
    values = {factor.name: factor.shape for product in kernel for factor in product if shapes}
    given = [f"{key}={values[name]:g}" for key, name in SHAPE_OPTIONS.items() if values.get(name)]
    return ", ".join([f"kernel={text!r}", *given])


def check_input_count(kernel: KernelSpec, count: int, label: str) -> None:
    if count > 3 and any(factor.name == "spherical" for product in kernel for factor in product):
        raise FormulaError(
            f"The spherical kernel is a covariance for at most 3 inputs, and {label} has {count}. "
            'Use kernel="matern12" for a surface as rough.'
        )


def check_units(kernel: KernelSpec, units: Sequence[str], label: str) -> None:
    """A period such as "1Y" is counted in days, and so must the inputs be."""
    if any(factor.in_days for product in kernel for factor in product) and set(units) != {"days"}:
        raise FormulaError(
            f"In {label}, a period written as text needs inputs that are dates or durations. Give "
            "a number in the input's own units, or convert the column with pandas.to_datetime."
        )


def _multiply_out(node: ast.expr, text: str, label: str) -> list[tuple[str, ...]]:
    match node:
        case ast.Name(name) if name in _KERNELS:
            return [(name,)]
        case ast.Name(name):
            hint = suggest(name.lower(), _KERNELS)
            raise FormulaError(f"In {label}, there is no kernel {name!r}. {hint}")
        case ast.BinOp(left, ast.Add() | ast.Mult() as op, right):
            first, second = _multiply_out(left, text, label), _multiply_out(right, text, label)
            adding = isinstance(op, ast.Add)
            products = first + second if adding else [a + b for a in first for b in second]
            if len(products) > _MAX_PRODUCTS:
                raise FormulaError(f"In {label}, the kernel has over {_MAX_PRODUCTS} parts.")
            return products
    raise _unreadable(text, label)


def _factor(name: str, options: Mapping[str, Any], label: str) -> KernelFactor:
    shape = _KERNELS[name]
    if shape is None:
        return KernelFactor(name)
    if shape.option not in options:
        if shape.required:
            raise FormulaError(f"In {label}, the {name!r} kernel needs {shape.option}=.")
        return KernelFactor(name)
    value = options[shape.option]
    if shape.option == "period" and isinstance(value, str):
        try:
            return KernelFactor(name, period_in_days(value), in_days=True)
        except ValueError as error:
            raise FormulaError(f"In {label}, {error}.") from None
    is_number = isinstance(value, Real) and not isinstance(value, bool)
    if not (is_number and 0 < value <= min(shape.upper, 1e300)):
        limit = f" and at most {shape.upper:g}" if shape.upper < math.inf else ""
        raise FormulaError(
            f"In {label}, {shape.option}= must be a number above 0{limit}, not {value!r}."
        )
    return KernelFactor(name, float(value))


def _unreadable(text: str, label: str) -> FormulaError:
    return FormulaError(
        f"In {label}, cannot read the kernel {text!r}. Join kernel names with + and *, and give "
        "shapes as options of gp(), such as period=12."
    )
