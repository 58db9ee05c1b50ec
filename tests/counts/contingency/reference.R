# Writes reference.json: Rscript tests/counts/contingency/reference.R, from the repository's root.
# The schools are the California samples of the survey package; the tables are from the datasets
# and vcd packages.
library(jsonlite)
suppressMessages({library(survey); library(vcd)})
data(api)

plain <- function(x) unname(unclass(as.array(x)))
gaps <- apistrat
gaps$awards[gaps$dnum %% 7 == 0] <- NA
gaps$size <- cut(gaps$enroll, c(0, 400, 800, Inf), c("a", "b", "c"))

survey <- function(data, a, b, groups = NULL, strata = NULL) {
  design <- svydesign(
    if (is.null(groups)) ~1 else reformulate(groups), weights = ~pw, data = data, nest = TRUE,
    strata = if (!is.null(strata)) reformulate(strata)
  )
  design <- design[!is.na(data[[a]]), ]
  test <- suppressWarnings(svychisq(reformulate(c(a, b)), design))
  shares <- svyby(reformulate(b), reformulate(a), design, svymean)
  two <- droplevels(design$variables[[a]]) %in% levels(data[[a]])[1:2]
  pair <- design[two, ]
  pair$variables <- droplevels(pair$variables)
  list(
    data = data[unique(c(a, b, groups, strata, "pw"))], a = a, b = b, groups = groups,
    strata = strata, statistic = test$statistic, df = plain(test$parameter), pvalue = test$p.value,
    shares = plain(matrix(coef(shares), nrow(shares))), se = plain(as.matrix(SE(shares))),
    first_pair = suppressWarnings(svychisq(reformulate(c(a, b)), pair))$statistic
  )
}
surveys <- list(
  weights = survey(apistrat, "stype", "awards"),
  clusters = survey(apiclus1, "stype", "sch.wide", groups = "dnum"),
  strata = survey(gaps, "size", "sch.wide", strata = "stype"),
  both_with_gaps = survey(gaps, "awards", "size", "dnum", "stype"),
  empty_cell = survey(apiclus2, "awards", "sch.wide", groups = "dnum")
)

admissions <- margin.table(UCBAdmissions, c(3, 1))
wilson <- t(sapply(1:6, function(i) {
  prop.test(admissions[i, 1], sum(admissions[i, ]), correct = FALSE)$conf.int
}))
agreement <- lapply(c(linear = "Equal-Spacing", quadratic = "Fleiss-Cohen"), function(w) {
  plain(Kappa(SexualFun, weights = w)$Weighted)
})
agreement$none <- plain(Kappa(SexualFun)$Unweighted)
rabbits <- array(c(0, 0, 6, 5, 3, 0, 3, 6, 6, 2, 0, 4, 5, 6, 1, 0, 2, 5, 0, 0), c(2, 2, 5))

write_json(
  list(
    surveys = surveys, admissions = plain(UCBAdmissions), wilson = wilson,
    ratings = plain(SexualFun), agreement = agreement,
    sparse = list(counts = rabbits, pvalue = mantelhaen.test(rabbits, exact = TRUE)$p.value)
  ),
  "tests/counts/contingency/reference.json",
  digits = NA, auto_unbox = TRUE, dataframe = "columns", null = "null", na = "null"
)
