"""The field trial: ordinary models of real data, beside mgcv or lme4."""
