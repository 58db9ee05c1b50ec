"""Power and sample size for chi-square tests."""

import math
from numbers import Real

from scipy import special

from formulareg.errors import FormularegError, check_alpha, listing

# The interval that the root finder searches, for each unknown.
_RANGES = {
    "effect_size": (1e-12, 1e6),
    "n": (1e-9, 1e18),
    "df": (1.0, 1e7),
    "alpha": (1e-100, 1 - 1e-12),
}


def chisq_power(
    *,
    effect_size: float | None = None,
    n: float | None = None,
    df: float | None = None,
    alpha: float | None = 0.05,
    power: float | None = None,
) -> float:
    """Solve for whichever of a chi-square test's planning quantities is left out.

    Parameters
    ----------
    effect_size : float, optional
        Cohen's w; for a table, Cramér's V times √(min(rows, columns) − 1).
    n : float, optional
        The number of observations. A solution is not rounded: round it up.
    df : float, optional
        The degrees of freedom.
    alpha : float or None
        The significance level.
    power : float, optional
        The chance of a significant result.

    Returns
    -------
    float

    Examples
    --------
    >>> import formulareg as fr
    >>> round(fr.chisq_power(effect_size=0.3, df=1, power=0.8), 2)
    87.21
    """
    from scipy.optimize import brentq

    if alpha is not None:
        check_alpha(alpha)
    quantities = {"effect_size": effect_size, "n": n, "df": df, "alpha": alpha, "power": power}
    known = {name: value for name, value in quantities.items() if value is not None}
    unknown = [name for name in quantities if name not in known]
    if len(unknown) != 1:
        raise FormularegError(
            "Leave out exactly one of effect_size, n, df and power (or pass alpha=None); "
            f"left out: {listing(unknown, quote=False) or 'none'}."
        )
    for name, value in known.items():
        most = 1 if name in ("alpha", "power") else math.inf
        if not (
            isinstance(value, Real) and (0 < value < most or (name, value) == ("effect_size", 0))
        ):
            wanted = "lie between 0 and 1" if most == 1 else "be a positive number"
            raise FormularegError(f"{name} must {wanted}; got {value!r}.")
    if unknown == ["power"]:
        return _power(**known)

    target, (sought,) = known.pop("power"), unknown

    def shortfall(logarithm: float) -> float:
        return _power(**known, **{sought: math.exp(logarithm)}) - target

    low, high = map(math.log, _RANGES[sought])
    if shortfall(low) * shortfall(high) > 0:
        raise FormularegError(
            f"No {sought} gives a power of {target:g}: with the other values as they are, power "
            f"runs from {shortfall(low) + target:.3g} to {shortfall(high) + target:.3g}."
        )
    return math.exp(brentq(shortfall, low, high, xtol=1e-13))


def _power(effect_size: float, n: float, df: float, alpha: float) -> float:
    from scipy.stats import ncx2

    critical, noncentrality = float(special.chdtri(df, alpha)), n * effect_size**2
    if math.sqrt(noncentrality) > math.sqrt(critical) + 10:  # sure to reject, and slow to sum
        return 1.0
    return float(ncx2.sf(critical, df, noncentrality))
