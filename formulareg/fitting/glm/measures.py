"""A generalised linear model's measures of fit, which take a further pass over the rows."""

import math
from dataclasses import replace
from functools import partial
from typing import NamedTuple

import numpy as np

from formulareg.fitting.glm.irls import newton_from
from formulareg.fitting.glm.passes import Likelihood, Observations, Passes, Solved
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
    overdispersion
        A standard normal statistic, if counts have the variance that their family gives them.
    """

    deviance: float
    null_deviance: float
    pearson_chi2: float
    saturated: float
    weight: float
    overdispersion: float


def measure(passes: Passes, solved: Solved, average: float, *, has_constant: bool) -> Measures:
    """Find the measures of a fit."""
    given, rows = passes.likelihood.specification, passes.data.row_counts.used
    null = _null_parameters(passes, solved, average) if has_constant else 0 * solved.parameters
    sums = passes.fold(partial(_sums, given, solved.parameters, null)).tolist()
    deviance, null_deviance, pearson, saturated, weight, squares, expected, variance = sums
    # Residuals are smaller than errors, by the share of the rows that the parameters take.
    fitted = len(solved.basis) + (solved.absorption.df if solved.absorption else 0)
    excess = squares * rows / max(rows - fitted, 1) - expected
    score = excess / math.sqrt(variance) if variance > 0 else 0.0
    return Measures(max(deviance, 0.0), max(null_deviance, 0.0), pearson, saturated, weight, score)


def _sums(given: Specification, parameters: Floats, null: Floats, found: Observations) -> Floats:
    family, y, eta = given.family, found.response, found.eta(parameters)
    terms, least = family.terms(y, eta), family.least_deviance(y)
    null_terms = family.terms(y, found.times(null) + found.offsets)
    prior = found.prior_weights * np.ones(len(y))
    pearson = found.weighted(terms.score**2 / np.maximum(terms.expected, 1e-300))
    # A squared Pearson residual has a variance of at most 2 + 1 / v, for a count of variance v. So
    # that it is not swamped by a rare event in some row, rows with v < 1 get the weight v.
    variances = found.weighted(family.variance(family.mean(eta))) / found.counts
    shares = np.minimum(variances, 1)
    return np.array(
        [
            found.weighted(terms.deviance - least).sum(),
            prior @ (null_terms.deviance - least),
            pearson.sum(),
            prior @ family.saturated(y, found.trials),
            prior.sum(),
            shares @ pearson,
            (shares * found.counts).sum(),
            (shares * (2 * shares + np.minimum(1, 1 / variances)) * found.counts).sum(),
        ]
    )


def _null_parameters(passes: Passes, solved: Solved, average: float) -> Floats:
    """Fit a constant to all the rows, by maximum likelihood, with no absorbed effects."""
    given, data = replace(passes.likelihood.specification, method="ml"), passes.data
    if data.absorbs:
        data = data._replace(source=InMemory(replace(data.source.whole("absorb="), absorbed=())))
    plain = Passes(data, Likelihood(given, passes.likelihood.shift))
    total, weight, offsets = plain.fold(_totals)
    constant = np.eye(1, len(solved.parameters))
    with np.errstate(divide="ignore"):
        eta = float(given.family.link.function(total / weight if weight else np.array(average)))
    parameters: Floats = constant[0] * (eta - offsets / weight)
    if not given.columns.keys() - {"trials"}:
        return parameters
    newton = replace(newton_from(plain, solved), directions=constant)
    progress = newton.run(parameters, _NULL_STEPS)
    return progress.parameters if progress.converged else parameters * np.nan


def _totals(found: Observations) -> Floats:
    ones = np.ones(len(found.response))
    return np.array([found.weighted(v).sum() for v in (found.response, ones, ones * found.offsets)])
