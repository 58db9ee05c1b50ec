# Writes panel.csv and reference.json. Run it from this folder: Rscript reference.R
library(estimatr); library(fixest); library(jsonlite)
set.seed(1)
d <- expand.grid(year = 2001:2012, firm = 1:12)
d <- d[runif(nrow(d)) < 0.4 + d$firm / 20, ]
d$treated <- as.numeric(d$firm > 8 & d$year > 2005)
d$x <- round(rnorm(nrow(d)) + d$firm / 5, 3)
d$w <- sample(1:9, nrow(d), replace = TRUE)
d$y <- round(d$x + rnorm(12)[d$firm] + rnorm(nrow(d)), 3)
d <- d[sample(nrow(d)), ]
write.csv(d, "panel.csv", row.names = FALSE)

cr2 <- function(fit) cbind(fit$std.error, fit$df, fit$p.value)
none <- ssc(K.adj = FALSE, G.adj = FALSE)
serial <- function(kind) list(
  plain = se(feols(y ~ treated + x, d, vcov = kind, ssc = none)),
  absorbed = se(feols(y ~ treated + x | firm, d, weights = ~w, vcov = kind, ssc = none))
)
write_json(digits = 12, path = "reference.json", list(
  CR2 = list(
    plain = cr2(lm_robust(y ~ treated + x, d, clusters = firm)),
    weighted = cr2(lm_robust(y ~ treated + x, d, clusters = firm, weights = w)),
    nested = cr2(lm_robust(y ~ treated + x, d, clusters = firm, fixed_effects = ~firm)),
    crossed = cr2(lm_robust(y ~ treated + x, d, clusters = firm, fixed_effects = ~year)),
    both = cr2(lm_robust(y ~ treated + x, d, clusters = firm, fixed_effects = ~ firm + year))
  ),
  HAC = serial(NW(3) ~ firm + year),
  DK = serial(DK(3) ~ year)
))
