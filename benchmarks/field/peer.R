# Fits `formula` to `train` with mgcv or lme4, and sets `out` to its time and its score on `test`.
for (name in names(train)) if (is.character(train[[name]])) {
  train[[name]] <- factor(train[[name]])
  test[[name]] <- factor(test[[name]])
}
mixed <- "|" %in% all.names(formula)
suppressMessages(library(if (mixed) "lme4" else "mgcv", character.only = TRUE))
if (!mixed) {
  distribution <- switch(family,
    negbin = nb(), gamma = Gamma("log"), ordinal = ocat(R = max(train$y)), family)
}
seconds <- cpu(fit <- if (!mixed) gam(formula, distribution, train, method = "REML")
  else if (family == "gaussian") lmer(formula, train)
  else glmer(formula, train, family))

y <- test$y
mu <- predict(fit, test, type = "response", allow.new.levels = TRUE)
density <- switch(family,
  gaussian = dnorm(y, mu, log = TRUE,
    if (mixed) sigma(fit) else sqrt(fit$sig2 + predict(fit, test, se.fit = TRUE)$se.fit^2)),
  binomial = dbinom(y, 1, mu, log = TRUE),
  poisson = dpois(y, mu, log = TRUE),
  negbin = dnbinom(y, mu = mu, size = fit$family$getTheta(TRUE), log = TRUE),
  gamma = dgamma(y, 1 / fit$sig2, scale = mu * fit$sig2, log = TRUE),
  ordinal = log(mu[cbind(seq_along(y), y)]))
out <- list(seconds = seconds, log_score = mean(density))
