"""Latent classes of subjects."""
