"""`gp(g, cov=A)`: an effect for each level of g, with covariance sd² A.

A is known, as from a pedigree or a phylogeny. To solvers the term is a process over the positions
of the levels in A, so levels without rows are predicted like any other new input.
"""

from __future__ import annotations

import ast
from dataclasses import dataclass
from math import sqrt
from typing import Any, Self

import numpy as np
import pandas as pd

from gpreg._cython.kernels.grouped import Lookup
from gpreg._types import Floats, Integers
from gpreg.design import GPTerm
from gpreg.design.data.columns import Columns
from gpreg.design.data.groups import Subjects
from gpreg.design.processes import TermCoding, TermLearner
from gpreg.errors import DataError, FormulaError
from gpreg.formula.expression import called_name
from gpreg.formula.groups import group_text, read_group
from gpreg.formula.options import read_name, read_options
from gpreg.formula.reader import Reader
from gpreg.formula.spec import TermSpec
from gpreg.formula.tokens import join
from gpreg.kernels.layout import KernelLayout, ProductLayout
from gpreg.kernels.parameters import sd_parameter
from gpreg.priors import Parameter
from gpreg.terms.base import Training
from gpreg.terms.gp import GP

OPTIONS = ("cov", "name")
ROUNDING = 1e-6  # asymmetry or negative eigenvalues this small, as single precision leaves, pass


@dataclass(frozen=True, eq=False, kw_only=True)
class RelatedSpec(TermSpec):
    label: str
    group: tuple[str, ...]  # its one column
    levels: tuple[Any, ...]
    matrix: np.ndarray

    @classmethod
    def read(cls, reader: Reader, call: ast.Call) -> Self | None:
        keys = {keyword.arg for keyword in call.keywords}
        if called_name(call) != "gp" or "cov" not in keys:
            return None
        if keys - {*OPTIONS} or [type(node) for node in call.args] != [ast.Name]:
            raise FormulaError(
                "With cov=, gp() takes the name of one column and no other option but name=, as "
                f"in gp(species, cov=A), unlike {join(reader.tokens)}."
            )
        options = read_options(call, OPTIONS, reader.context)
        group = read_group(call.args[0], "gp()")
        label = read_name(options, f"gp({group_text(group)})")
        levels, matrix = _labelled(options.get("cov"), label)
        return cls(
            label=label, group=group, levels=levels, matrix=_covariance(matrix, levels, label)
        )

    def is_readable(self) -> bool:
        size = len(set(self.levels))
        square = len(self.group) == 1 and self.matrix.shape == (size, len(self.levels))
        if not (square and size == len(self.levels) and self.matrix.dtype == float):
            return False
        return np.allclose(_covariance(self.matrix, self.levels, self.label), self.matrix)

    def learn(self, learner: TermLearner) -> None:
        """Its columns are those of a random intercept, with codes that are positions in A."""
        key = "", self.label  # which is no grouping's
        known = _Levels(self.group, tuple((level,) for level in self.levels), self.label)
        learner.subjects[key], learner.codes[key] = known, known.encode(learner.columns)
        grouping = learner.subjects[self.group].grouping
        gp = GPTerm(self.label, ("Intercept",), (), True, ("",), group=grouping)
        learner.add_process(gp, TermCoding(intercept=True, group=key))


class Related(GP):
    heading = "Random effects"

    @staticmethod
    def layout(
        spec: RelatedSpec, gp: GPTerm, x: Floats, first: int, training: Training
    ) -> tuple[KernelLayout, list[Parameter]]:
        """The prior follows A's units, so that rescaling A changes nothing but sd."""
        typical = spec.matrix.diagonal()[x[:, -1].astype(np.intp)].mean()
        if not typical:
            raise DataError(f"In {spec.label}, cov= gives no variance to any level in the data.")
        sd = sd_parameter(gp, training.amplitude / sqrt(typical), f"{spec.label}.sd")
        return _Layout((ProductLayout((), first),), np.zeros(2), matrix=spec.matrix), [sd]


