"""What a fit gives back: estimates, predictions, effects, criteria and the summary."""

from gpreg.errors import NotAvailableError
from gpreg.results.predictions.prediction import Prediction
from gpreg.results.results import Results

__all__ = ["NotAvailableError", "Prediction", "Results"]
