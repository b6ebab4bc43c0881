"""Crossed random effects, drawn one term at a time."""
