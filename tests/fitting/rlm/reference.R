# Writes reference.json, with the data of each case: Rscript reference.R
# starsCYG, hbk and coleman are from robustbase (Rousseeuw and Leroy 1987); the others are R's own.
library(robustbase)

set.seed(1)
bad <- data.frame(a = rnorm(100), b = rnorm(100), w = sample(1:4, 100, TRUE))
bad$y <- 1 + 2 * bad$a - bad$b + rnorm(100) / sqrt(bad$w)
bad[1:40, c("a", "y")] <- cbind(rnorm(40, 10), rnorm(40, -30))
levels <- data.frame(g = rep(letters[1:8], c(3, 4, 5, 8, 20, 20, 20, 20)), x = rnorm(100))
levels$y <- 3 * as.integer(factor(levels$g)) + levels$x + rnorm(100) + 30 * (1:100 %% 7 == 0)
stack <- setNames(stackloss, c("air", "water", "acid", "loss"))

data <- list(
  stars = setNames(starsCYG, c("temperature", "light")), hbk = hbk, coleman = coleman,
  stack = stack, breaks = warpbreaks, bad = round(bad, 3),
  levels = transform(levels, x = round(x, 3), y = round(y, 3))
)
cases <- list(
  stars = c("stars", "light ~ temperature"), hbk = c("hbk", "Y ~ X1 + X2 + X3"),
  coleman = c("coleman", "Y ~ salaryP + fatherWc + sstatus + teacherSc + motherLev"),
  stack = c("stack", "loss ~ air + water + acid"), origin = c("stack", "loss ~ 0 + air + water"),
  location = c("stack", "loss ~ 1"), breaks = c("breaks", "breaks ~ wool + tension"),
  bad = c("bad", "y ~ a + b"), weighted = c("bad", "y ~ a + b", "w"), levels = c("levels", "y ~ g + x")
)
data$breaks$tension <- as.character(data$breaks$tension)

record <- function(fit, scale, weights) {
  list(params = unname(coef(fit)), cov = matrix(vcov(fit), length(coef(fit))), sigma = scale, weights = unname(weights))
}
fits <- lapply(cases, function(case) {
  frame <- data[[case[1]]]
  frame$given <- if (is.na(case[3])) 1 else frame[[case[3]]]
  formula <- as.formula(case[2])
  # Both are run to convergence; by default lmrob stops at 7 digits and rlm at 4.
  control <- lmrob.control(
    nResample = 5000, best.r.s = 20, refine.tol = 1e-12, rel.tol = 1e-12, scale.tol = 1e-14,
    k.max = 5000, max.it = 5000
  )
  mm <- lmrob(formula, frame, weights = given, control = control)
  huber <- MASS::rlm(formula, frame, weights = given, acc = 1e-13, maxit = 5000)
  list(
    data = case[1], formula = case[2], weights = case[3],
    mm = record(mm, mm$scale, mm$rweights), huber = record(huber, huber$s, huber$w)
  )
})
jsonlite::write_json(
  list(data = data, fits = fits), "reference.json",
  digits = I(12), auto_unbox = TRUE, dataframe = "columns"
)
