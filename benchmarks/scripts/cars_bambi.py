"""A first answer from Bambi, for the CSV file named on the command line."""

import sys

import arviz as az
import bambi as bmb
import pandas as pd

cars = pd.read_csv(sys.argv[1])
model = bmb.Model("mpg ~ log(weight) + hsgp(horsepower, m=20, c=2)", cars)
model.set_alias({"hsgp(horsepower, m=20, c=2)": "hsgp"})  # nutpie splits names at commas
trace = model.fit(
    inference_method="nutpie", chains=4, cores=1, random_seed=int(sys.argv[2]), progressbar=False
)
print(az.summary(trace, var_names=["Intercept", "log(weight)", "hsgp_sigma", "hsgp_ell", "sigma"]))
