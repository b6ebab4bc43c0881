"""Whole scripts, timed from process start to printed summary."""
