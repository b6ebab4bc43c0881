"""Gaussian conditioning of the linear predictor: how each term is represented, and at what cost."""
