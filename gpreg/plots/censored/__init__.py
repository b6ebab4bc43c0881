"""Figures for censored responses."""
