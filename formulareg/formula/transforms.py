"""Functions that learn something from the fitted rows, and reuse it on any others."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import partial
from numbers import Integral
from typing import Any, NamedTuple

import numpy as np
from scipy.linalg import eigh_tridiagonal

from formulareg.errors import DataError, plural
from formulareg.formula.operands import power
from formulareg.linalg.arrays import Floats

HIGHEST_DEGREE = 100
_BREAKDOWN = 1e-9  # a step this small beside the first means that the distinct values have run out


@dataclass(frozen=True)
class Transform:
    """``learn(*arguments)`` returns a state, and ``apply(state, *arguments)`` the values.

    Both see only complete rows. `builtin` transforms take them as float arrays.
    ``is_given(*arguments)`` tells whether the arguments leave nothing to learn from the rows.
    If it `takes_counts`, then `learn` is given ``counts=`` in place of repeated rows.
    """

    learn: Callable[..., Any]
    apply: Callable[..., Any]
    builtin: bool = True
    is_given: Callable[..., bool] = lambda *_, **__: False
    takes_counts: bool = False

    def __call__(self, x: Any, *arguments: Any, **options: Any) -> Any:
        """Learn and apply at once, for a use such as ``x.groupby(g).transform(center)``."""
        if not self.builtin:
            return self.apply(self.learn(x, *arguments, **options), x, *arguments, **options)
        x = np.asarray(x, dtype=float)
        state = self.learn(x[np.isfinite(x)], *arguments, **options)
        return self.apply(state, x, *arguments, **options)


class Recurrence(NamedTuple):
    """The three-term recurrence of a sample's orthogonal polynomials.

    ``steps[k] * q[k + 1] = (x - centre - levels[k]) * q[k] - steps[k - 1] * q[k - 1]``.
    The polynomials q have mean square 1, so the sample's mean is ``centre + levels[0]`` and its
    standard deviation ``steps[0]``.
    """

    size: float
    centre: Floats
    levels: Floats
    steps: Floats


def recurrence(x: Floats, degree: int, weights: Floats | None = None) -> Recurrence:
    """Find the recurrence by the Stieltjes procedure, for a vector or each column of a matrix."""
    size = float(len(x) if weights is None else weights.sum())

    def mean(values: Floats) -> Floats:
        return np.asarray((np.add.reduce(values) if weights is None else weights @ values) / size)

    centre = mean(x)
    x = x - centre
    levels, steps = np.zeros((degree + 1, *centre.shape)), np.zeros((degree, *centre.shape))
    levels[0] = mean(x)
    previous: Floats | float = 1.0
    following = x - levels[0]
    for k in range(degree):
        step = np.sqrt(mean(following * following))
        steps[k] = np.where(step > _BREAKDOWN * steps[0], step, 0)
        current = following / np.where(steps[k] > 0, step, np.inf)
        raised = x * current
        levels[k + 1] = mean(raised * current)
        following, previous = raised - levels[k + 1] * current - steps[k] * previous, current
    return Recurrence(size, centre, levels, steps)


def merged(parts: Sequence[Recurrence]) -> Recurrence:
    """Return the recurrence of several samples together.

    The nodes and weights of a part's Gauss quadrature have every moment that matters in common
    with its sample, so they can stand in for it. The Golub-Welsch method finds them.
    """
    centre, nodes, weights = parts[0].centre, [], []
    for part in parts:
        values, vectors = eigh_tridiagonal(np.append(part.levels, 0), np.append(part.steps, 0))
        nodes.append(values + (part.centre - centre))
        weights.append(part.size * vectors[0] ** 2)
    whole = recurrence(np.concatenate(nodes), len(parts[0].steps), np.concatenate(weights))
    rounded = centre + whole.centre
    return whole._replace(centre=rounded, levels=whole.levels + (whole.centre - (rounded - centre)))


def polynomials(x: Floats, known: Recurrence) -> Floats:
    """Evaluate all but the constant, one to a column, scaled to unit length on their sample."""
    x = x - known.centre
    result = np.empty((len(known.steps) + 1, len(x)))
    result[0] = known.size**-0.5
    for k, step in enumerate(known.steps):
        following = (x - known.levels[k]) * result[k]
        if k:
            following -= known.steps[k - 1] * result[k - 1]
        np.divide(following, step, out=result[k + 1])
    return result[1:].T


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


def _learn_poly(
    x: Floats, degree: int = 1, raw: bool = False, *, counts: Floats | None = None
) -> Recurrence | None:
    if x.ndim > 1 or not isinstance(degree, Integral) or not 1 <= int(degree) <= HIGHEST_DEGREE:
        raise ValueError(f"poly takes one variable and a whole degree from 1 to {HIGHEST_DEGREE}")
    return None if raw else recurrence(x, degree, counts)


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


_STANDARDIZE = Transform(
    lambda x, *_, counts=None, **__: recurrence(x, 1, counts), _standardize, takes_counts=True
)
TRANSFORMS = {
    "center": Transform(
        lambda x, counts=None: recurrence(x, 0, counts), _center, takes_counts=True
    ),
    "standardize": _STANDARDIZE,
    "scale": _STANDARDIZE,
    "poly": Transform(
        _learn_poly, _poly, is_given=lambda x, degree=1, raw=False: raw, takes_counts=True
    ),
}
