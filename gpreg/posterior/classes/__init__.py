"""What a fit keeps of its latent classes."""
