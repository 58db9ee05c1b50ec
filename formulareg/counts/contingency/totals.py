"""Rows and columns of totals in a table, known by their numbers and their labels together.

A line is a row or a column. Functions that take lines as rows are given columns transposed.
"""

import math
import re

import numpy as np
import pandas as pd

from formulareg.counts.labels import is_total_label, last_part, read_range
from formulareg.counts.result import warn_and_note
from formulareg.errors import listing
from formulareg.linalg.arrays import Ints, Mask

_TOTAL_WORDS = frozenset(
    "all combined everyone everybody gesamt insgesamt margin marginal margins overall "
    "pooled subtotal sum suma summe sums todos tot totaal total totale totals tous σ ∑ "
    "итого всего 合計 合计 总计".split()
)
# Below these chances of adding up by accident, a last line is warned of, and then removed.
_WARN_BELOW, _REMOVE_BELOW = 1 / 100, 1 / 250


def without_totals(
    counts: Ints, rows: pd.Index, columns: pd.Index, notes: list[str]
) -> tuple[Mask, Mask]:
    """Mark the rows and the columns of a table that are not totals, and note those that are."""
    axes = ("row", counts, rows), ("column", counts.T, columns)
    sums = [_sums_of_others(cells) for _, cells, _ in axes]
    # Whatever margins_name was, crosstab puts it on both axes.
    shared = {last_part(rows[i]) for i in sums[0] if len(rows) > 2} & {
        last_part(columns[j]) for j in sums[1] if len(columns) > 2
    }
    named = [
        _named_total(labels, own, shared) for (_, _, labels), own in zip(axes, sums, strict=True)
    ]
    names = {last_part(axis[2][i]) for axis, i in zip(axes, named, strict=True) if i is not None}
    both_end_in_sums = len(rows) - 1 in sums[0] and len(columns) - 1 in sums[1]

    masks = np.ones(len(rows), bool), np.ones(len(columns), bool)
    for (noun, cells, labels), own, position, keep in zip(axes, sums, named, masks, strict=True):
        greatest = _largest_lines(cells, labels)
        if position is None:
            # After some rows are picked out, their margin no longer adds up, but keeps its name.
            position = next((i for i in greatest if last_part(labels[i]) in names), None)
        if position is not None:
            keep[position] = False
            name = last_part(labels[position])
            removed = f"Removed the {noun} {name!r}, which holds the totals."
            if (
                is_total_label(name)
                or name in shared
                or position not in own
                or _chance_of_sum(cells, False) < _REMOVE_BELOW
            ):
                notes.append(removed)
            else:
                warn_and_note(
                    f"{removed} If it is data after all, pass the table's .to_numpy().", notes
                )
        elif len(labels) > 2 and len(labels) - 1 in own and labels.dtype != "category":
            chance = _chance_of_sum(cells, both_end_in_sums)
            keep[-1] = _keeps_last(noun, labels[-1], chance, both_end_in_sums, notes)
        if isinstance(labels, pd.MultiIndex):
            _remove_subtotals(noun, cells, labels, names, keep, notes)
        for i in greatest:
            if keep[i] and is_total_label(labels[i]):
                warn_and_note(
                    f"The {noun} {last_part(labels[i])!r} looks like totals, but was tested as "
                    "data. If it holds totals, drop it, or replace it with what remains of them.",
                    notes,
                )
    return masks


def _largest_lines(counts: Ints, labels: pd.Index) -> list[int]:
    """Return the lines that are nowhere below another, unless they are declared categories."""
    if isinstance(labels, pd.CategoricalIndex) or not counts.any():
        return []
    return np.flatnonzero((counts == counts.max(axis=0)).all(axis=1)).tolist()


def _remove_subtotals(
    noun: str, counts: Ints, labels: pd.MultiIndex, names: set[object], keep: Mask, notes: list[str]
) -> None:
    """Remove a last label that holds the totals within every group of the outer levels."""
    codes, inner = labels.codes[-1], labels.levels[-1].tolist()
    for code in (i for i, name in enumerate(inner) if name in names or is_total_label(name)):
        own = codes == code
        groups = labels.droplevel(-1).factorize(use_na_sentinel=False)[0]
        balance = np.zeros((groups.max() + 1, counts.shape[1]), dtype=counts.dtype)
        np.add.at(balance, groups, counts * np.where(own, -1, keep)[:, None])
        if (own & keep).any() and not balance.any():
            keep[own] = False
            notes.append(f"Removed each {noun} {inner[code]!r}, which holds its group's totals.")


def _keeps_last(noun: str, label: object, chance: float, both: bool, notes: list[str]) -> bool:
    """Tell whether to keep a last line that only its numbers can show to be totals."""
    shown = listing([last_part(label)])
    if _is_word(label) and chance < _REMOVE_BELOW:
        warn_and_note(
            f"Removed the {noun} {shown}, which holds the totals: it is the sum of the other "
            f"{noun}s. If it is data after all, pass the table's .to_numpy().",
            notes,
        )
        return False
    if chance < _WARN_BELOW and (both or _is_word(label)):
        warn_and_note(
            f"The last {noun}, {shown}, looks like totals, but was tested as data. If it holds "
            "totals, drop it.",
            notes,
        )
    return True


def _chance_of_sum(counts: Ints, both: bool) -> float:
    """Return the chance that a last row, of just the size for it, is the sum of the others."""
    if np.allclose(counts * float(counts.sum()), np.outer(counts.sum(1, float), counts.sum(0))):
        return 1.0  # an illustration of perfect independence
    # Made-up tables of round numbers add up as easily as small ones.
    counts = counts // np.gcd.reduce(counts, axis=None)
    totals = np.r_[counts[-1, :-1], counts[:-2, -1]] if both else counts[-1]
    return math.exp(-np.log1p(4 * math.pi * totals).sum() / 2)


def _sums_of_others(counts: Ints) -> list[int]:
    total = counts.sum(axis=0)
    return np.flatnonzero((2 * counts == total).all(axis=1)).tolist() if total.any() else []


def _named_total(labels: pd.Index, sums: list[int], shared: set[object]) -> int | None:
    """Return the last of the lines in `sums` whose label marks it as totals."""
    for position in reversed(sums):
        name = last_part(labels[position])
        # Two equal lines, or declared categories, need the plainest of names.
        if not isinstance(name, str) or len(labels) == 2 or isinstance(labels, pd.CategoricalIndex):
            found = is_total_label(name)
        else:
            others = (last_part(label) for label in labels.delete(position))
            found = not _TOTAL_WORDS.isdisjoint(re.findall(r"[^\W\d_]+|∑", name.casefold())) or (
                _is_word(name) and (name in shared or not any(isinstance(x, str) for x in others))
            )
        if found:
            return position
    return None


def _is_word(label: object) -> bool:
    return isinstance(last_part(label), str) and read_range(last_part(label)) is None
