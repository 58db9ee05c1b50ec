# Records what R gives for the cases in test_against_r.py. From the repository's root:
#   Rscript tests/fitting/nonlinear/reference.R
suppressMessages({ library(car); library(sandwich); library(jsonlite) })
d <- read.csv("datasets/puromycin.csv", stringsAsFactors = TRUE)
d$w <- 1 / sqrt(d$conc)
tight <- nls.control(maxiter = 200, tol = 1e-7, nDcentral = TRUE)
fit <- function(formula, start, w = rep(1, nrow(d))) {
  do.call(nls, list(formula, d, start, control = tight, weights = w))
}
fits <- list(
  plain = fit(rate ~ v * conc / (k + conc), list(v = 200, k = 0.1)),
  weighted = fit(rate ~ v * conc / (k + conc), list(v = 200, k = 0.1), d$w),
  by_state = fit(rate ~ v[state] * conc / (k + conc), list(v = c(200, 160), k = 0.1)),
  both_by_state = fit(rate ~ v[state] * conc / (k[state] + conc), list(v = c(200, 160), k = c(0.1, 0.1))),
  logged = fit(log(rate) ~ a - b * exp(-k * sqrt(conc)), list(a = 5, b = 2, k = 4))
)
# confint() interpolates its profile, to four digits. This finds the same limits exactly.
profile_limits <- function(m) {
  estimate <- coef(m); rough <- suppressMessages(confint(m))
  allowed <- deviance(m) + qf(0.95, 1, df.residual(m)) * sigma(m)^2
  curve <- m$m
  held <- function(j, value) {
    ssr <- function(others) { curve$setPars(append(others, value, j - 1)); curve$deviance() }
    nlminb(estimate[-j], ssr, scale = 1 / estimate[-j])$objective
  }
  limits <- rough
  for (j in seq_along(estimate)) for (side in 1:2) {
    excess <- function(value) held(j, value) - allowed
    limits[j, side] <- uniroot(excess, rough[j, side] * c(0.999, 1.001), tol = 1e-12)$root
  }
  curve$setPars(estimate)
  unname(limits)
}
describe <- function(m) list(
  table = unname(coef(summary(m))), ssr = deviance(m), aic = AIC(m), llf = c(logLik(m)),
  profile = profile_limits(m), resid = c(resid(m)),
  hc0 = unname(sqrt(diag(sandwich(m))))
)
bounded <- nls(rate ~ v * conc / (k + conc), d, list(v = 200, k = 0.1), algorithm = "port", lower = c(0, 0.08))
write_json(list(
  fits = lapply(fits, describe),
  clustered = unname(sqrt(diag(vcovCL(fits$plain, cluster = d$conc, type = "HC1")))),
  anova = as.list(anova(fits$plain, fits$by_state)[2, c("F value", "Pr(>F)")]),
  ratio = unlist(deltaMethod(fits$by_state, "v1 / v2")[1:2], use.names = FALSE),
  curve = unlist(deltaMethod(fits$plain, "v * 0.4 / (k + 0.4)")[1:2], use.names = FALSE),
  bounded = unname(coef(summary(bounded))[, 1:2])
), "tests/fitting/nonlinear/reference.json", digits = 11, auto_unbox = TRUE)
