"""The labels of counts, as people type them: ranges of numbers, totals, or none at all."""

import math
import re
from decimal import Decimal
from numbers import Real
from typing import NamedTuple

import numpy as np
import pandas as pd

from formulareg.data.text_checks import plain_text
from formulareg.linalg.arrays import Ints

_NAMES_OF_TOTALS = ("all", "total", "totals", "sum", "grand total", "overall")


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


_NUMBER = r"[$€£]?(-?(?:\d{1,3}(?:,\d{3})+|\d+|(?=\.\d))(?:\.\d*)?(?:e[-+]?\d+)?|[-+]?inf)%?"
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
                found: Range = meaning(*(float(x.replace(",", "")) for x in match.groups() if x))  # type: ignore[operator]
                proper = found.low < found.high or (found.is_single and math.isfinite(found.low))
                return found if proper else None
    return None


def read_ranges(labels: pd.Index) -> list[Range]:
    """Return the range of each label; or none, unless every label is a number or a range."""
    ranges = []
    for label in labels.tolist():
        if (found := read_range(label)) is None:
            return []
        ranges.append(found)
    return ranges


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


def last_part(label: object) -> object:
    """Return a label's last part that is not blank, which is where pandas names a margin."""
    if isinstance(label, tuple):
        return next((x for x in reversed(label) if not isinstance(x, str) or x), "")
    return label


def is_total_label(label: object) -> bool:
    """Tell whether a label is one of the usual names for a total."""
    name = last_part(label)
    # In lower case, "all" is more often an answer, beside "none" and "some".
    return isinstance(name, str) and name != "all" and name.strip().casefold() in _NAMES_OF_TOTALS


def axis_names(labels: pd.Index) -> tuple[object, ...]:
    """Return the names of the variables that the labels belong to."""
    return tuple(name for name in labels.names if name is not None)
