"""The test against expected shares, which are matched to the counts by label or by position."""

from collections.abc import Mapping
from dataclasses import replace

import numpy as np
import pandas as pd

from formulareg.counts.counting import as_numbers, check_spellings
from formulareg.counts.goodness_of_fit.bins import bins_from_labels
from formulareg.counts.goodness_of_fit.read_counts import LabelledCounts, labelled, total_among
from formulareg.counts.goodness_of_fit.result import GoodnessOfFitOptions, GoodnessOfFitResult
from formulareg.counts.labels import is_positions, label_key
from formulareg.counts.pvalues import chisquare
from formulareg.counts.result import warn_and_note
from formulareg.errors import DataError, did_you_mean, listing, plural
from formulareg.linalg.arrays import Floats, Ints


def against_shares(
    observed: LabelledCounts, given: object, options: GoodnessOfFitOptions, notes: list[str]
) -> GoodnessOfFitResult:
    """Test counts against equal or given shares."""
    observed, ratios = _match_shares(observed, given, notes)
    order = observed.sorted_order()
    observed, ratios = observed.take(order), ratios[order]
    if (impossible := (ratios == 0) & (observed.counts > 0)).any():
        raise DataError(
            f"There are counts at {listing(observed.labels[impossible])}, where the expected "
            "share is zero, so the hypothesis is false as it stands. Correct the shares or the "
            "data."
        )
    if not ratios.all():
        notes.append(
            f"Dropped, as neither expected nor seen: {listing(observed.labels[ratios == 0])}."
        )
        observed, ratios = observed.take(np.flatnonzero(ratios)), ratios[ratios > 0]

    labels, counts, n = observed.labels, observed.counts, observed.counts.sum()
    expected = n * (ratios / ratios.sum())
    # Bare numbers may be the codes of categories, which are never pooled; ranges are bins.
    if any(not r.is_single for r in observed.ranges) and options.is_sparse(expected):
        labels, counts, expected = _pooled_ranges(observed, expected, options, notes)
    df = options.degrees_of_freedom(len(counts), 0, pooled=len(counts) < len(observed.counts))
    pvalue = options.pvalue(counts, expected, df)
    hypothesis = "equal shares" if given is None else "the given shares"
    return GoodnessOfFitResult(labels, counts, expected, df, pvalue, options, notes, hypothesis)


def _pooled_ranges(
    observed: LabelledCounts, expected: Floats, options: GoodnessOfFitOptions, notes: list[str]
) -> tuple[pd.Index, Ints, Floats]:
    """Pool adjoining ranges; leave them to the exact test if they overlap or too few remain."""
    unpooled = observed.labels, observed.counts, expected
    try:
        bins = bins_from_labels(
            observed.labels.tolist(), observed.ranges, observed.counts, discrete=False, notes=[]
        )
    except DataError:
        return unpooled
    if len(bins.counts) != len(expected):
        return unpooled
    pooling: list[str] = []
    bins, expected = bins.pooled(expected, options.min_expected, pooling)
    if len(expected) < 2:
        return unpooled
    notes.extend(pooling)
    return bins.index(observed.labels.name), bins.counts, expected


def _match_shares(
    observed: LabelledCounts, expected: object, notes: list[str]
) -> tuple[LabelledCounts, Floats]:
    """Return the counts, with a zero for each category never seen, and the ratios they expect."""
    if not isinstance(expected, Mapping | pd.Series):  # or else it says which labels are meant
        check_spellings(observed.labels, notes)
    if expected is None:
        observed = _with_missing_numbers(observed.without_total(notes), notes, wanted=False)
        return observed, np.ones(len(observed.counts))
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
    names = (
        observed.labels if is_positions(labels) and len(labels) == len(observed.labels) else labels
    )
    total = total_among(names, ratios)
    if total is not None and names[total] not in set(observed.without_total([]).labels):
        notes.append(f"Removed {names[total]!r} from expected, where it holds the total.")
        labels = labels.delete(total) if names is labels else pd.RangeIndex(len(labels) - 1)
        names, ratios = names.delete(total), np.delete(ratios, total)
    observed = observed.without_total(notes, categories=names)
    if not ratios.any():
        raise DataError("The expected shares are all zero.")
    if ratios.max() < 1 and abs(ratios.sum() - 1) > 0.011 and ratios.sum() != observed.counts.sum():
        warn_and_note(
            f"The expected shares add up to {ratios.sum():.4g}, and were rescaled to 1. If they "
            "are probabilities, one may be wrong or missing.",
            notes,
        )

    if observed.is_unlabelled and has_labels and len(labels) == len(observed.labels):
        if set(map(label_key, labels)) != set(map(label_key, observed.labels)):
            return replace(observed, labels=labels), ratios
    elif not has_labels or (is_positions(labels) and not set(observed.labels) <= set(labels)):
        return _by_position(observed, ratios, notes), ratios
    return _by_label(observed, labels, ratios, notes)


