"""Tests on counts, beside pandas, scipy and NumPy."""

from collections.abc import Iterator
from itertools import combinations

import numpy as np
import pandas as pd
from scipy import stats

import formulareg as fr
from tests.benchmarks.harness import Case


def two_columns(work, a, b):
    return Case(
        work,
        lambda: fr.chisq_independence(a, b),
        "crosstab and scipy",
        lambda: stats.chi2_contingency(pd.crosstab(a, b)),
        target=2,
    )


def summed(a, b, option, values):
    return Case(
        f"Independence with {option}=, 2M rows",
        lambda: fr.chisq_independence(a, b, **{option: values}),
        "crosstab with values=",
        lambda: pd.crosstab(a, b, values=values, aggfunc="sum"),
        target=2,
    )


def cases() -> Iterator[Case]:
    rng = np.random.default_rng(0)
    a, b = (
        pd.Series(rng.choice([f"level {i}" for i in range(levels)], 2_000_000))
        for levels in (50, 8)
    )
    yield two_columns("Independence, two text columns of 2M rows", a, b)
    yield summed(a, b, "counts", pd.Series(rng.poisson(9, len(a))))
    yield summed(a, b, "weights", pd.Series(1 + rng.random(len(a))))
    a, b = (pd.Series(column.to_numpy(str), dtype=object) for column in (a, b))
    yield two_columns("Independence, the same as 4M separate Python strings", a, b)

    answers = pd.DataFrame({f"q{i}": rng.choice(list("abcde"), 200_000) for i in range(30)})
    yield Case(
        "Cramér's V, 30 columns of 200,000 rows",
        lambda: fr.cramers_v(answers),
        "crosstab and scipy",
        lambda: [
            stats.contingency.association(pd.crosstab(answers[i], answers[j]))
            for i, j in combinations(answers, 2)
        ],
        target=10,
    )

    heights = fr.datasets.load("heights")
    table = pd.crosstab(heights.father, heights.child)
    yield Case(
        "Independence, a ready 3 × 3 crosstab",
        lambda: fr.chisq_independence(table),
        "scipy",
        lambda: stats.chi2_contingency(table),
    )

    values = rng.normal(170, 9, 1_000_000)
    bins = fr.chisq_gof_sample(values, "normal").observed.index
    edges = np.append(bins.left, np.inf)
    yield Case(
        "Normality of 1M values",
        lambda: fr.chisq_gof_sample(values, "normal"),
        "np.histogram alone",
        lambda: np.histogram(values, edges),
        target=1 / 3,
    )

    shares = np.outer(*rng.dirichlet(np.full(200, 2.0), 2)).ravel()
    for n in 2_000, 100_000:
        sparse = rng.multinomial(n, shares).reshape(200, 200)
        yield Case(
            f"Independence, a sparse 200 × 200 table, n = {n:,}",
            lambda sparse=sparse: fr.chisq_independence(sparse),
            limit_seconds=5,
        )

    small = [[11, 4, 2], [3, 9, 5], [6, 2, 8], [2, 10, 5], [8, 3, 6], [3, 5, 8]]
    yield Case("Fisher's test, 6 × 3, n = 100", lambda: fr.fisher_exact(small), limit_seconds=1)

    wide = rng.poisson(150, (2, 16))
    yield Case("Fisher's test, 2 × 16, n = 4,800", lambda: fr.fisher_exact(wide), limit_seconds=2)

    ids = pd.Series(np.arange(2_000_000)).astype(str)

    def refuse():
        try:
            fr.chisq_independence(ids, ids)
        except fr.DataError:
            return
        raise AssertionError("two ID columns were not refused")

    yield Case("Refusing two ID columns of 2M rows", refuse, limit_seconds=1)
