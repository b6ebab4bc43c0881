"""Covariance functions: their parameters, default priors and compiled form."""

from gpreg.kernels.layout import KernelLayout
from gpreg.kernels.parameters import kernel_layout

__all__ = ["KernelLayout", "kernel_layout"]
