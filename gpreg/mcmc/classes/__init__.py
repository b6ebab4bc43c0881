"""Latent classes of subjects: where the chains start, their update, and their labels."""
