"""Penalised relevance: minimise −loglik/n + Σ P(w) over w = 1/ℓ² ≥ 0 on standardised inputs."""
