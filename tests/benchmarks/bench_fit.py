"""Formula and frame in; coefficients, standard errors, p-values and R² out."""

import subprocess
import sys
import tracemalloc

import numpy as np
import pandas as pd
import statsmodels.formula.api as smf

import formulareg as fr
from tests.benchmarks.harness import Case
from tests.benchmarks.workloads import (
    numbers,
    polars_ds_fit,
    pyfixest_fit,
    results,
    row_major,
    sum_of,
    with_factors,
)


def ours(formula, frame, **options):
    return lambda: results(fr.ols(formula, frame, **options))


def statsmodels(formula, frame):
    return lambda: results(smf.ols(formula, frame).fit())


def memory(work, formula, frame):
    def peak():
        tracemalloc.start()
        ours(formula, frame)()
        megabytes = tracemalloc.get_traced_memory()[1] / 1e6
        tracemalloc.stop()
        return megabytes

    def one_copy():
        return frame.memory_usage(deep=True).sum() / 1e6

    return Case(f"{work}: extra memory", peak, "the columns", one_copy, measured=True, unit="MB")


def importing(modules):
    return lambda: subprocess.run([sys.executable, "-c", f"import {modules}"], check=True)


def cases():
    for rows in (100, 200):
        frame, formula = numbers(rows, 2).set_axis(list("xzy"), axis=1), "y ~ x + I(x**2) + z"
        yield Case(
            f"{rows} rows, `{formula}`",
            ours(formula, frame),
            "statsmodels",
            statsmodels(formula, frame),
            10,
        )
    for work, rows, width, goal in [
        ("1M rows × 10", 10**6, 10, 2),
        ("1.5M rows × 12", 1_500_000, 12, 3),
        ("100k rows × 200", 10**5, 200, 2),
    ]:
        frame, formula = numbers(rows, width), f"y ~ {sum_of(width)}"
        yield Case(work, ours(formula, frame), "polars-ds", polars_ds_fit(frame, width), goal)
        yield memory(work, formula, frame)

    frame, formula = numbers(10**6, 10), f"y ~ {sum_of(10)}"
    rng = np.random.default_rng(0)
    gappy = frame.apply(lambda column: column.mask(rng.random(len(column)) < 0.05 / 11))
    for work, arrange in [("", pd.DataFrame), (", row-major", row_major)]:
        yield Case(
            f"1M rows × 10, 5% incomplete{work}",
            ours(formula, arrange(gappy)),
            "ours, complete",
            ours(formula, arrange(frame)),
            0.5,
        )

    work, formula = "1M rows, text factors", "y ~ x1 + x2 + state + edu * x0"
    frame = with_factors(numbers(10**6, 3), state=50, edu=8)
    yield Case(
        f"{work}: `{formula}`", ours(formula, frame), "pyfixest", pyfixest_fit(formula, frame), 10
    )
    yield memory(work, formula, frame)

    needed = importing("pandas, patsy, scipy.linalg, scipy.special")
    yield Case("`import formulareg`", importing("formulareg"), "its dependencies", needed, 1 / 1.2)
