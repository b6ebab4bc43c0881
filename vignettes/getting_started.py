"""
Getting started
===============

Two models on real data: fuel economy as a curve in horsepower, and party identification as a
surface over age and ideology. Each goes from a formula to a summary, plots, predictions and DIC.
"""

# %%
# Fuel economy
# ------------
# The Auto-MPG data (StatLib, from the 1983 ASA Data Exposition) describe 406 cars. Some lack mpg or
# horsepower; ``missing="drop"`` leaves those out, and the summary counts them.

from pathlib import Path

import pandas as pd
import vega_datasets
from statsmodels.datasets import anes96

import gpreg

output = Path("output")
output.mkdir(exist_ok=True)

cars = vega_datasets.data.cars().rename(
    columns={"Miles_per_Gallon": "mpg", "Weight_in_lbs": "weight", "Horsepower": "horsepower"}
)
cars = cars[["mpg", "weight", "horsepower"]]

# %%
# ``log(weight)`` is a linear term, as in R. ``gp(horsepower)`` is a curve whose size and smoothness
# are learned from the data. The default priors follow the data's units, so nothing needs scaling.

economy = gpreg.fit("mpg ~ log(weight) + gp(horsepower)", cars, missing="drop", seed=1)
print(economy.summary())

# %%
# ``plot`` returns a matplotlib figure. The effects show the curve with its 95% band, the traces
# show whether the chains agree, and the diagnostics show what the model leaves over.

for kind in ("effects", "trace", "diagnostics"):
    economy.plot(kind).savefig(output / f"cars_{kind}.png")

# %%
# A prediction has two intervals: one for the mean of all such cars, and a wider one for one car.

new_cars = pd.DataFrame(
    {"weight": [2000, 3000, 4200], "horsepower": [70, 110, 180]}, index=["small", "medium", "large"]
)
print(economy.get_prediction(new_cars).summary_frame().round(1))

# %%
# Is the curve worth having? Compare it with a straight line on the same rows: lower DIC is better.

straight = gpreg.fit("mpg ~ log(weight) + horsepower", cars, missing="drop", seed=1)
print(f"DIC with a curve: {economy.dic():.1f}; with a straight line: {straight.dic():.1f}")

# %%
# Party identification
# --------------------
# The 1996 American National Election Study placed 944 voters on a seven-point scale from strong
# Democrat to strong Republican (``PID``). ``selfLR`` is where they put themselves, from 1
# (extremely liberal) to 7 (extremely conservative). An ordered categorical gives the levels their
# order and their names.

voters = anes96.load_pandas().data
parties = ["strong D", "weak D", "lean D", "independent", "lean R", "weak R", "strong R"]
voters["PID"] = pd.Categorical.from_codes(voters["PID"].astype(int), parties, ordered=True)

# %%
# One ``gp`` of two inputs is a surface, so ideology may matter differently at different ages. Each
# input has a length-scale of its own; one that is long beside the input's range means little
# curvature in that direction.

party = gpreg.fit("ordinal(PID) ~ gp(age, selfLR)", voters, seed=1)
print(party.summary())
print(f"DIC: {party.dic():.1f}")

# %%
# The posterior predictive check sets the observed levels beside those that the model simulates.

for kind in ("effects", "ppc"):
    party.plot(kind).savefig(output / f"party_{kind}.png")

# %%
# An ordinal prediction is a probability for each level.

new_voters = pd.DataFrame(
    {"age": [25, 45, 70], "selfLR": [2, 4, 6]},
    index=["young liberal", "middle-aged moderate", "older conservative"],
)
print(party.predict(new_voters).round(2).to_string())
print(f"The plots are in {output}/")
