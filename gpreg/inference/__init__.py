"""From a design to a posterior: modes, Markov chains, optimisation and the predictor."""
