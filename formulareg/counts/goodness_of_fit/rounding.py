"""How finely values were recorded. Bins of rounded data must end between recordable values."""

import math
from dataclasses import dataclass

import numpy as np

from formulareg.linalg.arrays import Floats, Ints


@dataclass(frozen=True, eq=False)
class Rounding:
    """How values were rounded: to the grid `origin` + k × `step`, or unevenly, or not at all.

    Unevenly rounded values have no step, and `cuts` holds the boundaries between them.
    """

    step: float = 0.0
    origin: float = 0.0
    cuts: Floats | None = None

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
        """Round to the grid. Halves go down, as in bins that are closed on the right."""
        steps = np.ceil((values - self.origin) / self.step - 0.501)
        return np.asarray(self.origin + steps * self.step)

    def intervals(self, values: Floats) -> tuple[Floats, Floats]:
        """Return the ends of the interval that each value was rounded from."""
        if self.cuts is None:
            centres = self.round(values)
            return centres - self.step / 2, centres + self.step / 2
        edges, place = np.r_[-np.inf, self.cuts, np.inf], np.searchsorted(self.cuts, values)
        return edges[place], edges[place + 1]


WHOLE_NUMBERS = Rounding(step=1.0)


def rounding_of_most(values: Floats, counts: Ints) -> Rounding | None:
    """Return the round step that most, but not all, of a frequency table was recorded to.

    One 170.5 among whole centimetres must not make every other half look like an empty bin.
    """

    def on_grid(step: float) -> Ints:
        return counts * (np.abs(values / step - np.rint(values / step)) < 1e-3)

    if not 0 < (span := values[-1] - values[0]) < math.inf:
        return None
    top = math.floor(math.log10(span))
    for step in [digit * 10.0**power for power in range(top, top - 4, -1) for digit in (5, 2, 1)]:
        hits, n = on_grid(step), counts.sum()
        if hits.sum() < n / 2 or np.count_nonzero(hits) < 5:
            continue
        if hits.sum() == n:
            return None
        # Data recorded more finely would fall as often midway between the grid's points as on them.
        either = on_grid(step / 2).sum()
        if hits.sum() > max(0.65 * either, either / 2 + 1.5 * math.sqrt(either)):
            return Rounding(step)
    return None


def find_rounding(values: Floats) -> Rounding:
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
