"""Bayesian Gaussian-process regression from R-style formulas."""

from importlib import import_module
from types import ModuleType

from gpreg.comparison import compare
from gpreg.errors import ConvergenceWarning, DataError, FormulaError
from gpreg.model import Model, fit
from gpreg.results import NotAvailableError, Results
from gpreg.results.loading import load
from gpreg.sensitivity import sensitivity
from gpreg.simulation import simulate
from gpreg.storage import StorageError
from gpreg.validation import cross_validate

__all__ = [
    "ConvergenceWarning",
    "DataError",
    "FormulaError",
    "Model",
    "NotAvailableError",
    "Results",
    "StorageError",
    "compare",
    "cross_validate",
    "fit",
    "load",
    "sensitivity",
    "simulate",
]


def __getattr__(name: str) -> ModuleType:
    """`gpreg.sklearn` is imported on first use, since scikit-learn is optional."""
    if name == "sklearn":
        return import_module("gpreg.sklearn")
    raise AttributeError(f"module 'gpreg' has no attribute {name!r}")