def _by_label(
    observed: LabelledCounts, labels: pd.Index, ratios: Floats, notes: list[str]
) -> tuple[LabelledCounts, Floats]:
    if not labels.is_unique:
        raise DataError(f"expected has {listing(labels[labels.duplicated()])} more than once.")
    exactly = {label: i for i, label in enumerate(labels)}
    all_there = all(x in exactly for x in observed.labels)
    loosely = {} if all_there else {label_key(x): i for x, i in exactly.items()}
    place = np.array(
        [exactly[x] if x in exactly else loosely.get(label_key(x), -1) for x in observed.labels]
    )
    if (unmatched := observed.labels[(place < 0) & (observed.counts > 0)]).size:
        raise DataError(
            f"expected has no share for {listing(unmatched)}.{did_you_mean(unmatched[0], labels)} "
            "Give one for every label, or a plain list to match by position."
        )
    counts = np.zeros(len(labels), np.intp)
    np.add.at(counts, place[place >= 0], observed.counts[place >= 0])
    unseen = np.setdiff1d(np.flatnonzero(ratios), place)
    if unseen.size:
        notes.append(f"Expected but never seen, so counted as zero: {listing(labels[unseen])}.")
    # The user's own order stands, unless it is an accident of counting.
    seen = pd.unique(place[place >= 0])
    order = np.arange(len(labels)) if observed.by_frequency else np.append(seen, unseen)
    if labels.nlevels == observed.labels.nlevels and observed.labels.names[0] is not None:
        labels = labels.set_names(observed.labels.names)
    return LabelledCounts(labels[order], counts[order]), ratios[order]


def _by_position(observed: LabelledCounts, ratios: Floats, notes: list[str]) -> LabelledCounts:
    if observed.by_frequency:
        counted, observed = observed, observed.take(observed.sorted_order())
        has_order = observed.ranges or getattr(observed.labels.dtype, "ordered", False)
        if not has_order and np.ptp(ratios) > 0 and len(ratios) == len(observed.labels):
            warn_and_note(
                f"The expected shares have no labels, and were matched in the order "
                f"{listing(observed.labels)}, which comes from counting. Pass a dict to match "
                "by label.",
                notes,
            )
        elif len(ratios) == len(observed.labels) and _pearson(counted, ratios) + 10 < _pearson(
            observed, ratios
        ):
            warn_and_note(
                f"The expected shares were matched in the order {listing(observed.labels)}, but "
                "suit the order of value_counts() better. Pass a Series or a dict to match by "
                "label.",
                notes,
            )
    if len(ratios) > len(observed.labels):
        observed = _with_missing_numbers(observed, notes, wanted=True)
    if len(ratios) != len(observed.labels):
        raise DataError(
            f"There are {plural(len(observed.labels), 'count')}, but expected has {len(ratios):,}. "
            "Pass it as a dict by label: a category that was never seen then counts as zero."
        )
    return observed


def _pearson(observed: LabelledCounts, ratios: Floats) -> float:
    expected = np.maximum(observed.counts.sum() * ratios / ratios.sum(), 1)
    return float(chisquare.contributions("pearson", observed.counts - expected, expected).sum())


def _with_missing_numbers(
    observed: LabelledCounts, notes: list[str], *, wanted: bool
) -> LabelledCounts:
    """Add the numbers missing from a run, such as a face of a die; scattered ones are codes.

    `wanted` says that there are more expected shares than counts.
    """
    if not observed.ranges or not all(r.is_single and r.low.is_integer() for r in observed.ranges):
        return observed
    values = np.array([r.low for r in observed.ranges])
    span, gaps = int(np.ptp(values)) + 1, np.diff(np.sort(values))
    if span <= len(values) or gaps.min() == 0:
        return observed
    # A number that expects this many would hardly go unseen, if it were a category.
    is_surprising = not wanted and observed.counts.sum() >= 5 * span
    is_declared = not wanted and observed.labels.inferred_type in ("categorical", "string")
    if gaps.min() > 1 or span > (1.5 if is_surprising else 10) * len(values) or is_declared:
        notes.append("The labels are taken as names: the numbers between them are not categories.")
        return observed
    labels = pd.Index(np.arange(span) + int(values.min()), name=observed.labels.name)
    counts = np.zeros(span, np.intp)
    counts[(values - values.min()).astype(np.intp)] = observed.counts
    message = (
        f"Never seen, so counted as zero: {listing(labels[~labels.isin(values)])}. If those are "
        "not categories, pass expected as a dict by label."
    )
    if is_surprising:
        warn_and_note(message, notes)
    else:
        notes.append(message)
    return LabelledCounts(labels, counts)
