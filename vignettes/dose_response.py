"""
Individual dose-response curves
===============================

Each patient's own curve from a few doses, on simulated data.
"""

# %%
# The data
# --------
# These data are simulated. Forty patients each try six doses. Their curves are sigmoid in the log
# of the dose, with their own midpoints, and with a ceiling that falls with age.

from pathlib import Path

import numpy as np
import pandas as pd

import gpreg

output = Path("output")
output.mkdir(exist_ok=True)

rng = np.random.default_rng(1)
patient = np.repeat(np.arange(40), 6)
age, midpoint = rng.uniform(-2, 2, 40)[patient], rng.lognormal(2, 0.4, 40)[patient]
dose = np.exp(rng.uniform(0, 4, patient.size))
truth = (10 - 1.5 * age) * dose**2 / (dose**2 + midpoint**2)
trial = pd.DataFrame({"patient": patient, "decades_over_50": age, "dose": dose})
trial["response"] = truth + rng.normal(0, 0.4, patient.size)

# %%
# The model
# ---------
# A mean curve, a coefficient of age that varies with the dose, and each patient's deviation.

shared = "response ~ gp(log(dose)) + gp(log(dose), by=decades_over_50)"
formula = f"{shared} + gp(log(dose), group=patient)"
fit = gpreg.fit(formula, trial, seed=1)
print(fit.summary())
print(f"RMSE against the true curves: {np.sqrt(np.mean((fit.predict() - truth) ** 2)):.2f}")

# %%
# What does one more unit of dose buy?
# ------------------------------------
# Derivatives are per unit of the data's column, whatever the transform.

print(fit.effect("gp(log(dose))", [2, 5, 10, 20, 40], deriv=1).round(3))

# %%
# Known patients and new ones
# ---------------------------
# Holding out rows scores predictions for known patients; holding out patients, for new ones.

for group in (None, "patient"):
    scores = gpreg.cross_validate(formula, trial, 5, group, method="map", seed=1)
    print(f"Holding out {group or 'row'}s: RMSE {np.sqrt(scores['mse']):.2f}")

for kind in ("effects", "curves"):
    fit.plot(kind).savefig(output / f"dose_{kind}.png")
print(f"The plots are in {output}/")
