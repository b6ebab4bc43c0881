"""The models of incomplete covariates."""

from gpreg.imputation.models import CovariateModels

__all__ = ["CovariateModels"]
