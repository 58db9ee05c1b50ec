"""Profile intervals: the values of a coefficient that a likelihood-ratio test would not reject.

With one coefficient held at a value and the others fitted again, the deviance rises by D. The
limits are where √(D / dispersion) reaches the critical value of t, or of the normal distribution if
the dispersion is known (Bates and Watts 1988, Nonlinear Regression Analysis, section 6.1).
"""

import math
from collections.abc import Callable

import numpy as np

from formulareg.errors import FormularegError, listing, warn
from formulareg.fitting.fit import Fit
from formulareg.fitting.glm.fit import GeneralizedFit
from formulareg.inference.hypotheses.linear import t_critical
from formulareg.linalg.arrays import Floats

_FARTHEST = 1e6  # in Wald margins; a profile that is still below the critical value is unbounded
_MOST_DOUBLINGS = 20
_TOLERANCE = 1e-9  # of a limit, in Wald margins


def profile_limits(fit: Fit, alpha: float) -> Floats:
    """Return a row for each coefficient, with the lower and upper ends of its interval."""
    if fit.covariance.kind != "nonrobust":
        raise FormularegError(
            "A profile interval rests on the likelihood, and cannot use a robust covariance. Call "
            'conf_int(method="wald"), or first .fit(cov_type="nonrobust").'
        )
    estimates = fit.estimates
    critical = float(t_critical(alpha, fit.profile_df))
    limits = np.full((len(estimates.values), 2), np.nan)
    allowed, failed = critical**2 * fit.dispersion, []
    for j in np.flatnonzero(np.isfinite(estimates.se)).tolist():
        value, margin = estimates.values[j], critical * estimates.se[j]
        limits[j] = [
            value if fit.is_perfect else _limit(fit.profile(j), value, step, allowed)
            for step in (-margin, margin)
        ]
        if np.isnan(limits[j]).any():
            failed.append(fit.columns.names[j])
    if isinstance(fit, GeneralizedFit):
        for j in np.flatnonzero(np.isinf(estimates.values)).tolist():
            limits[j] = _beside_infinity(fit, j, allowed)
    if failed:
        warn(
            f"A profile limit of {listing(failed, quote=False)} is NaN: the model cannot be fitted "
            "with values so far from the estimate."
        )
    return np.asarray(limits.T.clip(*fit.bounds).T)


def _beside_infinity(fit: GeneralizedFit, position: int, allowed: float) -> list[float]:
    """Return the interval of an infinite estimate, which has at most one finite end."""
    rise, infinity = fit.profile(position), fit.estimates.values[position]
    start = fit.submodels.estimates  # which are finite
    inside, step = start.values[position], math.copysign(start.se[position], infinity)
    for _ in range(_MOST_DOUBLINGS):
        if rise(inside) < allowed:
            end = _limit(rise, inside, -step, allowed)
            return [end, infinity] if infinity > 0 else [infinity, end]
        inside, step = inside + step, 2 * step
    return [math.nan, math.nan]


def _limit(rise: Callable[[float], float], estimate: float, step: float, allowed: float) -> float:
    """Walk from the estimate, in units of `step`, to where the deviance has risen by `allowed`."""
    from scipy.optimize import brentq

    known = {0.0: -1.0}

    def excess(distance: float) -> float:
        if distance not in known:
            known[distance] = np.sqrt(np.maximum(rise(estimate + distance * step), 0) / allowed) - 1
        return known[distance]

    # A step across 0 could pass over all the values that are rejected, as for k in x / (k + x).
    near_zero = -0.99 * estimate / step if estimate * step < 0 else math.inf
    inside, outside, unfitted = 0.0, min(0.5, near_zero), math.inf
    while not 0 <= excess(outside) < math.inf:
        if excess(outside) < 0:
            inside = outside
        else:
            unfitted = outside
        if inside > _FARTHEST:
            return math.copysign(math.inf, step)
        if unfitted - inside < _TOLERANCE * max(inside, 1):
            return math.nan
        outside = max(2.2 * inside, 0.5) if math.isinf(unfitted) else (inside + unfitted) / 2
        if inside < near_zero:
            outside = min(outside, near_zero)
    try:
        return estimate + step * float(brentq(excess, inside, outside, xtol=_TOLERANCE))
    except ValueError:  # a value within the bracket could not be fitted
        return math.nan
