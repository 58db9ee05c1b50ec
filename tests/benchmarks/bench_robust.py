"""Robust errors. R's estimatr is timed too if Rscript is on the path.

Its time grows as the cube of a cluster's size, so it is given only a quarter of the rows.
"""

import shutil
import subprocess
import tempfile

import numpy as np

import formulareg as fr
from tests.benchmarks.harness import Case, best_seconds
from tests.benchmarks.workloads import numbers

ESTIMATR = """
frame <- read.csv(commandArgs(trailingOnly = TRUE)[1])
cat(system.time(estimatr::lm_robust(y ~ x0 + x1 + x2, frame, clusters = firm))[["elapsed"]])
"""


def estimatr_seconds(frame):
    with tempfile.NamedTemporaryFile(suffix=".csv") as file:
        frame.to_csv(file.name, index=False)
        return float(subprocess.check_output(["Rscript", "-e", ESTIMATR, file.name]))


def with_firms(rows, columns, firms):
    return numbers(rows, columns).assign(firm=np.random.default_rng(0).integers(firms, size=rows))


def fitting(formula, frame, **options):
    return lambda: fr.ols(formula, frame, **options).tidy()


def cases():
    frame = with_firms(10**6, 10, 50)
    fit = fitting("y ~ .", frame, cov_type="cluster", groups="firm")
    cr1 = fitting("y ~ .", frame, cov_type="CR1", groups="firm")
    yield Case('1M rows × 10, 50 even clusters, "cluster"', fit, "our CR1", cr1, 0.8)
    model = fr.ols("y ~ .", frame, cov_type="cluster", groups="firm")
    work = "bootstrap_test of the same, 9,999 draws"
    yield Case(work, lambda: model.bootstrap_test("x0"), "our fit", fit, 1 / 3)

    frame = with_firms(10**6, 3, 2_000)
    hac = fitting("y ~ x0 + x1 + x2 + C(firm)", frame, cov_type="HAC")
    yield Case("Newey-West, 1M rows, 2,000 levels in the formula", hac, limit_seconds=10)

    frame = with_firms(10**5, 3, 50)
    cr2 = fitting("y ~ x0 + x1 + x2", frame, cov_type="CR2", groups="firm")
    if shutil.which("Rscript"):
        timed = (
            (lambda: best_seconds(cr2, 1)),
            "estimatr on a quarter",
            lambda: estimatr_seconds(frame.head(25_000)),
        )
        yield Case("CR2, 100,000 rows, 50 clusters", *timed, 10, measured=True)
