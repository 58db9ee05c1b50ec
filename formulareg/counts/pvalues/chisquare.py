"""Chi-square statistics cell by cell, their limiting distribution, and when it can be used."""

import numpy as np
from numpy.typing import ArrayLike
from scipy import special

from formulareg.linalg.arrays import Floats


def contributions(statistic: str, difference: Floats, expected: Floats) -> Floats:
    """Return each cell's share of Pearson's X² or of G, from observed − expected.

    G is written as a sum of unit deviances, which are never negative and do not cancel.
    """
    if statistic == "pearson":
        return difference**2 / expected
    logarithm = special.xlog1py(expected + difference, difference / expected)
    return np.maximum(2 * (logarithm - difference), 0.0)


def cell_terms(statistic: str, counts: ArrayLike, expected: ArrayLike) -> Floats:
    """Return terms whose sum ranks tables with the same totals as `statistic` does.

    They are O²/E for X², 2 O ln(O/E) for G, and ln O! for Fisher's ``"probability"``, which ranks
    the least likely table highest. Each is zero for an empty cell.
    """
    observed = np.asarray(counts, dtype=float)
    if statistic == "probability":
        return np.asarray(special.gammaln(observed + 1))
    ratio = observed / np.asarray(expected, dtype=float)
    if statistic == "pearson":
        return np.asarray(observed * ratio)
    return np.asarray(2 * special.xlogy(observed, ratio))


def tie_threshold(statistic: float) -> float:
    """Return the least value that counts as equal to `statistic`, allowing for rounding."""
    return statistic - 1e-7 - 1e-14 * abs(statistic)


def bowker_terms(one_way: ArrayLike, both_ways: ArrayLike) -> Floats:
    """Return (b − c)² / (b + c) for each pair of levels, from b and b + c."""
    return np.asarray((2.0 * np.asarray(one_way) - both_ways) ** 2 / both_ways)


def cochran_holds(expected: Floats) -> bool:
    """Tell whether no expected count is under 1, and at most a fifth are under 5."""
    return not falls_short(expected, 1) and 5 * falls_short(expected, 5) <= expected.size


def falls_short(expected: Floats, least: float) -> int:
    """Count the expected counts under `least`; 4.999999999999 is 5."""
    return int(np.count_nonzero(expected < least * (1 - 1e-9)))


def tail(statistic: float, df: int) -> float:
    """Return P(χ²(df) ≥ statistic). With no degrees of freedom, nothing could have differed."""
    return float(special.chdtrc(df, statistic)) if df else 1.0


def sparseness(expected: Floats, least: float = 5) -> str:
    """Say why the χ² tail cannot be relied on."""
    return (
        f"Expected counts are under {least:g} in {falls_short(expected, least):,} of "
        f"{expected.size:,} cells (the least is {expected.min():.3g}): too small to rely on the "
        "chi-square tail."
    )
