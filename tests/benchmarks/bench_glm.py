"""Generalised linear models. R's fixest is timed too if Rscript is on the path."""

import shutil
import subprocess
import tempfile
import tracemalloc

import numpy as np
import statsmodels.formula.api as smf
from glum import GeneralizedLinearRegressor
from scipy import special
from sklearn.linear_model import LogisticRegression

import formulareg as fr
from tests.benchmarks.harness import Case, best_seconds
from tests.benchmarks.workloads import numbers, sum_of, with_factors

FIXEST = """
library(fixest); setFixest_nthreads(2); setFixest_notes(FALSE)
given <- commandArgs(trailingOnly = TRUE); frame <- read.csv(given[1])
fit <- function() coeftable(fepois(as.formula(given[2]), frame, cluster = ~firm))
cat(min(replicate(3, system.time(fit())[["elapsed"]])))
"""


def results(model):
    return model.params, model.bse, model.pvalues


def with_outcome(frame, family):
    """Make the response, standardised, the linear predictor of events or of counts."""
    rng, eta = np.random.default_rng(2), (frame.y - frame.y.mean()) / frame.y.std()
    if family == "binomial":
        return frame.assign(y=rng.binomial(1, special.expit(eta)))
    return frame.assign(y=rng.poisson(np.exp(0.5 + eta / 3)))


def memory(work, fit, frame):
    def peak():
        tracemalloc.start()
        fit()
        megabytes = tracemalloc.get_traced_memory()[1] / 1e6
        tracemalloc.stop()
        return megabytes

    size = frame.memory_usage(deep=True).sum() / 1e6
    return Case(
        f"{work}: extra memory", peak, "the columns", lambda: size, measured=True, unit="MB"
    )


def fixest_seconds(formula, frame):
    with tempfile.NamedTemporaryFile(suffix=".csv") as file:
        frame.to_csv(file.name, index=False)
        return float(subprocess.check_output(["Rscript", "-e", FIXEST, file.name, formula]))


def logistic():
    frame, formula = with_outcome(numbers(10**6, 10), "binomial"), f"y ~ {sum_of(10)}"
    matrix, peer = (
        frame.drop(columns="y").to_numpy(),
        LogisticRegression(C=np.inf, solver="newton-cholesky"),
    )

    def fit():
        return results(fr.logit(formula, frame))

    yield Case("logit, 1M rows × 10", fit, "scikit-learn", lambda: peer.fit(matrix, frame.y), 2)
    yield memory("logit, 1M rows × 10", fit, frame)
    small, terms = with_outcome(numbers(200, 2), "binomial"), "y ~ x0 + I(x0**2) + x1"
    yield Case(
        "logit, 200 rows",
        lambda: results(fr.logit(terms, small)),
        "statsmodels",
        lambda: results(smf.logit(terms, small).fit(disp=False)),
        8,
    )


def with_text_factors():
    frame = with_outcome(with_factors(numbers(10**6, 3), a=10, b=20), "poisson")
    formula, work = (
        "y ~ x0 * a + b + x1 + x2",
        "Poisson, 1M rows, two text factors and an interaction",
    )
    peer = GeneralizedLinearRegressor(family="poisson", alpha=0, formula=formula, drop_first=True)

    def fit():
        return results(fr.poisson(formula, frame))

    yield Case(work, fit, "glum", lambda: peer.fit(frame), 3)
    yield memory(work, fit, frame)


def absorbed(factors, work):
    levels = {"firm": 1_000, "worker": 50_000}
    frame = with_factors(numbers(10**6, 3), text=False, **{name: levels[name] for name in factors})
    frame, formula = with_outcome(frame, "poisson"), f"y ~ {sum_of(3)}"

    def fit():
        return results(fr.poisson(formula, frame, absorb=factors, cov_type="CR1", groups="firm"))

    if shutil.which("Rscript"):
        piped = f"{formula} | {' + '.join(factors)}"
        timed = (lambda: best_seconds(fit, 2)), "R's fixest", lambda: fixest_seconds(piped, frame)
        yield Case(work, *timed, 2, measured=True)
    yield memory(work, fit, frame)


def cases():
    yield from logistic()
    yield from with_text_factors()
    yield from absorbed(["firm"], "Poisson, 1M rows, 1,000 levels absorbed, clustered")
    yield from absorbed(["firm", "worker"], "the same, and 50,000 more absorbed")
