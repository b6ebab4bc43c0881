"""The models of incomplete covariates."""

from gpreg.missing.models import CovariateModels

__all__ = ["CovariateModels"]
