"""Curves of a known shape: their columns, their solver and their update."""
