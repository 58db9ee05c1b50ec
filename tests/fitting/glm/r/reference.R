# Fits the models that record.py lists, to tight convergence.
suppressMessages({library(jsonlite); library(MASS); library(car); library(sandwich); library(fixest)})
invisible(Sys.setlocale("LC_COLLATE", "C"))
setFixest_notes(FALSE)
given <- commandArgs(trailingOnly = TRUE)
models <- read_json(file.path(given[1], "models.json"))
tight <- glm.control(epsilon = 1e-14, maxit = 40)

read <- function(name) {
  read.csv(file.path(given[1], paste0(name, ".csv")), stringsAsFactors = TRUE, na.strings = "")
}
in_r <- function(text) gsub("C(", "factor(", text, fixed = TRUE)
family_of <- function(name, link) get(if (name == "gamma") "Gamma" else name)(link = link)

# glm() stops on the deviance, which leaves half the digits, so it is started again from its result.
fit_model <- function(name, family, link, text, options) {
  data <- read(name)
  if (!is.null(options$counts)) data <- data[rep(seq_len(nrow(data)), data[[options$counts]]), ]
  sides <- strsplit(in_r(text), " ~ ")[[1]]
  if (!is.null(options$event)) sides[1] <- sprintf("I(%s == '%s')", sides[1], options$event)
  if (!is.null(options$trials)) sides[1] <- sprintf("cbind(%1$s, %2$s - %1$s)", sides[1], options$trials)
  if (!is.null(options$exposure)) sides[2] <- sprintf("%s + offset(log(%s))", sides[2], options$exposure)
  if (!is.null(options$offset)) sides[2] <- sprintf("%s + offset(%s)", sides[2], options$offset)
  formula <- as.formula(paste(sides, collapse = " ~ "))
  data <- data[complete.cases(data[all.vars(formula)]), ]
  arguments <- list(formula, data = data, control = tight)
  if (!is.null(options$weights)) arguments$weights <- data[[options$weights]]
  if (family == "negative_binomial") {
    arguments$link <- link
  } else {
    arguments$family <- family_of(family, link)
  }
  if (family == "binomial" && link %in% c("log", "identity")) {
    width <- ncol(model.matrix(formula, data))
    arguments$start <- c(if (link == "log") -1.5 else 0.4, rep(0, width - 1))
  }
  for (again in 1:(if (family == "negative_binomial") 2 else 20)) {
    fit <- do.call(if (family == "negative_binomial") "glm.nb" else "glm", arguments)
    arguments$start <- coef(fit)
    if (family == "negative_binomial") arguments$init.theta <- fit$theta
  }
  fit
}

# confint() interpolates a profile. Here the last coefficient's limits are found by root finding.
exact_profile <- function(fit) {
  x <- model.matrix(fit)
  last <- ncol(x)
  offset <- if (is.null(fit$offset)) 0 else fit$offset
  excess <- function(value) {
    held <- glm.fit(x[, -last, drop = FALSE], fit$y, fit$prior.weights, offset = offset + value * x[, last],
                    family = fit$family, control = tight,
                    start = (coef(fit) + vcov(fit)[, last] / vcov(fit)[last, last] * (value - coef(fit)[last]))[-last])
    (held$deviance - fit$deviance) / summary(fit)$dispersion - qchisq(0.95, 1)
  }
  se <- sqrt(vcov(fit)[last, last])
  ends <- lapply(c(-1, 1), function(side) coef(fit)[last] + side * se * c(1.2, 2.9))
  sapply(ends, function(end) uniroot(excess, sort(end), extendInt = "yes", tol = 1e-12 * se)$root)
}

describe <- function(model) {
  fit <- do.call(fit_model, model)
  or_null <- function(value) tryCatch(value, error = function(error) NULL)
  tests <- function(table, statistic, pvalue) {
    table <- table[!is.na(table[[pvalue]]), ]
    list(terms = rownames(table), statistic = table[[statistic]], df = table$Df, pvalue = table[[pvalue]])
  }
  rows <- 1:3
  list(
    names = names(coef(fit)), params = unname(coef(fit)), bse = unname(sqrt(diag(vcov(fit)))),
    pvalues = unname(coef(summary(fit))[, 4]), HC0 = unname(sqrt(diag(vcovHC(fit, "HC0")))),
    HC3 = unname(sqrt(diag(vcovHC(fit, "HC3")))),
    deviance = fit$deviance, null_deviance = fit$null.deviance, df_resid = fit$df.residual,
    pearson_chi2 = sum(residuals(fit, "pearson")^2), aic = AIC(fit), theta = fit$theta,
    type_1 = or_null(tests(anova(fit, test = "Chisq"), "Deviance", "Pr(>Chi)")),
    type_2 = or_null(tests(Anova(fit), "LR Chisq", "Pr(>Chisq)")),
    type_2_f = or_null(tests(Anova(fit, test.statistic = "F"), "F values", "Pr(>F)"))$pvalue,
    confint = or_null(unname(suppressMessages(confint(fit)))), last_profile = or_null(exact_profile(fit)),
    gvif = or_null(unname(as.matrix(suppressMessages(vif(fit)))[, 1])),
    influence = unname(cbind(hatvalues(fit), rstandard(fit), rstudent(fit), cooks.distance(fit))[rows, ]),
    fitted = unname(fitted(fit)[rows])
  )
}

describe_absorbed <- function(model) {
  formula <- as.formula(paste(model[[4]], "|", paste(model[[5]], collapse = " + ")))
  fit <- feglm(formula, read(model[[1]]), family_of(model[[2]], model[[3]]), cluster = model[[5]][[1]],
               glm.tol = 1e-12, glm.iter = 500, fixef.tol = 1e-11, fixef.iter = 1e4)
  list(params = unname(coef(fit)), bse = unname(se(fit)), nobs = nobs(fit), deviance = deviance(fit))
}

results <- suppressWarnings(list(
  plain = lapply(models$plain, describe), absorbed = lapply(models$absorbed, describe_absorbed)
))
write_json(results, given[2], digits = I(13), null = "null", na = "null")
