"""The weights of named contrasts among levels, and the letters that summarise all their pairs."""

import math
import string
from collections.abc import Mapping
from fractions import Fraction
from itertools import combinations

import numpy as np
import pandas as pd

from formulareg.errors import DataError, FormularegError, did_you_mean, listing
from formulareg.linalg.arrays import Floats, Ints

_DEGREES = ("linear", "quadratic", "cubic", "quartic", "degree 5", "degree 6")
_MOST_SETS = 1_000  # while letters are being found


def level_position(levels: pd.Index, level: object, option: str) -> int:
    """Return the position of a level, or of a tuple that has a level of each factor."""
    known = levels.tolist()
    if isinstance(levels, pd.DatetimeIndex) and isinstance(level, str):
        level = pd.to_datetime(level, errors="coerce")
    if not pd.api.types.is_hashable(level) or level not in known:
        raise FormularegError(
            f"{option} names {level!r}, but the levels are {listing(known, most=8)}."
            + did_you_mean(level, known)
        )
    return known.index(level)


def polynomial_contrasts(count: int) -> dict[str, Floats]:
    """Return orthogonal polynomials in equally spaced levels, as the whole numbers of the tables.

    Examples
    --------
    >>> polynomial_contrasts(4)["cubic"].tolist()
    [-1.0, 3.0, -3.0, 1.0]
    """
    x = np.array([Fraction(2 * level - count + 1, 2) for level in range(count)])
    earlier, latest, contrasts = 0 * x, x**0, {}
    for k, name in enumerate(_DEGREES[: count - 1]):  # the recurrence of Gram's polynomials
        ratio = Fraction(k * k * (count * count - k * k), 4 * (4 * k * k - 1))
        earlier, latest = latest, x * latest - ratio * earlier
        whole = latest * math.lcm(*(value.denominator for value in latest))
        contrasts[name] = (whole / math.gcd(*map(int, whole))).astype(float)
    return contrasts


def stated_contrasts(given: object, levels: pd.Index) -> dict[str, Floats]:
    """Read contrasts by name, each with weights by level or in the levels' order."""
    example = "{'name': " + repr(dict(zip(levels.tolist(), (1, -1), strict=False))) + "}"
    refusal = FormularegError(
        f'contrasts must be "poly", "consecutive", or weights by name, as in {example}. A list '
        f"needs a weight for each of the {len(levels)} levels, and not all may be 0."
    )
    if not isinstance(given, Mapping | pd.DataFrame) or not len(given):
        raise refusal
    contrasts = {}
    for name, weights in given.items():
        if isinstance(weights, Mapping | pd.Series):
            by_position = {level_position(levels, k, repr(name)): w for k, w in weights.items()}
            weights = [by_position.get(position, 0) for position in range(len(levels))]
        try:
            row = contrasts[str(name)] = np.asarray(weights, dtype=float)
        except (TypeError, ValueError):
            raise refusal from None
        if row.shape != (len(levels),) or not np.isfinite(row).all() or not row.any():
            raise refusal
    return contrasts


def compact_letters(ranks: Ints, different: Ints) -> list[str]:
    """Give letters to means, so that two share one unless they are among the `different` pairs.

    This is the insert-and-absorb algorithm (Piepho, 2004). The mean of rank 0 has the letter a.
    """
    sets = {frozenset(ranks.tolist())}
    for pair in map(set, ranks[different].T.tolist()):
        split = {one for one in sets if pair <= one}
        sets -= split
        halves = {one - {member} for one in split for member in pair}
        sets |= {half for half in halves if not any(half < other for other in sets | halves)}
        if len(sets) > _MOST_SETS:
            break
    letters = sorted(map(sorted, sets))
    for one in letters[::-1] if len(sets) <= _MOST_SETS else ():
        others = [other for other in sets if other != set(one)]
        shared = (any({*pair} <= other for other in others) for pair in combinations(one, 2))
        if len(one) > 1 and all(shared):  # other letters say all that this one does
            letters.remove(one)
            sets.remove(frozenset(one))
    if len(letters) > len(string.ascii_letters):
        raise DataError("These means need more than 52 letters. Compare them with pairwise().")
    named = list(zip(string.ascii_letters, letters, strict=False))
    return ["".join(letter for letter, members in named if rank in members) for rank in ranks]
