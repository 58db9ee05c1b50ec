# Records R's natural splines. Run from this folder: Rscript natural_splines.R
library(splines)
x <- c(0.3, 1.1, 1.7, 2.2, 3.9, 4.4, 5.0, 6.8, 7.1, 8.6, 9.9, 12.5, 13.0, 15.2)
tied <- pmax(x, 4.4)
new <- c(-3, 0.3, 6, 20)
bases <- list(
  "ns(x, 1)" = ns(x, 1),
  "ns(x, 3)" = ns(x, 3),
  "ns(x, df=5, intercept=True)" = ns(x, df = 5, intercept = TRUE),
  "ns(x, knots=[9, 4])" = ns(x, knots = c(9, 4)),
  "ns(x, 3, lower_bound=1.5, upper_bound=10)" = ns(x, 3, Boundary.knots = c(1.5, 10)),
  "ns(tied, 4)" = suppressWarnings(ns(tied, 4))
)
record <- function(basis) list(fitted = unclass(basis)[, , drop = FALSE], new = unclass(predict(basis, new))[, , drop = FALSE])
result <- list(x = x, tied = tied, new = new, bases = lapply(bases, record))
writeLines(jsonlite::toJSON(result, digits = 13), "natural_splines.json")
