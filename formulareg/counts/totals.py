"""Totals among counts: removed where they are plainly named, and never on a guess.

Counts may have any number of axes. A line is all the counts under one label, such as a row.
"""

import re
from collections.abc import Sequence

import numpy as np
import pandas as pd

from formulareg.counts.labels import is_positions, read_range
from formulareg.counts.pvalues.exact import log_choose
from formulareg.errors import DataError, listing
from formulareg.linalg.arrays import Ints, Mask

AS_GIVEN = "If all are counts as they stand, pass as_given=True."

# In lower case, "all" is more often an answer, beside "none" and "some".
_PLAIN_NAME = re.compile(r"\W*(All|ALL|(?i:((grand|row|column|sub)\W?)?totals?|sum|overall))\W*")
_PERCENTAGE = re.compile(r"\D*%\D*|\W*per ?cent(age)?s?\W*", re.IGNORECASE)
_LEAST_CHANCE = 0.01


def is_total_label(label: object) -> bool:
    """Tell whether a label plainly names a total."""
    return bool(_PLAIN_NAME.fullmatch(str(_name(label))))


def without_totals(
    counts: Ints, labels: Sequence[pd.Index], nouns: Sequence[str], notes: list[str]
) -> list[Mask]:
    """Mark the lines along each axis that are data, and refuse any that may or may not be.

    `labels` and `nouns` have an item for each axis; a noun is a word such as ``"row"``.
    """
    keeps = [np.ones(size, bool) for size in counts.shape]
    if not counts.any():
        return keeps
    lines = [np.moveaxis(counts, axis, 0).reshape(len(k), -1) for axis, k in enumerate(keeps)]
    # Only a line that is nowhere below another can be a total.
    largest = [np.flatnonzero((x == x.max(axis=0)).all(axis=1)).tolist() for x in lines]
    sums = [
        [_name(own[i]) for i in candidates if _is_sum(cells, i)]
        for cells, own, candidates in zip(lines, labels, largest, strict=True)
    ]
    margins = {name for names in sums for name in names if is_total_label(name)}
    if counts.ndim == 2 and min(counts.shape) > 2:  # crosstab puts margins_name on both axes
        margins |= set(filter(_is_word, set(sums[0]) & set(sums[1])))

    for cells, own, candidates, noun, keep in zip(
        lines, labels, largest, nouns, keeps, strict=True
    ):
        # After some rows are picked out, their margin no longer adds up, but keeps its name.
        for i in candidates:
            if _name(own[i]) in margins:
                keep[i] = False
                notes.append(f"Removed the {noun} {_name(own[i])!r}, which holds the totals.")
        if isinstance(own, pd.MultiIndex):
            _remove_subtotals(cells, own, margins, noun, keep, notes)
        if not isinstance(own, pd.CategoricalIndex):
            _check_derived(cells, own, keep, noun)
            for i in candidates if keep.all() else []:
                _check_largest(cells, own, i, noun, sum(map(bool, sums)) > 1, notes)
    return keeps


def _check_largest(
    lines: Ints, labels: pd.Index, i: int, noun: str, has_corner: bool, notes: list[str]
) -> None:
    """Refuse a line that has the numbers of a total or its name, but not both.

    `has_corner` says that lines add up along more than one axis.
    """
    name = _name(labels[i])
    line = f"The {noun} {listing([name])}"
    if is_positions(labels) or pd.isna(name):
        line = f"The {noun} at position {i}"
    elif not _is_word(name):
        return
    if len(lines) > 2 and _is_sum(lines, i):
        # One of three levels often holds about half, and an unlabelled table may be simulated.
        may_hold_half = len(lines) == 3 and is_positions(labels) and not has_corner
        if _chance_of_sum(lines, i, may_hold_half) < _LEAST_CHANCE:
            raise DataError(
                f"{line} is the sum of the others, which is unlikely to be chance. If it is a "
                f"total, drop it or label it 'Total'. {AS_GIVEN}"
            )
        notes.append(f"{line} is the sum of the others. If it is a total, drop it.")
    # Among other single letters, N is "no" or "north".
    elif is_total_label(name) or (name in ("n", "N") and max(len(str(x)) for x in labels) > 2):
        raise DataError(
            f"{line} looks like a total, but is not the sum of the others. Each observation must "
            "be counted once: drop it, or subtract the others from it to count those that "
            f"remain. {AS_GIVEN}"
        )


def _check_derived(lines: Ints, labels: pd.Index, keep: Mask, noun: str) -> None:
    """Refuse a line of percentages or of subtotals."""
    names = map(_name, labels.tolist()) if labels.dtype.kind in "OU" else []
    for i, name in enumerate(names):
        if not (isinstance(name, str) and keep[i]):
            continue
        if _PERCENTAGE.fullmatch(name) or ("total" in name.lower() and _sums_those_above(lines, i)):
            raise DataError(
                f"The {noun} {name!r} seems to be worked out from others, and each observation "
                f"must be counted once. Drop it. {AS_GIVEN}"
            )


def _sums_those_above(lines: Ints, i: int) -> bool:
    """Tell whether a line, where it is filled in, is the sum of two or more just before it."""
    filled = lines[i] > 0
    sums = lines[:i][::-1].cumsum(axis=0)[1:]
    return bool(filled.any() and (sums == lines[i])[:, filled].all(axis=1).any())


def _chance_of_sum(lines: Ints, i: int, given_half: bool) -> float:
    """Return the chance that line `i` is the sum of the others by accident.

    It must hold half of the counts, when all ways to share them among the lines are equally
    likely; and then half of each column, which is hypergeometric. `given_half` takes the first
    for granted.
    """
    lines = lines // np.gcd.reduce(lines, axis=None)  # round numbers add up as easily as small ones
    line, k = lines[i], len(lines)
    half = int(line.sum())
    if np.count_nonzero(line) > 1 and np.allclose(lines, np.outer(lines.sum(axis=1), line / half)):
        return 1.0  # an illustration of perfect independence, with the line or without it
    holds_half = log_choose(half + k - 2, k - 2) - log_choose(2 * half + k - 1, k - 1)
    halves_each = log_choose(2 * line, line).sum() - log_choose(2 * half, half)
    return float(np.exp(halves_each if given_half else holds_half + halves_each))


def _remove_subtotals(
    lines: Ints,
    labels: pd.MultiIndex,
    margins: set[object],
    noun: str,
    keep: Mask,
    notes: list[str],
) -> None:
    """Remove an inner label that holds the totals within every group of the outer levels."""
    for code, name in enumerate(labels.levels[-1].tolist()):
        if (name in margins or is_total_label(name)) and (own := labels.codes[-1] == code).any():
            groups = labels.droplevel(-1).factorize(use_na_sentinel=False)[0]
            balance = np.zeros((groups.max() + 1, lines.shape[1]), dtype=lines.dtype)
            np.add.at(balance, groups, lines * np.where(own, -1, keep)[:, None])
            if keep[own].any() and not balance.any():
                keep[own] = False
                notes.append(f"Removed each {noun} {name!r}, which holds its group's totals.")


def _is_sum(lines: Ints, i: int) -> bool:
    return bool((2 * lines[i] == lines.sum(axis=0)).all())


def _name(label: object) -> object:
    """Return a label's last part that is not blank, which is where pandas names a margin."""
    if isinstance(label, tuple):
        return next((x for x in reversed(label) if not isinstance(x, str) or x), "")
    return label


def _is_word(name: object) -> bool:
    return isinstance(name, str) and read_range(name) is None
