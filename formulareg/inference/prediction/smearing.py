"""The mean of a transformed response on its original scale: Duan's smearing estimate."""

from dataclasses import dataclass
from functools import partial
from typing import cast

import numpy as np

from formulareg.design.sample import Sample
from formulareg.fitting.fit import Fit
from formulareg.inference.prediction.back_transform import Inverse, Values
from formulareg.linalg.arrays import Floats

_MOST_NODES = 48  # with more distinct weights than this, the smearing is interpolated between some


@dataclass(frozen=True)
class Smearing:
    """The mean of the inverse over all the residuals.

    `moments` are the means of e, e², e³, e⁴, exp(e) and exp(2e), for the residuals e on the scale
    of the natural logarithm or of the root. They have a column for each row, or one for all.
    """

    inverse: Inverse
    moments: Floats
    count: int

    def mean(self, fitted: Values) -> Values:
        """Return the mean of the original response."""
        inner = self.inverse.before(fitted)
        first, second, _, _, growth, _ = self.moments.squeeze()
        if self.inverse.is_log:
            return self.inverse.after(cast(Values, np.exp(inner) * growth))
        root = np.maximum(inner, 0)
        return self.inverse.after(cast(Values, root * (root + 2 * first) + second))

    def interval(self, fitted: Floats, se: Floats, critical: float) -> list[Floats]:
        """Return the mean, its standard error and both ends, allowing for the smearing's error.

        The variance of the smeared residuals takes the place of that of the plain ones, which
        `se` already holds.
        """
        before, after = self.inverse.before, self.inverse.after
        inner, se, mean = before(fitted), se * abs(before.slope), self.mean(fitted)
        _, second, third, fourth, growth, squared_growth = self.moments
        if self.inverse.is_log:
            extra = np.maximum(squared_growth / growth**2 - 1 - second, 0) / self.count
            centre, se = np.exp(inner) * growth, np.sqrt(se**2 + extra)
            ends = [centre * np.exp(sign * critical * se) for sign in (-1, 1)]
            se = centre * se
        else:
            inner = np.maximum(inner, 0)
            extra = np.maximum(fourth - second**2 + 4 * inner * third, 0) / self.count
            centre, se = (mean - after.offset) / after.slope, np.sqrt((2 * inner * se) ** 2 + extra)
            ends = [np.maximum(centre + sign * critical * se, 0) for sign in (-1, 1)]
        return [mean, abs(after.slope) * se, *np.sort(after(np.array(ends)), axis=0)]


def smearing(fit: Fit, inverse: Inverse, weights: Floats) -> Smearing:
    """Summarise the residuals as they would be at these weights: one a row, or one for all."""
    spreads = 1 / np.sqrt(np.where(weights > 0, weights, np.nan))
    known = spreads > 0
    nodes, place = np.unique(spreads[known], return_inverse=True)
    if is_sparse := len(nodes) > _MOST_NODES:
        chebyshev = (1 - np.cos(np.linspace(0, np.pi, _MOST_NODES))) / 2
        nodes = nodes[0] * (nodes[-1] / nodes[0]) ** chebyshev
    summarise = partial(_residual_sums, fit.detached(), inverse, np.append(nodes, 2 * nodes))
    powers, log_sums = fit.source.reduce(summarise, _merge)
    # Over its spread, each logarithm lies between the mean residual and the greatest.
    rates = (log_sums.reshape(2, -1) - np.log(fit.nobs)) / nodes
    if is_sparse:
        from scipy.interpolate import barycentric_interpolate

        rates = barycentric_interpolate(np.log(nodes), rates, np.log(spreads[known]), axis=1)
    moments = np.full((6, len(spreads)), np.nan)
    moments[:4] = powers[:, None] / fit.nobs * spreads ** np.arange(1, 5)[:, None]
    with np.errstate(over="ignore"):
        moments[4:, known] = np.exp((rates if is_sparse else rates[:, place]) * spreads[known])
    return Smearing(inverse, moments, fit.nobs)


def _residual_sums(
    fit: Fit, inverse: Inverse, spreads: Floats, sample: Sample
) -> tuple[Floats, Floats]:
    """Sum four powers of the residuals e at weight 1, and give log Σ exp(te) for each spread t."""
    errors, weights = (fit.residuals_of(sample) * inverse.before.slope, sample.row_weights())
    errors = errors if weights is None else errors * np.sqrt(weights)
    squares = errors * errors
    powers = np.array([errors.sum(), squares.sum(), squares @ errors, squares @ squares])
    if not inverse.is_log:
        return powers, np.zeros(len(spreads))
    errors -= (top := errors.max())
    return powers, np.log([np.exp(t * errors).sum() for t in spreads]) + top * spreads


def _merge(parts: list[tuple[Floats, Floats]]) -> tuple[Floats, Floats]:
    powers, log_sums = zip(*parts, strict=True)
    return np.sum(powers, axis=0), np.logaddexp.reduce(log_sums)
