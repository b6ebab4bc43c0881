"""From a specification and a frame to validated arrays, for fitting and prediction alike."""

from gpreg.design.arrays import GPTerm, Rows
from gpreg.design.build import build_design
from gpreg.design.design import Design
from gpreg.design.expressions.programs import GapProgram, Recipe
from gpreg.design.gaps import Gap

__all__ = [
    "Design",
    "GPTerm",
    "Gap",
    "GapProgram",
    "Recipe",
    "Rows",
    "build_design",
]
