"""From the text of a formula to an immutable specification."""

from gpreg.formula.parser import parse
from gpreg.formula.spec import Spec

__all__ = ["Spec", "parse"]
