"""Crossed random effects too large for a solver, which a chain draws one term at a time."""
