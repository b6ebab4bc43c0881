"""Bayesian Gaussian-process regression from R-style formulas."""

from gpreg.comparison import compare
from gpreg.errors import ConvergenceWarning, DataError, FormulaError
from gpreg.model import Model, fit
from gpreg.results import NotAvailableError, Results
from gpreg.sensitivity import sensitivity
from gpreg.simulation import simulate
from gpreg.validation import cross_validate

__all__ = [
    "ConvergenceWarning",
    "DataError",
    "FormulaError",
    "Model",
    "NotAvailableError",
    "Results",
    "compare",
    "cross_validate",
    "fit",
    "sensitivity",
    "simulate",
]
