"""Bayesian Gaussian-process regression from R-style formulas."""

from gpreg.errors import ConvergenceWarning, DataError, FormulaError
from gpreg.model import Model, fit
from gpreg.results import NotAvailableError, Results
from gpreg.sensitivity import sensitivity
from gpreg.simulation import simulate

__all__ = [
    "ConvergenceWarning",
    "DataError",
    "FormulaError",
    "Model",
    "NotAvailableError",
    "Results",
    "fit",
    "sensitivity",
    "simulate",
]
