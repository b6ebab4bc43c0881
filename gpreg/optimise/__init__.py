"""Point estimates: ML, MAP, REML, GCV and penalised fits."""
