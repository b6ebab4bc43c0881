"""Checks of a fitted model against its data, each of which says what to write instead."""
