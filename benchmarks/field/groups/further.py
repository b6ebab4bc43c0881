"""Further cases, which have guided changes to the sampler and the planner."""

# ruff: noqa: E501

from benchmarks.field.case import Case

CASES = {
    "auto": Case("ISLR/Auto", "gaussian", "log(mpg)", "C(origin) + gp(horsepower) + gp(weight) + gp(year)", "factor(origin) + s(horsepower) + s(weight) + s(year)"),
    "college": Case("ISLR/College", "gaussian", "Outstate", "Private + gp(Room_Board) + gp(PhD) + gp(perc_alumni) + gp(Expend) + gp(Grad_Rate)"),
    "hitters": Case("ISLR/Hitters", "gaussian", "log(Salary)", "Division + gp(Years) + gp(Hits) + gp(CHits)"),
    "pima": Case("MASS/Pima.te", "binomial", "type == 'Yes'", "gp(glu) + gp(bmi) + gp(ped) + gp(age)"),
    "schools": Case("AER/CASchools", "gaussian", "read", "gp(income) + gp(english) + gp(lunch) + gp(expenditure)"),
    "trips": Case("AER/RecreationDemand", "negbin", "trips", "ski + userfee + quality + gp(costS) + gp(costC)"),
    "slid": Case("carData/SLID", "gamma", "wages", "sex + language + gp(education) + gp(age)"),
    "arrests": Case("carData/Arrests", "binomial", "released == 'Yes'", "colour + employed + citizen + checks + gp(age)"),
    "quakes": Case("datasets/quakes", "gaussian", "depth", "gp(long, lat)", "s(long, lat, k=100)"),
    "stations": Case("datasets/quakes", "poisson", "stations", "gp(mag) + gp(depth)"),
    "nottingham": Case("datasets/nottem", "gaussian", "value", "gp(time) + gp(time, kernel='periodic', period=1)", "s(time) + s(I(time %% 1), bs='cc')"),
    "sleep": Case("lme4/sleepstudy", "gaussian", "Reaction", "Days + (1 + Days | Subject)", labels=("Subject",)),
    "achievement": Case("nlme/MathAchieve", "gaussian", "MathAch", "Minority + Sex + gp(SES) + (1 | School)", "Minority + Sex + s(SES) + s(School, bs='re')", ("School",)),
    "scotland": Case("mlmRev/ScotsSec", "gaussian", "attain", "verbal + sex + (1 | primary) + (1 | second)", labels=("primary", "second")),
    "diamonds": Case("ggplot2/diamonds", "gaussian", "log(price)", "cut + color + clarity + gp(carat) + gp(depth)"),
    "sacramento": Case("modeldata/Sacramento", "gaussian", "log(price)", "type + gp(sqft) + gp(longitude, latitude)"),
    "deaths": Case("survival/flchain", "binomial", "death", "sex + gp(age) + gp(kappa)"),
}  # fmt: skip
