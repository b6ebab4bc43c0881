# mgcv's gam by REML, or lme4 for a formula with bars.
mixed <- grepl("|", text, fixed = TRUE)
suppressMessages(library(if (mixed) "lme4" else "mgcv", character.only = TRUE))
if (family == "nominal") {
  test$y <- match(test$y, levels(train$y))
  train$y <- as.integer(train$y) - 1
  formula <- c(formula, rep(list(formula[-2]), max(train$y) - 1))
}
if (!mixed) {
  distribution <- switch(family,
    negbin = nb(), gamma = Gamma("log"), ordinal = ocat(R = max(train$y)), beta = betar(),
    tweedie = tw(), unequal = gaulss(), unequal_gamma = gammals(), hurdle = ziplss(),
    nominal = multinom(K = max(train$y)), family)
}
seconds <- cpu(fit <- if (!mixed) gam(formula, distribution, train, method = "REML")
  else if (family == "gaussian") lmer(formula, train)
  else glmer(formula, train, family))

y <- test$y
mu <- predict(fit, test, type = if (family == "hurdle") "link" else "response",
  allow.new.levels = TRUE)
theta <- function() fit$family$getTheta(TRUE)
density <- switch(family,
  gaussian = dnorm(y, mu, log = TRUE,
    if (mixed) sigma(fit) else sqrt(fit$sig2 + predict(fit, test, se.fit = TRUE)$se.fit^2)),
  binomial = dbinom(y, 1, mu, log = TRUE),
  poisson = dpois(y, mu, log = TRUE),
  negbin = dnbinom(y, mu = mu, size = theta(), log = TRUE),
  gamma = dgamma(y, 1 / fit$sig2, scale = mu * fit$sig2, log = TRUE),
  ordinal = , nominal = log(mu[cbind(seq_along(y), y)]),
  beta = dbeta(y, mu * theta(), (1 - mu) * theta(), log = TRUE),
  tweedie = ldTweedie(y, as.vector(mu), p = theta(), phi = fit$sig2)[, 1],
  unequal = dnorm(y, mu[, 1], 1 / mu[, 2], log = TRUE),
  unequal_gamma = dgamma(y, exp(-mu[, 2]), scale = mu[, 1] * exp(mu[, 2]), log = TRUE),
  hurdle = ifelse(y == 0, -exp(mu[, 2]), # the chance of a count above zero has a cloglog link
    log(expm1(-exp(mu[, 2])) / expm1(-exp(mu[, 1]))) + dpois(y, exp(mu[, 1]), log = TRUE)))
