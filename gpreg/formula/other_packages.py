"""What to write for the functions of R, mgcv, brms and Bambi, or that gpreg lacks them."""

from collections.abc import Collection

_COLUMN = "Add the result to the data as a column."
_INSTEAD = {
    # Terms
    "s lo loess pspline hsgp": "For a smooth term, write gp(x), gp(x, by=g) or gp(x, z). For "
    "random effects, write (1 | g).",
    "te t2": "For a smooth surface, write gp(x, z).",
    "ti": "For main effects and their interaction, write gp(x) + gp(z) + gp(x, z).",
    "ns rcs nsk": "For a natural cubic spline, write cr(x, df=4), or else gp(x).",
    "relevel": "To choose the baseline, write C(g, contr.treatment('level')).",
    "ordered": "For polynomial contrasts, write C(g, contr.poly).",
    "interaction": "Write a:b.",
    "re frailty cluster Error": "For an effect of each group, write (1 | g).",
    "ar ar1 corAR1 corCAR1": "For autocorrelated errors, add gp(time, kernel='matern12'), with "
    "group=id for several series.",
    "strata": "For a baseline hazard in each stratum, write gp(time, by=g).",
    "tt": "For an effect that varies over follow-up, write gp(time, by=z).",
    "weights": "Pass the column to fit(), as weights='w'.",
    "trials cbind": "For k successes in n trials, write binomial(k, n).",
    "wday dayofweek weekdays": "Write weekday(date), which is 0 on Monday.",
    "yday": "Write dayofyear(date).",
    "months": "Write month(date).",
    "as.numeric as.integer as.Date cut is.na lag diff year": _COLUMN,
    # Responses
    "gaussian normal": "A Gaussian response needs no wrapper.",
    "bernoulli logit probit": "For a response with two values, write binary(y), with any link=.",
    "cumulative polr clm ocat": "Write ordinal(y).",
    "nb negbinomial nbinom2 negative.binomial glm.nb": "Write negbin(y).",
    "quasipoisson": "For overdispersed counts, write negbin(y).",
    "quasibinomial betabinomial beta_binomial": "For overdispersed proportions, write "
    "binomial(k, n), and add (1 | row) with an id for each row.",
    "Gamma": "Write gamma(y).",
    "scat": "Write student(y).",
    "lognormal": "Write log(y).",
}
# Each model's other names and, where gpreg has it, its own wrapper and how that is written.
_MODELS = {
    "Surv coxph survreg cox.ph": ("survival times", "survival(time, event)"),
    "cens tobit cnorm": ("censored responses", "interval(lower, upper)"),
    "multinom categorical multinomial": ("unordered categories", "nominal(y)"),
    "betar Beta betareg": ("proportions without trials", "beta(y)"),
    "tw Tweedie": ("Tweedie responses", "tweedie(y)"),
    "zeroinfl ziP hurdle zero_inflated_poisson zero_inflated_negbinomial hurdle_poisson": (
        "counts with extra zeros",
        "",
    ),
    "mo": ("monotonic effects", ""),
    "me": ("measurement error", ""),
    "mm": ("multiple membership", ""),
    "mvbind mvn": ("several responses at once", ""),
    "arma car sar": ("ARMA, CAR or SAR errors", ""),
}


def translation(function: str, wrappers: Collection[str]) -> str | None:
    """Advice, if this is another package's name. `wrappers` are gpreg's responses."""
    for names, advice in _INSTEAD.items():
        if function in names.split():
            return advice
    for names, (what, spelling) in _MODELS.items():
        own = spelling.partition("(")[0]
        if function in (*names.split(), own):
            return f"Write {spelling}." if own in wrappers else f"gpreg has no model for {what}."
    return None
