"""Formulas with expressions, on few rows and on many."""

import numpy as np
import pandas as pd
import statsmodels.formula.api as smf

import formulareg as fr
from tests.benchmarks.harness import Case


def cases():
    rng = np.random.default_rng(0)
    formula = "y ~ np.log(x) + I(k**2) + x.clip(upper=1.8) + C(k // 20)"
    for rows in (200, 10**6):
        columns = {"y": rng.normal(size=rows), "x": rng.uniform(1, 2, rows)}
        frame = pd.DataFrame(columns | {"k": rng.integers(1, 60, rows)})
        yield Case(
            f"four expressions, {rows:,} rows",
            lambda frame=frame: fr.ols(formula, frame),
            "statsmodels",
            lambda frame=frame: smf.ols(formula, frame).fit(),
            2,
        )
