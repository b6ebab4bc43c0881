"""A design with its family, terms and priors: all that defines a posterior."""
