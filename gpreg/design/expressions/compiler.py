"""Translate expressions into the instructions of `gpreg._cython.math.program`."""

import ast
from collections.abc import Hashable, Sequence
from functools import reduce
from typing import Any, NamedTuple

import numpy as np

from gpreg._types import Floats
from gpreg.design.arrays import Rows
from gpreg.design.data.columns import is_boolean
from gpreg.design.encoder import Encoder
from gpreg.design.expressions.evaluator import Evaluator
from gpreg.design.expressions.transforms import FACTOR_MAKERS, SCALINGS, UFUNCS
from gpreg.design.factors import Variable
from gpreg.design.gaps import Gap
from gpreg.errors import DataError, FormulaError

_POINTS = 2048
_OPERATORS: dict[type, np.ufunc] = {
    ast.Add: np.add,
    ast.Sub: np.subtract,
    ast.Mult: np.multiply,
    ast.Div: np.divide,
    ast.FloorDiv: np.floor_divide,
    ast.Mod: np.remainder,
    ast.Pow: np.power,
    ast.UAdd: np.positive,
    ast.USub: np.negative,
}


class Instruction(NamedTuple):
    operation: str
    operands: tuple[int, ...]  # earlier instructions
    argument: Any


class _NoInstructionError(Exception):
    """The machine cannot compute this node from its operands."""


