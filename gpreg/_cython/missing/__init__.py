"""Updates of missing values and their models."""
