"""From a specification and a frame to validated arrays, for fitting and prediction alike."""

from gpreg.design.arrays import GPTerm, Response, Rows
from gpreg.design.build import build_design
from gpreg.design.design import Design

__all__ = ["Design", "GPTerm", "Response", "Rows", "build_design"]
