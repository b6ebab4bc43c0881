"""The parts of a linear predictor."""
