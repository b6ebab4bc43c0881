"""The Gaussian posterior of η given θ."""
