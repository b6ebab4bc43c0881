# Runs before a peer's script, which fits `formula` for a `family` to `train`, and sets `seconds` and
# the log `density` of each row of `test`. Several formulas make a list.
for (name in names(train)) if (is.character(train[[name]])) {
  train[[name]] <- factor(train[[name]])
  test[[name]] <- factor(test[[name]])
}
formula <- lapply(strsplit(text, ";")[[1]], as.formula, env = globalenv())
if (length(formula) == 1) formula <- formula[[1]]
