"""Whether a model for counts or for successes fits, by the test that the size of the counts allows.

The deviance is near χ² only if the expected counts are large. A 0/1 response has no spread to test,
so its rows are grouped by fitted value (Hosmer and Lemeshow 1980). Other small counts get the test
of their spread that `fitting.glm.measures` describes.
"""

import math
from typing import NamedTuple

import numpy as np
import pandas as pd

from formulareg.errors import FormularegError
from formulareg.fitting.glm.fit import GeneralizedFit
from formulareg.linalg.arrays import Floats, Ints

_PURPOSE = "goodness_of_fit()"
GROUPS = 10
_MOST_BIAS = 0.25  # of the deviance, in standard deviations


class LackOfFit(NamedTuple):
    """A χ² statistic, its method, and the observed and expected counts of any groups."""

    statistic: float
    df: float
    method: str
    table: pd.DataFrame | None = None


def lack_of_fit(fit: GeneralizedFit) -> LackOfFit:
    """Choose a test and make it."""
    specification = fit.specification
    if fit.known_dispersion is None or not specification.holds_counts_or_shares:
        raise FormularegError(
            f"{_PURPOSE} compares the residuals with the variance that the family gives to counts, "
            "and this model assumes none. Look at plot(), or test a larger model with anova()."
        )
    if fit.weights_name is not None:
        raise FormularegError(
            f"{_PURPOSE} does not hold with weights=. If they count identical rows, pass counts=."
        )
    sample = fit.rows(_PURPOSE)
    means, counts = fit.fitted, sample.counts_or_ones()
    trials = specification.trials_of(sample) * np.ones(len(sample))
    # Rows that separation fits exactly are no evidence either way.
    informative = specification.family.variance(means) > 0
    y, means, counts, trials = (
        values[informative] for values in (fit.observed(sample), means, counts, trials)
    )
    if not fit.informative_df:
        return LackOfFit(0.0, 0, "deviance")
    if specification.is_binomial and trials.max() == 1:
        keys = fit.submodels.random_predictor()[informative]
        return _by_pattern(fit, keys, y, means, counts) or _by_fitted_value(fit, y, means, counts)
    if math.isfinite(specification.theta):  # θ was fitted to the spread, so test only the means
        return _by_fitted_value(fit, y, means, counts)
    expected = [means * trials, (1 - means) * trials] if specification.is_binomial else [means]
    if _are_large(np.array(expected), counts, fit.informative_df):
        return LackOfFit(fit.measures.deviance, fit.informative_df, "deviance")
    return LackOfFit(fit.measures.spread_statistic, fit.measures.spread_df, "spread")


def _are_large(expected: Floats, counts: Floats, df: int) -> bool:
    """Apply Cochran's rule; and the deviance's bias, Σ 1/6E, must not build up over many cells."""
    if expected.min() < 1 or ((expected < 5) @ counts).mean() > 0.2 * counts.sum():
        return False
    return bool(((1 / (6 * expected)) @ counts).sum() <= _MOST_BIAS * math.sqrt(2 * df))


def _by_pattern(
    fit: GeneralizedFit, keys: Floats, y: Floats, means: Floats, counts: Floats
) -> LackOfFit | None:
    """Pool 0/1 rows with the same predictors, and so the same key, if they form large groups."""
    codes, distinct = pd.factorize(keys.round(10))
    table = _totals(codes, y, means, counts)
    sizes, observed, expected = table.to_numpy().T
    parameters = fit.nobs - (fit.separation.rows if fit.separation else 0) - fit.informative_df
    if (df := len(distinct) - parameters) <= 0:
        return LackOfFit(0.0, 0, "deviance")
    if not _are_large(np.array([expected, sizes - expected]), np.ones(len(sizes)), df):
        if len(distinct) > GROUPS:
            return None
        pearson = (observed - expected) ** 2 / (expected * (1 - expected / sizes))
        return LackOfFit(float(pearson.sum()), df, "pooled Pearson", table)
    deviances = fit.specification.family.deviance(observed / sizes, expected / sizes)
    return LackOfFit(float(sizes @ deviances), df, "pooled deviance", table)


def _by_fitted_value(fit: GeneralizedFit, y: Floats, means: Floats, counts: Floats) -> LackOfFit:
    """Compare observed with expected totals, in groups cut at the deciles of the fitted values."""
    # Equal rows must share a group, though their fitted values may differ in the last bit.
    distinct, codes = np.unique(fit.link.function(means).round(9), return_inverse=True)
    ends = np.cumsum(np.bincount(codes, counts))
    # A decile lies between two ordered rows, and its group ends with the lower of them.
    deciles = np.searchsorted(ends, np.floor(np.arange(1, GROUPS) * (ends[-1] - 1) / GROUPS) + 1)
    groups = np.searchsorted(np.unique(deciles), np.arange(len(distinct)))[codes]
    table = _totals(groups, y, means, counts)
    sizes, observed, expected = table.to_numpy().T
    if fit.specification.is_binomial:
        variances = expected * (1 - expected / sizes)
    else:
        variances = np.bincount(groups, counts * fit.specification.family.variance(means))
    df = len(table) - 2 if len(distinct) > fit.parameters else 0
    statistic = float(((observed - expected) ** 2 / variances).sum())
    return LackOfFit(statistic, max(df, 0), "Hosmer-Lemeshow", table)


def _totals(groups: Ints, y: Floats, means: Floats, counts: Floats) -> pd.DataFrame:
    columns = {"rows": np.ones(len(y)), "observed": y, "expected": means}
    table = pd.DataFrame({name: np.bincount(groups, counts * v) for name, v in columns.items()})
    return table.round({"rows": 0, "observed": 0}).astype({"rows": int, "observed": int})
