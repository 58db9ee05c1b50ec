"""Functions that learn something from the fitted rows, and reuse it on any others."""

import math
from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import partial
from numbers import Integral
from typing import Any

import numpy as np
import patsy

from formulareg.errors import DataError, plural, warn
from formulareg.formula.limits import HIGHEST_DEGREE, MOST_SPLINE_COLUMNS
from formulareg.formula.operands import power
from formulareg.formula.polynomials import Recurrence, polynomials, recurrence
from formulareg.linalg.arrays import Floats


@dataclass(frozen=True)
class Transform:
    """``learn(*arguments)`` returns a state, and ``apply(state, *arguments)`` the values.

    Both see only complete rows. `builtin` transforms take them as float arrays.
    ``is_given(*arguments)`` tells whether the arguments leave nothing to learn from the rows.
    """

    learn: Callable[..., Any]
    apply: Callable[..., Any]
    builtin: bool = True
    is_given: Callable[..., bool] = lambda *_, **__: False


def _center(known: Recurrence, x: Floats) -> Floats:
    return np.asarray(x - known.centre - known.levels[0])


def _standardize(
    known: Recurrence, x: Floats, center: bool = True, rescale: bool = True, ddof: int = 0
) -> Floats:
    if center:
        x = _center(known, x)
    if not rescale:
        return x
    if not known.steps[0].all():
        raise DataError("its values are all the same, so they have no scale. Remove the term")
    return np.asarray(x / (known.steps[0] * np.sqrt(known.size / (known.size - ddof))))


def _learn_poly(x: Floats, degree: int = 1, raw: bool = False) -> Recurrence | None:
    if x.ndim > 1 or not isinstance(degree, Integral) or not 1 <= int(degree) <= HIGHEST_DEGREE:
        raise ValueError(f"poly takes one variable and a whole degree from 1 to {HIGHEST_DEGREE}")
    return None if raw else recurrence(x, degree)


def _poly(known: Recurrence | None, x: Floats, degree: int = 1, raw: bool = False) -> Floats:
    if known is None:
        return np.array([power(x, exponent) for exponent in range(1, degree + 1)]).T
    if not known.steps.all():
        distinct = plural(np.count_nonzero(known.steps) + 1, "distinct value")
        raise DataError(f"there are only {distinct}. Choose a degree lower than that")
    return polynomials(x, known)


def _learn_like_patsy(kind: type, *arguments: Any, **options: Any) -> dict[str, Any]:
    """Run a transform of patsy's protocol, which does not pickle, and return its attributes."""
    transform = kind()
    transform.memorize_chunk(*arguments, **options)
    transform.memorize_finish()
    return dict(vars(transform))


def _apply_like_patsy(kind: type, state: dict[str, Any], *arguments: Any, **options: Any) -> Any:
    transform: Any = object.__new__(kind)
    vars(transform).update(state)
    return transform.transform(*arguments, **options)


def from_patsy(function: Any) -> Transform:
    """Wrap a function made by `patsy.stateful_transform`."""
    kind = function.__patsy_stateful_transform__
    return Transform(partial(_learn_like_patsy, kind), partial(_apply_like_patsy, kind), False)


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
        if width > MOST_SPLINE_COLUMNS:
            raise ValueError(f"a spline may have at most {MOST_SPLINE_COLUMNS} columns")
        return transform.learn(*arguments, **options)

    return Transform(learn, transform.apply, is_given=_knots_are_given)


_STANDARDIZE = Transform(lambda x, *_, **__: recurrence(x, 1), _standardize)
TRANSFORMS = {
    "center": Transform(lambda x: recurrence(x, 0), _center),
    "standardize": _STANDARDIZE,
    "scale": _STANDARDIZE,
    "poly": Transform(_learn_poly, _poly, is_given=lambda x, degree=1, raw=False: raw),
    "bs": replace(_spline("bs"), apply=_bs),
    "cr": _spline("cr"),
    "cc": _spline("cc"),
    "te": replace(_spline("te"), is_given=lambda *_, constraints=None: constraints is None),
}
