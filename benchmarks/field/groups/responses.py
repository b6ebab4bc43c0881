"""Several predictors and further responses. All were chosen before any was fitted."""

# ruff: noqa: E501

from benchmarks.field.case import Case

HURDLE = "poisson(y, zeros='hurdle')"

CASES = {
    "helmet": Case("MASS/mcycle", "unequal", "accel", "gp(times); sigma ~ gp(times)", "s(times, k=20); ~ s(times)", left="y"),
    "pay": Case("ISLR/Wage", "unequal", "logwage", "education + gp(age); sigma ~ education + gp(age)", left="y"),
    "papers": Case("pscl/bioChemists", "hurdle", "art", "fem + kid5 + gp(ment); zero ~ kid5 + gp(ment)", left=HURDLE),
    "vote": Case("carData/BEPS", "nominal", "vote", "Blair + Hague + gp(age) + gp(Europe)"),
    "share": Case("MASS/Boston", "beta", "lstat / 100", "gp(rm) + gp(age)"),
    "expenses": Case("Ecdat/MedExp", "tweedie", "med", "sex + health + gp(age) + gp(ndisease)"),
    "houses": Case("mosaicData/SaratogaHouses", "unequal", "price", "centralAir + gp(livingArea) + gp(age); sigma ~ gp(livingArea)", left="y"),
    "urine": Case("MASS/GAGurine", "unequal_gamma", "GAG", "gp(Age); shape ~ gp(Age)", left="gamma(y)"),
    "consultations": Case("AER/DoctorVisits", "hurdle", "visits", "illness + gp(reduced); zero ~ gender + illness + gp(age) + gp(reduced)", left=HURDLE),
    "plebiscite": Case("carData/Chile", "nominal", "vote", "sex + gp(statusquo) + gp(age)"),
    "hours": Case("wooldridge/mroz", "tweedie", "hours", "kidslt6 + gp(age) + gp(exper) + gp(nwifeinc)"),
    "prestige": Case("carData/Prestige", "beta", "prestige / 100", "gp(income) + gp(education)"),
}  # fmt: skip
