"""Links and likelihoods."""