@dataclass(frozen=True, eq=False)
class _Levels(Subjects):
    """A's levels, and no others. A row without an id is of a new level, unrelated to the rest."""

    label: str

    def _match(self, columns: Columns) -> tuple[Integers, tuple[tuple[Any, ...], ...]]:
        codes, ids = super()._match(columns)
        if lacking := [level for (level,) in ids[len(self.ids) :]]:
            more = f" and {len(lacking) - 5:,} more" * (len(lacking) > 5)
            raise DataError(
                f"In {self.label}, cov= has no row and column for {self.name} "
                f"{', '.join(map(repr, lacking[:5]))}{more}. The matrix must hold every level "
                "that is to be fitted or predicted."
            )
        return codes, ids


@dataclass(frozen=True, eq=False, kw_only=True)
class _Layout(KernelLayout):
    matrix: Floats

    # Positions in A are not points in space, so nothing may interpolate between them.
    is_plain = smooth = separable = False

    def compile(self) -> Lookup:
        return Lookup(self.matrix, min(self.slots), self.dimension)


def _labelled(frame: Any, label: str) -> tuple[tuple[Any, ...], Floats]:
    """The levels, and the numbers with their columns in the order of their rows."""
    if not isinstance(frame, pd.DataFrame):
        raise FormulaError(
            f"In {label}, cov= must be a pandas frame from context= with the levels as its index "
            "and columns, such as pd.DataFrame(A, index=levels, columns=levels)."
        )
    if frame.shape[0] != frame.shape[1] or frame.empty:
        raise DataError(
            f"In {label}, cov= must be square, but has {len(frame):,} rows and "
            f"{frame.shape[1]:,} columns. The levels belong in its index."
        )
    # A file's header is read as text, even where its first column is read as numbers.
    same = set(frame.index) == set(frame.columns)
    rows, columns = (axis if same else axis.map(str) for axis in frame.axes)
    if rows.has_duplicates:
        raise DataError(
            f"In {label}, cov= has two rows for {rows[rows.duplicated()].tolist()[0]!r}."
        )
    if lacking := rows.difference(columns, sort=False).tolist():
        raise DataError(f"In {label}, cov= has a row for {lacking[0]!r}, but no column.")
    numbers = frame.iloc[:, columns.get_indexer(rows)]
    try:
        return tuple(frame.index.tolist()), numbers.to_numpy(float, na_value=np.nan)
    except (TypeError, ValueError):
        raise DataError(f"In {label}, cov= must hold numbers only.") from None


def _covariance(matrix: Floats, levels: tuple[Any, ...], label: str) -> Floats:
    """A read-only copy that is exactly symmetric and positive semi-definite, if it nearly is."""
    if not np.isfinite(matrix).all():
        raise DataError(f"In {label}, cov= has missing or infinite entries.")
    asymmetry = np.abs(matrix - matrix.T)
    i, j = np.unravel_index(asymmetry.argmax(), matrix.shape)
    if asymmetry[i, j] > ROUNDING * np.abs(matrix).max():
        raise DataError(
            f"In {label}, cov= is not symmetric: it has {matrix[i, j]:g} for {levels[i]!r} and "
            f"{levels[j]!r}, but {matrix[j, i]:g} the other way round."
        )
    matrix = np.ascontiguousarray((matrix + matrix.T) / 2)
    try:
        np.linalg.cholesky(matrix)  # many times cheaper than eigenvalues
    except np.linalg.LinAlgError:
        values, vectors = np.linalg.eigh(matrix)
        if values[0] < -ROUNDING * values[-1]:
            raise DataError(
                f"In {label}, cov= is not positive semi-definite: its eigenvalues run from "
                f"{values[0]:.3g} to {values[-1]:.3g}. It must hold covariances, not distances. "
                f"If rounding is the cause, add {-1.1 * values[0]:.2g} to its diagonal."
            ) from None
        root = vectors * np.sqrt(values.clip(0))
        matrix = root @ root.T
    matrix.flags.writeable = False
    return matrix
