"""Many levels and many groups. R's fixest is timed too if Rscript is on the path."""

import shutil
import subprocess
import tempfile

import numpy as np
import pandas as pd

import formulareg as fr
from tests.benchmarks.bench_fit import memory, ours
from tests.benchmarks.harness import Case, best_seconds, peak_megabytes
from tests.benchmarks.workloads import numbers, polars_ds_fit, pyfixest_fit, results, with_factors

FIXEST = """
library(fixest); setFixest_nthreads(2); setFixest_notes(FALSE)
given <- commandArgs(trailingOnly = TRUE); frame <- read.csv(given[1])
fit <- function() coeftable(feols(as.formula(given[2]), frame, cluster = ~firm))
cat(min(replicate(7, system.time(fit())[["elapsed"]])))
"""


def fixest_seconds(formula, frame):
    with tempfile.NamedTemporaryFile(suffix=".csv") as file:
        frame.to_csv(file.name, index=False)
        return float(subprocess.check_output(["Rscript", "-e", FIXEST, file.name, formula]))


def many_levels_megabytes():
    return peak_megabytes(
        "from tests.benchmarks.workloads import numbers, with_factors; import formulareg as fr; "
        "str(fr.ols('y ~ x0 + firm', with_factors(numbers(10**5, 1), firm=4_900)).summary())"
    )


def absorbed(frame, factors, work, goal, fixest_goal=2):
    formula = "y ~ x0 + x1 + x2"
    fit = ours(formula, frame, absorb=factors, cov_type="cluster", groups="firm")
    piped = f"{formula} | {' + '.join(factors)}"
    if goal:
        yield Case(work, fit, "pyfixest", pyfixest_fit(piped, frame, {"CRV1": "firm"}), goal)
    if shutil.which("Rscript"):
        timed = (lambda: best_seconds(fit, 1)), "R's fixest", lambda: fixest_seconds(piped, frame)
        yield Case(work, *timed, fixest_goal, measured=True)


def few_movers(rows):
    """Return workers seen for four years each, with 3% of the rows at another firm."""
    rng, worker = np.random.default_rng(0), np.arange(rows) // 4
    home, away = rng.integers(0, rows // 20, (2, rows))
    firm = np.where(rng.random(rows) < 0.03, away, home[worker])
    year = np.arange(rows) % 4 + rng.integers(0, 10, rows)[worker]
    return numbers(rows, 3).assign(worker=worker, firm=firm, year=year)


def cases():
    frame = with_factors(numbers(800_000, 3), text=False, firm=2_500, worker=27_000)
    yield from absorbed(frame, ["firm"], "800,000 rows, 2,500 levels absorbed, clustered", 10, 3)
    yield from absorbed(frame, ["firm", "worker"], "the same, and 27,000 more absorbed", 5)
    work = "200,000 rows, poorly connected workers, firms and years"
    yield from absorbed(few_movers(200_000), ["worker", "firm", "year"], work, None)

    frame = with_factors(numbers(10**6, 3), text=False, firm=2_000, town=1_000)
    work, formula = "1M rows, 2,000 levels in the formula", "y ~ x0 + x1 + x2 + C(firm)"
    yield Case(
        work,
        ours(formula, frame),
        "ours, absorbed",
        ours("y ~ x0 + x1 + x2", frame, absorb="firm"),
        0.1,
    )
    yield Case(
        **{**vars(memory(work, formula, frame)), "peer_name": "the limit", "peer": lambda: 1000}
    )

    clustered = ours(formula, frame, cov_type="cluster", groups="town")
    yield Case(f"{work}, 1,000 clusters", clustered, limit_seconds=2)
    work = "100,000 rows, 4,900 levels in the formula: peak memory"
    yield Case(work, many_levels_megabytes, "the limit", lambda: 2000, measured=True, unit="MB")

    frame = numbers(10**6, 3).assign(g=pd.RangeIndex(10**6) // 100)
    for order, rows in [("sorted", frame), ("shuffled", frame.sample(frac=1, random_state=0))]:
        yield Case(
            f"10,000 groups × 100 rows, {order}",
            lambda rows=rows: results(fr.ols_by("y ~ x0 + x1 + x2", rows, by="g")),
            "polars-ds",
            polars_ds_fit(rows, 3, by="g"),
            8,
        )
