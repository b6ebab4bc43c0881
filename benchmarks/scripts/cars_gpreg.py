"""A first answer from gpreg, for the CSV file named on the command line."""

import sys

import pandas as pd

import gpreg

cars = pd.read_csv(sys.argv[1])
fit = gpreg.fit("mpg ~ log(weight) + gp(horsepower)", cars, seed=int(sys.argv[2]), n_jobs=1)
print(fit.summary())
