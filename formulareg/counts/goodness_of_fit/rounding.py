"""How finely values were recorded. Bins of rounded data must end between recordable values."""

import math
from dataclasses import dataclass, replace

import numpy as np

from formulareg.errors import DataError, listing
from formulareg.linalg.arrays import Floats, Ints, Mask


@dataclass(frozen=True, eq=False)
class Rounding:
    """How values were rounded: to the grid `origin` + k × `step`, or unevenly, or not at all.

    Unevenly rounded values have no step, and `cuts` holds the boundaries between them. A stray
    value midway between two grid points goes to the lower one, as in bins that are closed on the
    right; but beyond `last`, the greatest point seen, it stands for the next one.
    """

    step: float = 0.0
    origin: float = 0.0
    cuts: Floats | None = None
    last: float = math.inf

    @property
    def is_rounded(self) -> bool:
        """Whether each recorded value stands for an interval."""
        return self.step > 0 or self.cuts is not None

    def nearest_boundaries(self, edges: Floats) -> Floats:
        """Move edges midway between recordable values, without changing any bin's count."""
        if self.step:
            below = np.floor((edges - self.origin) / self.step + 1e-3)
            edges = self.origin + (below + 0.5) * self.step
        elif self.cuts is not None:
            between = (self.cuts[1:] + self.cuts[:-1]) / 2
            edges = self.cuts[np.searchsorted(between, edges)]
        return np.unique(edges[np.isfinite(edges)])

    def round(self, values: Floats) -> Floats:
        """Round to the grid."""
        steps = np.ceil((values - self.leeway(values) - self.origin) / self.step - 0.5)
        points = self.origin + steps * self.step
        # A second rounding makes 3 × 0.1 the same number as a recorded 0.3, if digits remain.
        tidy = np.round(points, 5 - math.floor(math.log10(self.step)))
        return np.where(np.abs(points) < 1e9 * self.step, tidy, points)

    def leeway(self, boundaries: Floats) -> Floats:
        """Return how far to move boundaries, so that a value on one falls on the proper side."""
        return np.where(boundaries > self.last, -1e-3, 1e-3) * self.step

    def holds(self, values: Floats) -> Mask:
        """Tell which values lie on the grid."""
        return np.asarray(np.abs(self.round(values) - values) < 5e-3 * self.step)

    def intervals(self, values: Floats) -> tuple[Floats, Floats]:
        """Return the ends of the interval that each value was rounded from."""
        if self.cuts is None:
            centres = self.round(values)
            return centres - self.step / 2, centres + self.step / 2
        edges, place = np.r_[-np.inf, self.cuts, np.inf], np.searchsorted(self.cuts, values)
        return edges[place], edges[place + 1]


WHOLE_NUMBERS = Rounding(step=1.0)


def find_rounding(values: Floats, counts: Ints) -> Rounding:
    """Return the rounding of a table of sorted values and their counts.

    It is the even grid of the commonest values, provided that the values between its points are
    clearly rarer than those points: one 170.5 among whole centimetres must not make every other
    half look like an empty bin. Failing that, it is the grid that holds every value.
    """
    finest = common_grid(values)
    commonest = values[np.argsort(-counts, kind="stable")]
    for few in 3, 5, 8:
        grid = common_grid(np.sort(commonest[:few]))
        if grid.step <= 1.5 * finest.step:
            continue
        on_grid = grid.holds(values)
        points, hits = values[on_grid], counts[on_grid]
        # Data recorded more finely would fall between two points at least as often as on the rarer.
        rarer = np.minimum(hits[1:], hits[:-1])[np.diff(points) < 1.5 * grid.step].sum()
        if len(points) > 3 and counts[~on_grid].sum() < 0.75 * rarer - 1.5 * math.sqrt(rarer):
            return replace(grid, last=points[-1])
    return finest


def given_rounding(step: float, values: Floats, counts: Ints) -> Rounding:
    """Return the grid with this step through the commonest value, if most values lie on it."""
    for grid in Rounding(step), Rounding(step, float(values[np.argmax(counts)])):
        if 2 * counts[grid.holds(values)].sum() > counts.sum():
            return replace(grid, last=values[grid.holds(values)][-1])
    strays = listing(values[~grid.holds(values)], most=3)
    raise DataError(
        f"Most values are not rounded to {step:g}, such as {strays}. Correct rounded_to, or leave "
        "it out."
    )


def round_steps(least: float, most: float, digits: tuple[int, ...] = (5, 1)) -> list[float]:
    """Return the steps such as 10, 5, 1 and 0.5 between two limits, the coarsest first."""
    powers = range(math.floor(math.log10(most)), math.floor(math.log10(least)) - 1, -1)
    steps = (float(f"{digit}e{power}") for power in powers for digit in digits)
    return [step for step in steps if least <= step <= most * (1 + 1e-9)]


def common_grid(values: Floats) -> Rounding:
    """Return the even grid that sorted, distinct values lie on, or else cut midway between them."""
    gaps = np.diff(values)
    gaps = gaps[gaps > 1e-13 * np.abs(values).max()]  # 0.1 + 0.2 is 0.3
    if not len(gaps):
        return WHOLE_NUMBERS
    for parts in range(1, 11):  # no two values need be neighbours on the grid
        # Short gaps give the step roughly; all of them together give it closely.
        short = gaps[gaps < 20 * gaps.min()]
        step = short.sum() / np.rint(short / gaps.min() * parts).sum()
        step = gaps.sum() / np.rint(gaps / step).sum()
        if np.abs(gaps / step - np.rint(gaps / step)).max() < 5e-3:
            tidy = float(f"{step:.4g}")
            if abs(tidy - step) * gaps.sum() / step < 5e-3 * step:
                on_grid = abs(values[0] / tidy - round(values[0] / tidy)) < 5e-3
                return Rounding(tidy, 0.0 if on_grid else float(values[0]))
            return Rounding(float(step), float(values[0]))
    return Rounding(cuts=(values[1:] + values[:-1]) / 2)


def rounding_note(step: float) -> str:
    """Say that the values were taken as rounded."""
    to = f" to the nearest {step:g}" if step else ""
    return f"Values are taken as rounded{to}: bins meet midway between recorded values."
