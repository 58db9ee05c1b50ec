# Records what R gives for the cases in test_effects_against_r.py. From the repository's root:
#   Rscript tests/inference/effects/reference.R
suppressMessages({
  library(car); library(emmeans); library(multcomp); library(marginaleffects); library(jsonlite)
})
invisible(Sys.setlocale("LC_COLLATE", "C"))  # the order in which Python sorts levels
emm_options(msg.interaction = FALSE, msg.nesting = FALSE)
set.seed(1)
wages <- read.csv("datasets/wages.csv", stringsAsFactors = TRUE)
wages$member <- as.numeric(wages$union == "yes")
wages$band <- factor(pmin(wages$age %/% 10, 5))
wages$job <- factor(paste(wages$sector, ifelse(wages$sector == "other", paste(wages$occupation), paste(wages$region))))

# Each case is a matrix with the columns estimate, se, pvalue, lower and upper.
grid <- function(x, ...) {
  table <- as.data.frame(summary(x, infer = TRUE, ...))
  se <- which(names(table) == "SE")
  unname(cbind(table[[se - 1]], table$SE, table$p.value, table[[se + 2]], table[[se + 3]]))
}
average <- function(x) unname(as.matrix(as.data.frame(x)[c("estimate", "std.error")]))
dunnett <- function(test) {
  found <- summary(test, test = adjusted(maxpts = 5e6, abseps = 2e-6))$test
  unname(cbind(found$coefficients, found$sigma, found$pvalues))
}
tight <- glm.control(epsilon = 1e-14, maxit = 100)
plain <- lm(wage ~ occupation * sex + sector + union + education, wages)
weighted <- lm(wage ~ sex + sector * union + education, wages, weights = age)
logged <- lm(log10(wage) ~ sector * sex + age, wages)
rooted <- lm(sqrt(wage) ~ sector + age, wages)
banded <- lm(wage ~ band * sex + education, wages)
nested <- lm(wage ~ sector / job + sex + age, wages)
curved <- lm(wage ~ sector * (age + I(age^2)) + member * education, wages)
logit <- glm(member ~ sector + sex * age + log(wage), binomial, wages, control = tight)
probit <- glm(member ~ sector + sex * age, binomial("probit"), wages, control = tight)
rates <- glm(experience ~ sector * sex + education, poisson, wages, offset = log(age), control = tight)
occupation <- emmeans(plain, "occupation")
step <- list("fdcenter", eps = 1e-5)

cases <- list(
  proportional = grid(emmeans(plain, "sex", weights = "proportional")),
  proportional_weighted = grid(emmeans(weighted, "sex", weights = "proportional")),
  proportional_at = grid(emmeans(plain, "sex", by = "union", at = list(sector = c("manufacturing", "other")), weights = "proportional")),
  reverse = grid(pairs(occupation, reverse = TRUE)),
  control_holm = grid(contrast(occupation, "trt.vs.ctrl", ref = 6, adjust = "holm")),
  control = dunnett(as.glht(contrast(occupation, "trt.vs.ctrl", ref = 6))),
  control_robust = dunnett(as.glht(contrast(emmeans(plain, "occupation", vcov. = sandwich::vcovHC(plain, "HC3")), "trt.vs.ctrl", ref = 6))),
  medians = grid(emmeans(logged, "sector", type = "response")),
  ratios = grid(pairs(emmeans(logged, "sector", by = "sex", type = "response"))),
  squares = grid(emmeans(rooted, "sector", type = "response")),
  square_differences = grid(pairs(regrid(emmeans(rooted, "sector")))),
  poly = grid(contrast(emmeans(banded, "band", by = "sex"), "poly")),
  consecutive = grid(contrast(emmeans(banded, "band"), "consec", adjust = "BH")),
  stated = grid(contrast(occupation, list(a = c(1, 0, 0, 0, 1, -2), b = c(1, 1, 0, 0, 0, 0)))),
  nested = grid(emmeans(nested, "sector")),
  nested_over = grid(emmeans(nested, "sex")),
  nested_pairs = grid(pairs(emmeans(nested, "job", by = "sector"))),
  trends = grid(pairs(emtrends(lm(wage ~ sector * age, wages), "sector", var = "age"))),
  effects = average(avg_slopes(curved, numderiv = step)),
  effects_by = average(avg_comparisons(curved, variables = "sector", by = "member", vcov = "HC2")),
  peak = unname(as.matrix(deltaMethod(lm(wage ~ age + I(age^2), wages), "-b1 / (2 * b2)", parameterNames = c("b0", "b1", "b2"))[1:2])),
  shares = grid(emmeans(logit, "sector", type = "response")),
  odds_ratios = grid(pairs(emmeans(logit, "sector", type = "response"))),
  log_odds = grid(pairs(emmeans(logit, "sector"))),
  probit_differences = grid(pairs(regrid(emmeans(probit, "sector")))),
  logit_effects = average(avg_slopes(logit, numderiv = step)),
  probit_effects = average(avg_slopes(probit, variables = "age", by = "sex", numderiv = step)),
  counts = grid(emmeans(rates, "sector", type = "response")),
  rates = grid(emmeans(rates, "sector", type = "response", offset = 0)),
  rate_ratios = grid(pairs(emmeans(rates, "sex", by = "sector", type = "response"))),
  letters = unname(cld(glht(lm(wage ~ occupation + education, wages), mcp(occupation = "Tukey")))$mcletters$Letters)
)
recorded <- vapply(cases, toJSON, "", digits = I(13), na = "null")
writeLines(c("{", paste0('"', names(cases), '": ', recorded, c(rep(",", length(cases) - 1), "")), "}"),
  "tests/inference/effects/reference.json")
