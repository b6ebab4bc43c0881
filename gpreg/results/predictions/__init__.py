"""Predictions of the response, with their intervals and draws."""
