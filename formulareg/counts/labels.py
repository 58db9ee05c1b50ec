"""The labels of counts, as people type them: ranges of numbers, or none at all."""

import math
import re
from decimal import Decimal
from numbers import Real
from typing import NamedTuple

import numpy as np
import pandas as pd

from formulareg.data.text_checks import plain_text
from formulareg.linalg.arrays import Ints


class Range(NamedTuple):
    """The numbers that a label covers. A single value has equal ends."""

    low: float
    high: float
    has_low: bool = True
    has_high: bool = True

    @property
    def is_single(self) -> bool:
        """Whether the label is one value."""
        return self.low == self.high


_NUMBER = r"[$€£]?(-?(?:\d{1,3}(?:,\d{3})+|\d+|(?=\.\d))(?:\.\d*)?(?:e[-+]?\d+)?k?|[-+]?inf)%?"
_MORE = r"(?:or|and|&) (?:more|over|above|up|older|greater|higher)"
_LESS = r"(?:or|and|&) (?:less|fewer|under|below|younger|lower)"

# Each form, with # for a number, and the range that its numbers stand for.
_FORMS = [
    (form.replace(" ", r"\s*").replace("#", _NUMBER), meaning)
    for form, meaning in [
        (r"=? #", lambda x: Range(x, x)),
        (r"# (?:-|to|\.\.) #|\[ # , # \]", lambda x, y: Range(x, y)),
        (r"# (?:-|to) (?:<|under) #|\[ # , # \)", lambda x, y: Range(x, y, has_high=False)),
        (r"\( # , # \]|> # (?:-|to) #", lambda x, y: Range(x, y, has_low=False)),
        (r"\( # , # \)", lambda x, y: Range(x, y, math.isinf(x), math.isinf(y))),
        (rf"(?:>=|=>|≥|at least) #|# (?:\+|plus|{_MORE})", lambda x: Range(x, math.inf)),
        (rf"(?:<=|=<|≤|at most|up to) #|# {_LESS}", lambda x: Range(-math.inf, x)),
        (r"(?:>|over|above|(?:more|greater) than) #", lambda x: Range(x, math.inf, False)),
        (r"(?:<|under|below|(?:less|fewer) than) #", lambda x: Range(-math.inf, x, True, False)),
    ]
]
# A word after a number, other than those of the forms above: "years", "kg", "km/h".
_UNIT = re.compile(r"(?<=[\d+]) ?(?!(?:to|or|and|plus)\b)([a-z][a-z/]+|(?<= )[a-z])\b")
_DASHES = str.maketrans("–—−‒‐", "-----")


def read_range(label: object) -> Range | None:
    """Return the range that a label stands for, or None if it is a name.

    Examples
    --------
    >>> read_range("≥ 7"), read_range("other")
    (Range(low=7.0, high=inf, has_low=True, has_high=True), None)
    """
    if isinstance(label, pd.Interval) and isinstance(label.left, Real):
        has_low = label.closed_left or math.isinf(label.left)
        has_high = label.closed_right or math.isinf(label.right)
        return Range(float(label.left), float(label.right), has_low, has_high)
    if isinstance(label, Real | Decimal) and not isinstance(label, bool):
        return Range(float(label), float(label)) if math.isfinite(label) else None
    if isinstance(label, str) and len(label) < 100:
        text = plain_text(label).translate(_DASHES)
        for pattern, meaning in _FORMS:
            if match := re.fullmatch(pattern, text):
                found: Range = meaning(*_numbers([x for x in match.groups() if x]))  # type: ignore[operator]
                proper = found.low < found.high or (found.is_single and math.isfinite(found.low))
                return found if proper else None
    return None


def _numbers(texts: list[str]) -> list[float]:
    """Read the numbers of a label, in which k means thousands: 10k-20k, or just 10-20k."""
    numbers = [
        float(Decimal(x.replace(",", "").rstrip("k")) * (1000 if x[-1] == "k" else 1))
        for x in texts
    ]
    if texts[-1][-1] == "k" != texts[0][-1] and 1000 * numbers[0] < numbers[-1]:
        numbers[0] *= 1000
    return numbers


def read_ranges(labels: pd.Index) -> list[Range]:
    """Return the range of each label; or none, unless every label is a number or a range.

    The labels may share a unit.

    Examples
    --------
    >>> [r.high for r in read_ranges(pd.Index(["under 1 year", "1-4 years", "5+ years"]))]
    [1.0, 4.0, inf]
    """
    ranges, units = [], []
    for label in labels.tolist():
        found, unit = read_range(label), None
        if found is None and isinstance(label, str) and (match := _UNIT.search(plain_text(label))):
            found, unit = (
                read_range(match.string.replace(match[0], " ")),
                match[1].removesuffix("s"),
            )
        if found is None:
            return []
        ranges.append(found)
        units.append(unit)
    # A word on only some labels may be a factor, as in 500, 2 million: the order shows that.
    is_shared = len(set(units)) < 2 or (len(set(units) - {None}) == 1 and ranges == sorted(ranges))
    return ranges if is_shared else []


def range_order(ranges: list[Range]) -> Ints:
    """Return the positions that put ranges in rising order."""
    low, high, has_low, _ = np.array(ranges, dtype=float).T
    return np.lexsort([high, -has_low, low])


def label_key(label: object) -> object:
    """Return what a label means, so that ``"7+"`` finds ``"≥ 7"`` and ``"3"`` finds ``3``."""
    if isinstance(label, str):
        return read_range(label) or plain_text(label)
    return read_range(int(label) if isinstance(label, bool | np.bool_) else label) or label


def write_range(low: float, high: float, *, has_high: bool) -> object:
    """Return a label that `read_range` reads back: a number for a single value, or else text."""
    first, last = f"{low + 0.0:.12g}", f"{high + 0.0:.12g}"
    if first == last:
        return int(float(first)) if float(first).is_integer() else float(first)
    if low == -math.inf:
        return f"{'≤' if has_high else '<'} {last}"
    if high == math.inf:
        return f"≥ {first}"
    return f"{first} to {last}" if low < 0 else f"{first}–{last}"


def is_positions(labels: pd.Index) -> bool:
    """Tell whether an index is the default one, which labels nothing."""
    numbered = isinstance(labels, pd.RangeIndex) and (labels.start, labels.step) == (0, 1)
    return numbered and labels.name is None


def axis_names(labels: pd.Index) -> tuple[object, ...]:
    """Return the names of the variables that the labels belong to."""
    return tuple(name for name in labels.names if name is not None)
