"""The sampler and the bases were developed on these."""

# ruff: noqa: E501

from benchmarks.field.case import Case

CASES = {
    "mcycle": Case("MASS/mcycle", "gaussian", "accel", "gp(times)", "s(times, k=20)"),
    "ozone": Case("datasets/airquality", "gaussian", "log(Ozone)", "gp(Solar_R) + gp(Wind) + gp(Temp)"),
    "wage": Case("ISLR/Wage", "gaussian", "logwage", "education + gp(year) + gp(age)", "education + s(year, k=5) + s(age)"),
    "boston": Case("MASS/Boston", "gaussian", "log(medv)", "chas + gp(crim) + gp(nox) + gp(rm) + gp(dis) + gp(tax) + gp(lstat)"),
    "concrete": Case(
        "modeldata/concrete", "gaussian", "compressive_strength",
        "gp(cement) + gp(blast_furnace_slag) + gp(fly_ash) + gp(water) + gp(superplasticizer) + gp(age)",
    ),
    "ames": Case(
        "modeldata/ames", "gaussian", "log(Sale_Price)",
        "Bldg_Type + gp(Gr_Liv_Area) + gp(Lot_Area) + gp(Year_Built) + gp(Longitude, Latitude)",
        "Bldg_Type + s(Gr_Liv_Area) + s(Lot_Area) + s(Year_Built) + s(Longitude, Latitude, k=100)",
    ),
    "gag": Case("MASS/GAGurine", "gamma", "GAG", "gp(Age)"),
    "cps": Case("AER/CPS1988", "gaussian", "log(wage)", "ethnicity + parttime + gp(education, experience)", "ethnicity + parttime + te(education, experience)"),
    "credit": Case("modeldata/credit_data", "binomial", "Status == 'bad'", "Records + Job + gp(Seniority) + gp(Age) + gp(Income) + gp(Assets) + gp(Amount)"),
    "default": Case("ISLR/Default", "binomial", "default == 'Yes'", "student + gp(balance) + gp(income)"),
    "frogs": Case("DAAG/frogs", "binomial", "pres_abs", "gp(distance) + gp(meanmin) + gp(easting, northing)"),
    "visits": Case("AER/NMES1988", "negbin", "visits", "health + insurance + gp(age) + gp(school) + gp(income)"),
    "articles": Case("pscl/bioChemists", "poisson", "art", "fem + kid5 + gp(phd) + gp(ment)"),
    "blair": Case("carData/BEPS", "ordinal", "Blair", "gender + gp(age) + gp(Europe)"),
    "contraception": Case(
        "mlmRev/Contraception", "binomial", "use == 'Y'", "C(livch) + gp(age, by=urban) + urban + (1 | district)",
        "livch + urban + s(age, by=urban) + s(district, bs='re')", ("district",),
    ),
    "milk": Case(
        "nlme/Milk", "gaussian", "protein", "Diet + gp(Time) + gp(Time, group=Cow)",
        "Diet + s(Time) + s(Time, Cow, bs='fs', k=5)",
    ),
    "ticks": Case("lme4/grouseticks", "poisson", "TICKS", "YEAR + cHEIGHT + (1 | BROOD) + (1 | LOCATION)", labels=("YEAR", "BROOD", "LOCATION")),
    "verbal": Case("lme4/VerbAgg", "binomial", "r2 == 'Y'", "Anger + Gender + btype + situ + (1 | id) + (1 | item)", labels=("id",)),
    "lecturers": Case("lme4/InstEval", "gaussian", "y", "service + (1 | s) + (1 | d)", labels=("s", "d")),
    "sunspots": Case("datasets/sunspot.month", "gaussian", "sqrt(value)", "gp(time)", "s(time, k=200, bs='cr')"),
}  # fmt: skip
