"""Prior densities, and the map from θ to parameters."""
