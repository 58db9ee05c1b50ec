"""How often goodness-of-fit tests reject at the 5% level, on measurements as people bin them.

    python -m tests.benchmarks.size_of_fit_tests [DRAWS] [PATTERN]

PATTERN is a regular expression that picks rows, such as "normal whole". Every row draws its own
seeded samples. A rate is of the samples that were tested; a refusal is counted apart.
"""

import re
import sys
import warnings
import zlib
from itertools import product

import numpy as np
import pandas as pd
from scipy import stats

import formulareg as fr

# Each is narrow enough that rounding to whole numbers matters.
TRUTHS = {
    "normal": stats.norm(67, 3),
    "exponential": stats.expon(scale=8),
    "gamma": stats.gamma(5, scale=2),
    "lognormal": stats.lognorm(0.35, scale=12),
}
STEPS = {"exact": 0, "whole": 1, "tenths": 0.1}
SIZES = 100, 1_000, 10_000


def record(values, step):
    """Round as a person would. Tenths are of a larger unit, so that they matter as much."""
    return values if not step else (values * step).round(round(-np.log10(step)))


def by_edges(values, name, step):
    """Typed edges cannot show the rounding, so it is given."""
    inner = (TRUTHS[name].ppf(np.linspace(0.1, 0.9, 7)) * (step or 1)).round(2)
    counts = pd.cut(values, [-np.inf, *inner, np.inf]).value_counts()
    return fr.chisq_gof(counts, name, rounded_to=step)


ROUTES = {
    "cut": lambda values, name, _: fr.chisq_gof(pd.cut(values, 8).value_counts(), name),
    "edges": by_edges,
    "histogram": lambda values, name, _: fr.chisq_gof(np.histogram(values), name),
    "sample": lambda values, name, _: fr.chisq_gof_sample(values, name),
}


def rejections(name, recorded, route, n, draws):
    """Return the share rejected, the share rejected with no warning, and the number refused."""
    rng = np.random.default_rng(zlib.crc32(f"{name} {recorded} {route} {n}".encode()))
    step, outcomes = STEPS[recorded], []
    for _ in range(draws):
        values = record(TRUTHS[name].rvs(n, random_state=rng), step)
        with warnings.catch_warnings(record=True) as caught:
            warnings.simplefilter("always", fr.FormularegWarning)
            try:
                is_rejected = ROUTES[route](values, name, step).pvalue < 0.05
            except fr.DataError:
                continue
        outcomes.append((is_rejected, is_rejected and not caught))
    return *np.mean(outcomes, axis=0), draws - len(outcomes)


def main(draws="1000", pattern=""):
    print(f"{'':30}" + "".join(f"{f'n = {n:,}':>20}" for n in SIZES))
    print(f"{'':30}" + f"{'all silent refused':>20}" * len(SIZES))
    for case in product(TRUTHS, STEPS, ROUTES):
        if re.search(pattern, row := " ".join(case)):
            rates = (rejections(*case, n, int(draws)) for n in SIZES)
            print(f"{row:30}" + "".join("{:8.1%}{:7.1%}{:5}".format(*x) for x in rates), flush=True)


if __name__ == "__main__":
    main(*sys.argv[1:])
