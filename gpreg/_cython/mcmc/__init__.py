"""Sweeps of a chain."""