class Compiler:
    """Gathers instructions for some rows. A value is known by the instruction that makes it."""

    def __init__(
        self,
        encoder: Encoder,
        gaps: Sequence[Gap],
        parameters: Sequence[str],
        rows: Rows,
        ranges: Sequence[tuple[float, float]],
    ) -> None:
        self.instructions: list[Instruction] = []
        self._codings, self._gaps, self._rows, self._ranges = encoder.codings, gaps, rows, ranges
        self._positions = {gap.name: v for v, gap in enumerate(gaps)}
        self._parameters = list(parameters)
        self._own: Sequence[str] = ()  # the parameters of the expression in hand
        self._known: dict[Hashable, int] = {}
        self._factors: dict[int, list[int]] = {}

    def factor(self, factor: Variable, parameters: Sequence[str] = ()) -> list[int]:
        """A value for each of the factor's columns, or one for its level codes."""
        if id(factor) not in self._factors:
            self._own = parameters
            evaluator = factor.evaluator
            try:
                # The codes of a logical factor are its values.
                if (factor.levels and not factor.is_logical) or factor.suffixes != ("",):
                    values = self._whole(factor)
                else:
                    values = [self._value(evaluator.expression.tree, evaluator)]
            except _NoInstructionError:
                raise self._refusal(evaluator.expression.tree, evaluator) from None
            self._factors[id(factor)] = values
        return self._factors[id(factor)]

    def emit(self, operation: str, *operands: int, argument: Any = None) -> int:
        is_array = isinstance(argument, np.ndarray)
        key = (operation, operands, argument.tobytes() if is_array else argument)
        if key not in self._known:
            self._known[key] = len(self.instructions)
            self.instructions.append(Instruction(operation, operands, argument))
        return self._known[key]

    def number(self, value: float) -> int:
        return self.emit("number", argument=float(value))

    def apply(self, ufunc: np.ufunc, *operands: int) -> int:
        if "d" * len(operands) + "->d" not in ufunc.types:
            raise _NoInstructionError
        return self.emit("ufunc", *operands, argument=ufunc)

    def fold(self, ufunc: np.ufunc, values: Sequence[int]) -> int:
        """The sum or the product of any number of values."""
        if not values:
            return self.number(ufunc.identity)
        return reduce(lambda a, b: self.apply(ufunc, a, b), values)

    def _needs(self, node: ast.expr, evaluator: Evaluator) -> tuple[set[str], set[str], set[str]]:
        """The gaps, the other columns and the parameters under a node."""
        called = {n.func for n in ast.walk(node) if isinstance(n, ast.Call)}
        names = {n.id for n in ast.walk(node) if isinstance(n, ast.Name) and n not in called}
        columns = names.intersection(evaluator.reads)
        gaps = {name for name in columns if name in self._positions}
        return gaps, columns - gaps, names.intersection(self._own)

    def _whole(self, factor: Variable) -> list[int]:
        """A factor that has levels or several columns."""
        evaluator = factor.evaluator
        tree = evaluator.expression.tree
        if not self._needs(tree, evaluator)[0]:
            return self._columns(factor)
        match tree:
            case ast.Call(
                ast.Name(maker), [ast.Compare() | ast.BoolOp() | ast.UnaryOp(ast.Not()) as test, *_]
            ) if maker in FACTOR_MAKERS:
                levels = factor.levels
                codes = [levels.index(flag) if flag in levels else np.nan for flag in (False, True)]
                flags = self._value(test, evaluator)
                return [self.emit("lookup", flags, argument=np.array(codes, dtype=float))]
        return self._tables(factor, tree, evaluator)

    def _value(self, node: ast.expr, evaluator: Evaluator) -> int:
        gaps, columns, parameters = self._needs(node, evaluator)
        if not parameters:
            try:
                if not gaps and not columns:
                    return self.number(evaluator.constant(node))
                if not gaps:
                    return self._columns(Variable(evaluator.part(node)))[0]
                if len(gaps) == 1 and not columns and self._codings[min(gaps)].levels:
                    return self._tables(Variable(evaluator.part(node)), node, evaluator)[0]
            except (TypeError, DataError):  # text, which the node above may know how to use
                raise _NoInstructionError from None
        try:
            return self._operation(node, evaluator)
        except _NoInstructionError:
            return self._tables(Variable(evaluator.part(node)), node, evaluator)[0]

    def _operation(self, node: ast.expr, evaluator: Evaluator) -> int:
        def values(*nodes: ast.expr) -> list[int]:
            return [self._value(each, evaluator) for each in nodes]

        match node:
            case ast.Name(name) if name in self._own:
                return self.emit("parameter", argument=self._parameters.index(name))
            case ast.Name(name):
                return self.emit("gap", argument=self._positions[name])
            case ast.UnaryOp(ast.Not(), operand):
                return self._negate(*values(operand))
            case ast.UnaryOp(op, operand):
                return self.apply(_OPERATORS[type(op)], *values(operand))
            case ast.BinOp(left, ast.Pow(), ast.Constant(2)):
                return self.apply(np.square, *values(left))
            case ast.BinOp(left, op, right):
                return self.apply(_OPERATORS[type(op)], *values(left, right))
            case ast.BoolOp(ast.And(), operands):
                return self._negate(self.fold(np.add, [*map(self._negate, values(*operands))]))
            case ast.BoolOp(ast.Or(), operands):
                return self._negate(self.fold(np.multiply, [*map(self._negate, values(*operands))]))
            case ast.Compare(left, ops, rights):
                pairs = zip([left, *rights], ops, rights, strict=False)
                return self.fold(np.multiply, [self._compare(*pair, evaluator) for pair in pairs])
            case ast.Call(ast.Name(name)) if not callable(evaluator.context.get(name)):
                return self._call(name, node, evaluator)
        raise _NoInstructionError

    def _negate(self, value: int) -> int:
        return self.emit("equal", value, self.number(0))

    def _compare(self, left: ast.expr, op: ast.cmpop, right: ast.expr, evaluator: Evaluator) -> int:
        a = self._value(left, evaluator)
        if isinstance(op, ast.In | ast.NotIn):
            match right:
                case ast.List(items) | ast.Tuple(items) | ast.Call(ast.Name("c"), items):
                    hits = [self.emit("equal", a, self._value(item, evaluator)) for item in items]
                    absent = self._negate(self.fold(np.add, hits))
                    return absent if isinstance(op, ast.NotIn) else self._negate(absent)
            raise _NoInstructionError
        b = self._value(right, evaluator)
        if isinstance(op, ast.Gt | ast.LtE):
            a, b = b, a
        result = self.emit("equal" if isinstance(op, ast.Eq | ast.NotEq) else "less", a, b)
        return self._negate(result) if isinstance(op, ast.NotEq | ast.LtE | ast.GtE) else result

    def _call(self, name: str, call: ast.Call, evaluator: Evaluator) -> int:
        if name in SCALINGS and not self._needs(call, evaluator)[2]:
            state = evaluator.state(call)
            x = self._value(call.args[0], evaluator)
            for ufunc, key in ((np.subtract, "center"), (np.divide, "scale")):
                if state[key] is not None:
                    x = self.apply(ufunc, x, self.number(state[key]))
            return x
        if name not in UFUNCS and name not in ("I", "log", "exp10", "round", "ifelse"):
            raise _NoInstructionError
        keywords = sorted(call.keywords, key=lambda k: (k.arg not in ("x", "test"), k.arg == "no"))
        operands = [self._value(n, evaluator) for n in [*call.args, *(k.value for k in keywords)]]
        match name, operands:
            case "I", [x]:
                return x
            case "log", [x]:
                return self.apply(np.log, x)
            case "log", [x, base]:
                return self.apply(np.divide, self.apply(np.log, x), self.apply(np.log, base))
            case "exp10", [x]:
                return self.apply(np.power, self.number(10), x)
            case "round", [x]:
                return self.apply(np.rint, x)
            case "round", [x, digits]:
                shift = self.apply(np.power, self.number(10), self.apply(np.trunc, digits))
                rounded = self.apply(np.rint, self.apply(np.multiply, x, shift))
                return self.apply(np.divide, rounded, shift)
            case "ifelse", _:
                return self.emit("select", *operands)
        return self.apply(UFUNCS[name], *operands)

    def _columns(self, factor: Variable) -> list[int]:
        values = factor.evaluate(self._rows.columns, lenient=True)
        return [self.emit("column", argument=column.copy()) for column in values.T]

    def _tables(self, factor: Variable, node: ast.expr, evaluator: Evaluator) -> list[int]:
        """A function of one gap, tabulated at its levels or on a grid."""
        gaps, columns, parameters = self._needs(node, evaluator)
        if len(gaps) != 1 or columns or parameters:
            raise self._refusal(node, evaluator)
        name = gaps.pop()
        v, coding = self._positions[name], self._codings[name]
        position, operation = self.emit("gap", argument=v), "lookup"
        points = np.arange(len(coding.levels), dtype=float)
        if not coding.levels:
            points, position = self._grid(v, position)
            example = factor.evaluator.attempt({name: coding.to_column(points[1:2])})[0]
            if not (factor.levels or is_boolean(example)):  # a step is not to be smoothed
                operation = "interpolate"
        table = factor.evaluate({name: coding.to_column(points)}, lenient=True)
        return [self.emit(operation, position, argument=column.copy()) for column in table.T]

    def _grid(self, v: int, x: int) -> tuple[Floats, int]:
        """Points over a gap's range and its known values, and the position of x among them."""
        known = np.concatenate([self._ranges[v], self._rows.gaps[:, v], self._gaps[v].values])
        low, high = np.nanmin(known), np.nanmax(known)
        if logged := self._gaps[v].logged and low > 0:
            low, high, x = np.log(low), np.log(high), self.apply(np.log, x)
        # A hair wider, so that rounding never puts an end outside.
        margin = 1e-9 * (high - low) + 4 * np.spacing(max(abs(low), abs(high)))
        points = np.linspace(low, high, _POINTS)
        low, high = low - margin, high + margin
        shifted = self.apply(np.subtract, x, self.number(low))
        position = self.apply(np.multiply, shifted, self.number((_POINTS - 1) / (high - low)))
        return np.exp(points) if logged else points, position

    def _refusal(self, node: ast.expr, evaluator: Evaluator) -> FormulaError:
        gaps, _, parameters = self._needs(node, evaluator)
        part, whole = evaluator.part(node).expression.text, evaluator.expression.text
        where = whole if part == whole else f"{part} in {whole}"
        if parameters:
            return FormulaError(
                f"Cannot fit {where}: the parameter {min(parameters)!r} can only go through "
                "arithmetic, comparisons and built-in functions such as exp(). Write it with those."
            )
        return FormulaError(
            f"Cannot impute {min(gaps)!r} inside {where}, which combines it with other columns. "
            "Write it with arithmetic and built-in functions such as log(), apply the transform to "
            'that column alone, or pass missing="drop".'
        )
