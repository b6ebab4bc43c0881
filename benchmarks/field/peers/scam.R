# scam, for a Gaussian or binary response.
suppressMessages(library(scam))
seconds <- cpu(fit <- scam(formula, get(family)(), train))
mu <- predict(fit, test, type = "response", se.fit = TRUE)
density <- if (family == "binomial") dbinom(test$y, 1, mu$fit, log = TRUE) else
  dnorm(test$y, mu$fit, sqrt(fit$sig2 + mu$se.fit^2), log = TRUE)
