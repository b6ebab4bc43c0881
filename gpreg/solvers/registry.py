"""Every basis and structure, by the name under which it is saved. A tie goes to the earlier."""

from gpreg.solvers.bases.base import Basis
from gpreg.solvers.bases.crossed import Crossed
from gpreg.solvers.bases.interpolation import Interpolation
from gpreg.solvers.bases.polynomials import Polynomials
from gpreg.solvers.bases.splines import Splines
from gpreg.solvers.bases.table import Table
from gpreg.solvers.structures.balanced import Balanced
from gpreg.solvers.structures.banded import Banded
from gpreg.solvers.structures.base import Structure
from gpreg.solvers.structures.blocks import Blocks
from gpreg.solvers.structures.kronecker import Kronecker
from gpreg.solvers.structures.low_rank.structure import LowRank
from gpreg.solvers.structures.sparse.effects import SparseEffects
from gpreg.solvers.structures.state_space import StateSpace
from gpreg.solvers.structures.vecchia import Vecchia

BASES: dict[str, type[Basis]] = {
    each.kind: each for each in (Table, Polynomials, Interpolation, Splines, Crossed)
}
STRUCTURES: dict[str, type[Structure]] = {
    each.kind: each
    for each in (Blocks, Balanced, Kronecker, StateSpace, Banded, LowRank, SparseEffects, Vecchia)
}

# Each value of solver=, with what it needs of a model.
SOLVERS = {
    "auto": "a basis or a structure for each term",
    "basis": "for each term a smooth kernel on one input, 'se' or 'periodic' on up to three, or "
    "few distinct inputs",
} | {name: needs for each in STRUCTURES.values() for name, needs in each.solvers.items()}
