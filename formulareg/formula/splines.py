"""Spline bases: patsy's ``bs``, ``cr``, ``cc`` and ``te``, and natural splines as in R's ``ns``."""

import math
from dataclasses import replace
from typing import Any

import numpy as np
import patsy

from formulareg.errors import DataError, plural, warn
from formulareg.formula.transforms import Transform, from_patsy
from formulareg.linalg.arrays import Floats

MOST_SPLINE_COLUMNS = 500


def _bs(
    state: dict[str, Any],
    x: Floats,
    df: object = None,
    knots: object = None,
    degree: int = 3,
    include_intercept: bool = False,
    lower_bound: object = None,
    upper_bound: object = None,
) -> Floats:
    """Evaluate patsy's B-splines in one pass, and beyond their ends as R does."""
    from scipy.interpolate import BSpline

    all_knots, degree, x = np.array(state["_all_knots"], dtype=float), int(degree), x.ravel()
    lowest, highest = all_knots[[0, -1]]
    outside = np.count_nonzero((x < lowest) | (x > highest))
    if outside:
        warn(
            f"bs() is extrapolated in {plural(outside, 'row')} outside {lowest:g} to {highest:g}, "
            "where a spline can stray far from the data. cr() continues as a straight line."
        )
    # Inner knots that fall on an end give splines that are zero throughout.
    skip_low = np.count_nonzero(all_knots == lowest) - degree - 1
    skip_high = np.count_nonzero(all_knots == highest) - degree - 1
    count = len(all_knots) - degree - 1
    chosen = np.eye(count)[skip_low : count - skip_high, 0 if include_intercept else 1 :]
    spline = BSpline(all_knots[skip_low : len(all_knots) - skip_high], chosen, degree)
    return np.asarray(spline(x))


def _knots_are_given(*_: object, **options: Any) -> bool:
    stated = all(options.get(name) is not None for name in ("knots", "lower_bound", "upper_bound"))
    return stated and not isinstance(options.get("constraints"), str)


def _spline(name: str) -> Transform:
    transform = from_patsy(getattr(patsy.builtins, name))

    def learn(*arguments: Any, **options: Any) -> Any:
        if name == "te":
            width = math.prod(np.shape(part)[-1] if np.ndim(part) > 1 else 1 for part in arguments)
        else:
            given = dict(zip(("x", "df", "knots"), arguments, strict=False)) | options
            width = max(given.get("df") or 0, np.size(given.get("knots", 0)))
        _check_width(width)
        return transform.learn(*arguments, **options)

    return Transform(learn, transform.apply, is_given=_knots_are_given)


def _check_width(width: int) -> None:
    if width > MOST_SPLINE_COLUMNS:
        raise ValueError(f"a spline may have at most {MOST_SPLINE_COLUMNS} columns")


def _natural_knots(
    x: Floats,
    df: int | None = None,
    knots: Any = None,
    intercept: bool = False,
    lower_bound: float | None = None,
    upper_bound: float | None = None,
) -> Floats:
    """Return the ends and, between them, the knots: by default at equally spaced quantiles."""
    lowest = x.min() if lower_bound is None else lower_bound
    highest = x.max() if upper_bound is None else upper_bound
    if not lowest < highest:
        raise DataError("its values are all the same. Remove the term")
    if knots is not None:
        inner = np.sort(np.ravel(knots).astype(float))
        _check_width(len(inner))
        if df not in (None, len(inner) + 1 + intercept):
            raise ValueError("give ns either df or knots")
    else:
        if df is None or df != int(df) or df < 1 + intercept:
            raise ValueError(f"ns needs knots, or a whole df from {1 + intercept}, as in ns(x, 3)")
        _check_width(df)
        shares = np.linspace(0, 1, int(df) + 1 - intercept)[1:-1]
        inner = np.quantile(x[(x >= lowest) & (x <= highest)], shares)
        # As in R, a quantile that falls on an end moves an eighth of the way to the next knot.
        for end in (lowest, highest):
            if len(others := inner[inner != end]):
                inner[inner == end] += (others[np.abs(others - end).argmin()] - end) / 8
    if ((inner <= lowest) | (inner >= highest)).any():
        raise DataError(
            f"its knots must lie between {lowest:g} and {highest:g}. Choose other knots, or a "
            "lower df"
        )
    return np.array([lowest, *inner, highest])


def _natural(
    known: Floats,
    x: Floats,
    df: object = None,
    knots: object = None,
    intercept: bool = False,
    *_: object,
    **__: object,
) -> Floats:
    """Evaluate the cubic splines that have no curvature at the ends, and are lines beyond them.

    With B the B-splines, and A their second derivatives at the two ends, the basis is BN. The
    columns of N span the null space of A, and come from the QR decomposition of its transpose.
    """
    from scipy.interpolate import BSpline

    x, ends, all_knots = x.ravel(), known[[0, -1]], np.pad(known, 3, mode="edge")
    chosen = np.eye(len(all_knots) - 4)[:, 0 if intercept else 1 :]
    curvature = BSpline(all_knots, chosen, 3)(ends, 2)
    null_space = np.linalg.qr(curvature.T, mode="complete")[0][:, 2:]
    spline, inside = BSpline(all_knots, chosen @ null_space, 3), np.clip(x, *ends)
    basis, beyond = np.asarray(spline(inside)), np.flatnonzero(x != inside)
    basis[beyond] += (x - inside)[beyond, None] * spline(inside[beyond], 1)
    return basis


SPLINES = {
    "ns": Transform(_natural_knots, _natural, is_given=_knots_are_given),
    "bs": replace(_spline("bs"), apply=_bs),
    "cr": _spline("cr"),
    "cc": _spline("cc"),
    "te": replace(_spline("te"), is_given=lambda *_, constraints=None: constraints is None),
}
