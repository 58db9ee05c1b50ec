"""A generalised linear model's measures of fit, which take a further pass over the rows.

Overdispersion is tested by Pearson's χ² as Farrington (1996, JRSS B 58) adjusts it for small
counts. A row adds T = (w r² − V′r) / V − 1, for residual r and weight w. With f = 1 − 1/w for
binomial trials and 1 for Poisson counts, its cumulants are 0, 2f and f (4V′²/v + 16f − 8), where
v = wV is the variance of the count. So that one rare event cannot decide the test, rows with v < 1
are weighted by v. The sum is referred to the shifted χ² that has the same three cumulants.
"""

import math
from dataclasses import replace
from functools import partial
from typing import NamedTuple

import numpy as np
from scipy import special

from formulareg.design.rows import RowCounts
from formulareg.fitting.glm.likelihood import Likelihood, Observations
from formulareg.fitting.glm.newton import newton_from
from formulareg.fitting.glm.passes import Passes, Solved
from formulareg.fitting.glm.specification import Specification
from formulareg.fitting.source import InMemory
from formulareg.linalg.arrays import Floats

_NULL_STEPS = 200


class Measures(NamedTuple):
    """Sums over the rows.

    Attributes
    ----------
    null_deviance
        The deviance with just the offsets and, if the model has one, a constant.
    saturated
        The log-likelihood if every mean were its response, less terms that hold the dispersion.
    weight
        The sum of the prior weights.
    spread_statistic, spread_df
        The χ² of the test for overdispersion, and its degrees of freedom, which need not be whole.
    """

    deviance: float
    null_deviance: float
    pearson_chi2: float
    saturated: float
    weight: float
    spread_statistic: float
    spread_df: float

    @property
    def spread_pvalue(self) -> float:
        """The p-value of the test for overdispersion."""
        return float(special.chdtrc(self.spread_df, self.spread_statistic))

    def log_likelihood(self, specification: Specification, rows: RowCounts) -> float:
        """Return the log-likelihood. As in R, any dispersion in it is the mean deviance."""
        if specification.is_quasi:
            return math.nan
        if specification.family.is_discrete:
            return self.saturated - self.deviance / 2
        if specification.family_name == "gamma":
            shape = self.weight / self.deviance
            each = shape * (math.log(shape) - 1) - math.lgamma(shape) - 0.5
            return self.saturated + self.weight * each
        spread = math.log(math.tau * self.deviance / rows.used)
        return (rows.log_weights - rows.used * (spread + 1)) / 2


def measure(passes: Passes, solved: Solved, average: float, *, has_constant: bool) -> Measures:
    """Find the measures of a fit."""
    specification, rows = passes.likelihood.specification, passes.data.row_counts.used
    null = _null_parameters(passes, solved, average) if has_constant else 0 * solved.parameters
    sums = passes.fold(partial(_sums, specification, solved.parameters, null)).tolist()
    deviance, null_deviance, pearson, saturated, weight, total, expected, variance, third = sums
    # Each parameter that is fitted takes its share from the residuals.
    taken = min((len(solved.basis) + (solved.absorption.df if solved.absorption else 0)) / rows, 1)
    total, variance, third = total + taken * expected, (1 - taken) * variance, (1 - taken) * third
    df = 8 * variance**3 / third**2 if variance > 0 and third > 0 else 0.0
    statistic = max(df + total * math.sqrt(2 * df / variance), 0.0) if df else 0.0
    deviances = max(deviance, 0.0), max(null_deviance, 0.0)
    return Measures(*deviances, pearson, saturated, weight, statistic, df)


def _sums(
    specification: Specification, parameters: Floats, null: Floats, block: Observations
) -> Floats:
    family, y, eta = specification.family, block.response, block.eta(parameters)
    terms, least = family.terms(y, eta), family.least_deviance(y)
    null_terms = family.terms(y, block.times(null) + block.offsets)
    prior = block.prior_weights * np.ones(len(y))
    pearson = block.weighted(terms.score**2 / np.maximum(terms.expected, 1e-300))
    return np.array(
        [
            block.weighted(terms.deviance - least).sum(),
            prior @ (null_terms.deviance - least),
            pearson.sum(),
            prior @ family.saturated(y, block.trials),
            prior.sum(),
            *_spread_sums(specification, block, family.mean(eta), pearson),
        ]
    )


def _spread_sums(
    specification: Specification, block: Observations, mean: Floats, pearson: Floats
) -> list[float]:
    """Return the weighted sums of T, of f, and of T's second and third cumulants."""
    has_trials = specification.is_binomial and specification.has_trials
    if not (has_trials or specification.family_name == "poisson"):
        return [0.0] * 4
    variance, slope = specification.family.variance(mean), specification.family.variance_slope(mean)
    weights = block.weights / block.counts
    f = np.clip(1 - 1 / weights, 0, 1) if specification.is_binomial else 1.0
    share = np.minimum(weights * variance, 1)
    per_variance = np.minimum(weights, 1 / variance)  # share / V, which stays finite as V falls
    adjusted = share * (pearson / block.counts - 1) - per_variance * slope * (block.response - mean)
    third = f * share**2 * (4 * slope**2 / np.maximum(weights * variance, 1) + share * (16 * f - 8))
    return [float(np.sum(block.counts * v)) for v in (adjusted, share * f, 2 * f * share**2, third)]


def _null_parameters(passes: Passes, solved: Solved, average: float) -> Floats:
    """Fit a constant to all the rows, by maximum likelihood, with no absorbed effects."""
    specification, data = replace(passes.likelihood.specification, method="ml"), passes.data
    if data.absorbs:
        data = data._replace(source=InMemory(replace(data.source.whole("absorb="), absorbed=())))
    plain = Passes(data, Likelihood(specification, passes.likelihood.shift))
    constant, link = np.eye(1, len(solved.parameters)), specification.family.link
    if not (passes.levels or specification.columns.keys() - {"trials"}):
        return np.asarray(constant[0] * link.function(np.array(average)))
    total, weight, offsets = plain.fold(_totals)
    parameters: Floats = constant[0] * (link.function(total / weight) - offsets / weight)
    newton = replace(newton_from(plain, solved), directions=constant)
    progress = newton.run(parameters, _NULL_STEPS)
    return progress.parameters if progress.converged else parameters * np.nan


def _totals(block: Observations) -> Floats:
    ones = np.ones(len(block.response))
    return np.array([block.weighted(v).sum() for v in (block.response, ones, ones * block.offsets)])
