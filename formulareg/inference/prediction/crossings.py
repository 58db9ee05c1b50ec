"""Where a curve, and each edge of a band about it, reaches given heights.

A grid that runs far beyond the data brackets each crossing, and bisection then narrows it.
"""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from formulareg.errors import FormularegError
from formulareg.linalg.arrays import Floats, Ints

FARTHEST = 1e12  # how many widths of the fitted range stand for infinity
_STEPS, _BISECTIONS, _MOST_TURNS = 400, 26, 50
_BLOCK = 1000  # heights that are compared with the whole grid at once


class Trace(NamedTuple):
    """A curve's heights on a grid, which spans the `domain` in which it is defined.

    Its `branch` is the fitted range, and as much beyond as the curve goes without turning back.
    Heights that differ by less than `rounding` count as equal.
    """

    places: Floats
    heights: Floats
    domain: tuple[float, float]
    branch: tuple[float, float]
    rounding: float

    def nearest(self, height: float) -> float:
        """Return the place on the branch at which the curve comes nearest to some height."""
        on_branch = (self.places >= self.branch[0]) & (self.places <= self.branch[1])
        return float(self.places[on_branch][np.abs(self.heights[on_branch] - height).argmin()])


def trace(curve: Callable[[Floats], Floats], low: float, high: float) -> Trace:
    """Follow a curve across the fitted range, and outwards as far as it is defined."""
    inside, size = np.linspace(low, high, _STEPS), max(abs(low), abs(high))
    away = (high - low) * np.geomspace(1e-3, FARTHEST, _STEPS)
    small = size * np.geomspace(1e-30, 1, _STEPS)  # for curves in the logarithm of x
    places = np.unique(np.concatenate([inside, low - away, high + away, small, -0.9 * small]))
    places = places if low < 0 < high else np.union1d(places, 0)
    below, left = _defined(curve, places[places <= low][::-1])
    above, right = _defined(curve, places[places >= high])
    places = np.unique(np.concatenate([below, places[(places > low) & (places < high)], above]))
    heights = curve(places)
    for _ in range(2):  # two crossings may lie close on either side of a peak
        rises = np.sign(np.diff(heights))
        turns = np.flatnonzero(rises[1:] * rises[:-1] < 0)
        turns = turns[(places[turns + 2] >= low) & (places[turns] <= high)]
        if 0 < len(turns) <= _MOST_TURNS:
            places = np.union1d(places, np.linspace(places[turns], places[turns + 2], 100))
            heights = curve(places)
    places, heights = places[np.isfinite(heights)], heights[np.isfinite(heights)]
    first, last = np.searchsorted(places, [low, high]).clip(max=len(places) - 1)
    rounding = 1e-9 * float(np.ptp(heights[first : last + 1]))
    start = first - _monotone_steps(heights[: first + 1][::-1], rounding)
    end = last + _monotone_steps(heights[last:], rounding)
    branch = places[start] if start else left, places[end] if end + 1 < len(places) else right
    return Trace(places, heights, (left, right), branch, rounding)


def _defined(curve: Callable[[Floats], Floats], outwards: Floats) -> tuple[Floats, float]:
    """Return the places up to the end of the curve's domain, and that end, which may be ±inf."""

    def is_defined(places: Floats) -> bool:
        try:
            return bool(np.isfinite(curve(places)).all())
        except FormularegError:
            return False

    if is_defined(outwards):
        return outwards, float(np.copysign(np.inf, outwards[-1] - outwards[0]))
    good, bad = 0, len(outwards) - 1
    while bad - good > 1:
        middle = (good + bad) // 2
        good, bad = (middle, bad) if is_defined(outwards[: middle + 1]) else (good, middle)
    inner, outer = outwards[good : bad + 1]
    if inner == 0 or outer == 0:
        return outwards[:bad], 0.0
    for _ in range(40):
        between = (inner + outer) / 2
        inner, outer = (between, outer) if is_defined(np.array([between])) else (inner, between)
    return np.append(outwards[:bad], inner), float(inner)


def _monotone_steps(heights: Floats, rounding: float) -> int:
    """Count the steps that a sequence takes before it turns back."""
    steps = np.diff(heights)
    moves = np.flatnonzero(np.abs(steps) > rounding + 1e-12 * np.abs(heights[1:]))
    back = moves[np.sign(steps[moves]) != np.sign(steps[moves[:1]])]
    return int(back[0]) if len(back) else len(steps)


class Crossings(NamedTuple):
    """For each crossing, which height is reached, where, and the size of any jump over it."""

    which: Ints
    places: Floats
    jumps: Floats


def crossings(
    excess: Callable[[Floats, Ints], Floats],
    on_grid: Callable[[Ints], Floats],
    places: Floats,
    count: int,
) -> Crossings:
    """Find where each of `count` functions changes sign, in order.

    ``on_grid(which)`` gives some of the functions at all the `places`, one to a row, and
    ``excess(x, which)`` gives each of some functions at its own x.
    """
    found = []
    for block in np.array_split(np.arange(count), count // _BLOCK + 1):
        values = on_grid(block)
        rows, cells = np.nonzero(np.diff(values > 0, axis=1))
        found.append([block[rows], cells, values[rows, cells], values[rows, cells + 1]])
    which, cells, at_left, at_right = (np.concatenate(part) for part in zip(*found, strict=True))
    left, right, first_gap = places[cells], places[cells + 1], np.abs(at_right - at_left)
    for _ in range(_BISECTIONS if len(which) else 0):
        middle = (left + right) / 2
        value = excess(middle, which)
        is_left = (value > 0) == (at_left > 0)
        left, at_left = np.where(is_left, [middle, value], [left, at_left])
        right, at_right = np.where(is_left, [right, at_right], [middle, value])
    gap = np.abs(at_right - at_left)
    share = np.nan_to_num(np.abs(at_left) / gap)  # the last step is a linear interpolation
    return Crossings(
        which, left + share * (right - left), np.where(gap <= 1e-3 * first_gap, 0, gap)
    )
