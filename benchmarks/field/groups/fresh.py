"""These were chosen before any was fitted, and none has led to a change in how gpreg fits."""

# ruff: noqa: E501

from benchmarks.field.case import Case

CASES = {
    "windsor": Case("AER/HousePrices", "gaussian", "log(price)", "aircon + prefer + bathrooms + gp(lotsize)"),
    "computers": Case("Ecdat/Computers", "gaussian", "log(price)", "cd + premium + log(ram) + gp(hd) + gp(trend)"),
    "young_men": Case("wooldridge/wage2", "gaussian", "log(wage)", "married + urban + gp(IQ) + gp(exper) + gp(tenure) + gp(hours)"),
    "swiss": Case("AER/SwissLabor", "binomial", "participation == 'yes'", "foreign + youngkids + gp(income) + gp(age)"),
    "carseats": Case("ISLR/Carseats", "gaussian", "Sales", "ShelveLoc + gp(Price) + gp(CompPrice) + gp(Age) + gp(Income) + gp(Advertising)"),
    "doctor": Case("AER/DoctorVisits", "negbin", "visits", "gender + illness + gp(age) + gp(reduced) + gp(income)"),
    "pinochet": Case("carData/Chile", "binomial", "vote == 'Y'", "sex + education + gp(age) + gp(statusquo)"),
    "rings": Case("datasets/treering", "gaussian", "value", "gp(time)", "s(time, k=200, bs='cr')"),
    "boys": Case("nlme/Oxboys", "gaussian", "height", "gp(age) + (1 | Subject)", "s(age) + s(Subject, bs='re')", ("Subject",)),
    "exam": Case("mlmRev/Exam", "gaussian", "normexam", "sex + standLRT + (1 + standLRT | school)", labels=("school",)),
    "athletes": Case("DAAG/ais", "gamma", "pcBfat", "sex + gp(ssf) + gp(wt, ht)"),
    "occupations": Case("carData/Prestige", "gaussian", "prestige", "gp(income) + gp(education) + gp(women)"),
    "seizures": Case("MASS/epil", "poisson", "y", "trt + period + gp(lbase) + (1 | subject)", "trt + period + s(lbase) + s(subject, bs='re')", ("subject",)),
    "geyser": Case("MASS/geyser", "gamma", "duration", "gp(waiting)"),
    "bills": Case("palmerpenguins/penguins", "gaussian", "body_mass_g", "sex + gp(flipper_length_mm) + gp(bill_length_mm, bill_depth_mm)"),
    "churn": Case("modeldata/mlc_churn", "binomial", "churn == 'yes'", "international_plan + gp(total_day_minutes) + gp(total_eve_minutes) + gp(account_length)"),
}  # fmt: skip
