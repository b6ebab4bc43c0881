"""The steps of MCMC for the curves of a baseline hazard."""
