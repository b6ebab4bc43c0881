"""Scores and information criteria."""
