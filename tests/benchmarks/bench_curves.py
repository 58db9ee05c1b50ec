"""Nonlinear least squares: a decay to a level, with three parameters."""

import lmfit
import numpy as np
import pandas as pd
from scipy import stats
from scipy.optimize import curve_fit

import formulareg as fr
from tests.benchmarks.harness import Case

FORMULA, START = "y ~ a * exp(-k * x) + c", {"a": 2.0, "k": 1.0, "c": 0.5}


def decay(x, a, k, c):
    return a * np.exp(-k * x) + c


def rows(count):
    rng = np.random.default_rng(0)
    x = rng.uniform(0, 5, count)
    return pd.DataFrame({"x": x, "y": decay(x, 2.5, 1.3, 0.4) + rng.normal(0, 0.1, count)})


def ours(frame, start):
    model = fr.nls(FORMULA, frame, start=start)
    return model.params, model.bse, model.pvalues


def with_lmfit(model, x, y):
    result = model.fit(y, x=x, **START)
    ratios = [parameter.value / parameter.stderr for parameter in result.params.values()]
    return 2 * stats.t.sf(np.abs(ratios), result.nfree)


def cases():
    large, small, peer = rows(10**6), rows(50), lmfit.Model(decay)
    (x, y), (few_x, few_y) = (frame.to_numpy().T.copy() for frame in (large, small))
    yield Case(
        "three parameters from a start, 1M rows",
        lambda: ours(large, START),
        "SciPy's curve_fit",
        lambda: curve_fit(decay, x, y, list(START.values())),
        2,
    )
    yield Case(
        "the same, 50 rows, with errors and p-values",
        lambda: ours(small, START),
        "lmfit",
        lambda: with_lmfit(peer, few_x, few_y),
        2,
    )
    yield Case("with no start, 50 rows", lambda: ours(small, None), limit_seconds=0.5)
    yield Case("with no start, 1M rows", lambda: ours(large, None), limit_seconds=1)
