"""Residuals of a generalised linear model, for one observation in each fitted row."""

import numpy as np
from scipy import special

from formulareg.fitting.glm.fit import GeneralizedFit
from formulareg.linalg.arrays import Floats

_SEED = 730_519_846  # not a small one, with which the user may have simulated the response


def deviance_residuals(fit: GeneralizedFit, purpose: str) -> Floats:
    """Return the signed roots of the observations' deviances."""
    sample, parameters = fit.rows(purpose), fit.solved.parameters
    family, result = fit.specification.family, np.empty(len(sample))
    for block in fit.likelihood.observations(sample):
        terms = family.terms(block.response, block.eta(parameters))
        deviances = block.weighted(terms.deviance - family.least_deviance(block.response))
        result[block.rows] = np.sqrt(deviances.clip(0) / block.counts)
    return np.copysign(result, fit.residuals)


def quantile_residuals(fit: GeneralizedFit, purpose: str) -> Floats | None:
    """Return residuals that are standard normal if the model is right, unless it is quasi.

    Each is the normal quantile of the response's place in its fitted distribution. A count has a
    range of places, from which one is drawn, always with the same seed (Dunn and Smyth 1996,
    Journal of Computational and Graphical Statistics 5).
    """
    specification, sample = fit.specification, fit.rows(purpose)
    if specification.is_quasi or not specification.holds_counts_or_shares or fit.is_exact:
        return None
    size = specification.trials_of(sample) * np.ones(len(sample))
    if not specification.family.is_discrete:
        size *= (1 if (precisions := sample.precisions()) is None else precisions) / fit.dispersion
    with np.errstate(invalid="ignore"):
        below, above = specification.family.tails(fit.observed(sample), fit.fitted, size)
    chance = (1 - below - above).clip(0) * specification.family.is_discrete
    drawn = np.random.default_rng(_SEED).random(len(sample))
    below, above = below + drawn * chance, above + (1 - drawn) * chance
    lower: Floats = special.ndtri(np.minimum(below, above).clip(1e-300))
    return np.where(below < above, lower, -lower)
