"""Expected shares, matched to a set of counts by label or by position."""

from collections.abc import Mapping
from dataclasses import replace

import numpy as np
import pandas as pd

from formulareg.counts.cells import as_numbers
from formulareg.counts.chisquare import contributions
from formulareg.counts.frequencies import Frequencies, labelled
from formulareg.counts.labels import label_key
from formulareg.counts.tally import check_spellings, is_positions, report
from formulareg.counts.totals import total_among
from formulareg.errors import DataError, did_you_mean, listing, plural
from formulareg.linalg.arrays import Floats


def match_shares(
    found: Frequencies, expected: object, notes: list[str]
) -> tuple[Frequencies, Floats]:
    """Return the counts, with a zero for each category never seen, and the ratios they expect."""
    if not isinstance(expected, Mapping | pd.Series):  # or else it says which labels are meant
        check_spellings(found.labels, notes)
    if expected is None:
        found = _with_missing_numbers(found.without_total(notes), notes, wanted=False)
        return found, np.ones(len(found.counts))
    if not pd.api.types.is_list_like(expected):
        raise DataError(
            "expected must be probabilities, counts or ratios, or a distribution such as "
            f"'poisson'; got {expected!r}."
        )
    given = labelled(expected)
    labels = given.index
    ratios = as_numbers(
        given.to_numpy(),
        lambda i: f"The expected share of {listing([labels[i]])}",
        "Give probabilities, counts or ratios.",
    )
    has_labels = isinstance(expected, Mapping | pd.Series | pd.DataFrame)
    # A list with a number for each count borrows their labels.
    names = found.labels if is_positions(labels) and len(labels) == len(found.labels) else labels
    total = total_among(names, ratios)
    if total is not None and names[total] not in set(found.without_total([]).labels):
        notes.append(f"Removed {names[total]!r} from expected, where it holds the total.")
        labels = labels.delete(total) if names is labels else pd.RangeIndex(len(labels) - 1)
        names, ratios = names.delete(total), np.delete(ratios, total)
    found = found.without_total(notes, categories=names)
    if not ratios.any():
        raise DataError("The expected shares are all zero.")
    if ratios.max() < 1 and abs(ratios.sum() - 1) > 0.011 and ratios.sum() != found.counts.sum():
        report(
            f"The expected shares add up to {ratios.sum():.4g}, and were rescaled to 1. If they "
            "are probabilities, one may be wrong or missing.",
            notes,
        )

    if found.is_unlabelled and has_labels and len(labels) == len(found.labels):
        if set(map(label_key, labels)) != set(map(label_key, found.labels)):
            return replace(found, labels=labels), ratios
    elif not has_labels or (is_positions(labels) and not set(found.labels) <= set(labels)):
        return _by_position(found, ratios, notes), ratios
    return _by_label(found, labels, ratios, notes)


def _by_label(
    found: Frequencies, labels: pd.Index, ratios: Floats, notes: list[str]
) -> tuple[Frequencies, Floats]:
    if not labels.is_unique:
        raise DataError(f"expected has {listing(labels[labels.duplicated()])} more than once.")
    exactly = {label: i for i, label in enumerate(labels)}
    all_there = all(x in exactly for x in found.labels)
    loosely = {} if all_there else {label_key(x): i for x, i in exactly.items()}
    place = np.array(
        [exactly[x] if x in exactly else loosely.get(label_key(x), -1) for x in found.labels]
    )
    if (strangers := found.labels[(place < 0) & (found.counts > 0)]).size:
        raise DataError(
            f"expected has no share for {listing(strangers)}.{did_you_mean(strangers[0], labels)} "
            "Give one for every label, or a plain list to match by position."
        )
    counts = np.zeros(len(labels), np.intp)
    np.add.at(counts, place[place >= 0], found.counts[place >= 0])
    unseen = np.setdiff1d(np.flatnonzero(ratios), place)
    if unseen.size:
        notes.append(f"Expected but never seen, so counted as zero: {listing(labels[unseen])}.")
    # The user's own order stands, unless it is an accident of counting.
    seen = pd.unique(place[place >= 0])
    order = np.arange(len(labels)) if found.by_frequency else np.append(seen, unseen)
    if labels.nlevels == found.labels.nlevels and found.labels.names[0] is not None:
        labels = labels.set_names(found.labels.names)
    return Frequencies(labels[order], counts[order]), ratios[order]


def _by_position(found: Frequencies, ratios: Floats, notes: list[str]) -> Frequencies:
    if found.by_frequency:
        counted, found = found, found.take(found.natural_order())
        has_order = found.ranges or getattr(found.labels.dtype, "ordered", False)
        if not has_order and np.ptp(ratios) > 0 and len(ratios) == len(found.labels):
            report(
                f"The expected shares have no labels, and were matched in the order "
                f"{listing(found.labels)}, which comes from counting. Pass a dict to match "
                "by label.",
                notes,
            )
        elif len(ratios) == len(found.labels) and _misfit(counted, ratios) + 10 < _misfit(
            found, ratios
        ):
            report(
                f"The expected shares were matched in the order {listing(found.labels)}, but suit "
                "the order of value_counts() better. Pass a Series or a dict to match by label.",
                notes,
            )
    if len(ratios) > len(found.labels):
        found = _with_missing_numbers(found, notes, wanted=True)
    if len(ratios) != len(found.labels):
        raise DataError(
            f"There are {plural(len(found.labels), 'count')}, but expected has {len(ratios):,}. "
            "Pass it as a dict by label: a category that was never seen then counts as zero."
        )
    return found


def _misfit(found: Frequencies, ratios: Floats) -> float:
    expected = np.maximum(found.counts.sum() * ratios / ratios.sum(), 1)
    return float(contributions("pearson", found.counts - expected, expected).sum())


def _with_missing_numbers(found: Frequencies, notes: list[str], *, wanted: bool) -> Frequencies:
    """Add the numbers missing from a run, such as a face of a die; scattered ones are codes.

    `wanted` says that there are more expected shares than counts.
    """
    if not found.ranges or not all(r.is_single and r.low.is_integer() for r in found.ranges):
        return found
    values = np.array([r.low for r in found.ranges])
    span, gaps = int(np.ptp(values)) + 1, np.diff(np.sort(values))
    if span <= len(values) or gaps.min() == 0:
        return found
    # A number that expects this many would hardly go unseen, if it were a category.
    is_telling = not wanted and found.counts.sum() >= 5 * span
    is_declared = not wanted and found.labels.inferred_type in ("categorical", "string")
    if gaps.min() > 1 or span > (1.5 if is_telling else 10) * len(values) or is_declared:
        notes.append("The labels are taken as names: the numbers between them are not categories.")
        return found
    labels = pd.Index(np.arange(span) + int(values.min()), name=found.labels.name)
    counts = np.zeros(span, np.intp)
    counts[(values - values.min()).astype(np.intp)] = found.counts
    message = (
        f"Never seen, so counted as zero: {listing(labels[~labels.isin(values)])}. If those are "
        "not categories, pass expected as a dict by label."
    )
    if is_telling:
        report(message, notes)
    else:
        notes.append(message)
    return Frequencies(labels, counts)
