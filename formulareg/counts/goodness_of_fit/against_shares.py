"""The test against expected shares, which are matched to the counts by label or by position."""

import math
from collections.abc import Mapping
from dataclasses import replace

import numpy as np
import pandas as pd
from scipy import special

from formulareg.counts.counting import as_numbers, check_spellings
from formulareg.counts.goodness_of_fit.label_edges import bins_from_labels
from formulareg.counts.goodness_of_fit.options import GoodnessOfFitOptions
from formulareg.counts.goodness_of_fit.read_counts import LabelledCounts, labelled
from formulareg.counts.goodness_of_fit.result import GoodnessOfFitResult, Hypothesis
from formulareg.counts.labels import is_positions, label_key
from formulareg.counts.pvalues import chisquare
from formulareg.counts.result import warn_and_note
from formulareg.counts.totals import is_total_label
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
    if given is None:
        hypothesis = Hypothesis("every category is equally likely", "equal shares")
    else:
        hypothesis = Hypothesis("the categories occur in the given shares", "the given shares")
    return GoodnessOfFitResult(labels, counts, expected, df, pvalue, options, notes, hypothesis)


def _pooled_ranges(
    observed: LabelledCounts, expected: Floats, options: GoodnessOfFitOptions, notes: list[str]
) -> tuple[pd.Index, Ints, Floats]:
    """Pool adjoining ranges; leave them to the exact test if they overlap or too few remain."""
    unpooled = observed.labels, observed.counts, expected
    try:
        bins = bins_from_labels(observed.labels.tolist(), observed.ranges, observed.counts, None)
    except DataError:
        return unpooled
    if len(bins.counts) != len(expected):
        return unpooled
    bins, expected = bins.pooled(expected, options.min_expected)
    if len(expected) < 2:
        return unpooled
    notes.extend(bins.changes)
    return bins.index(observed.labels.name), bins.counts, expected


def _match_shares(
    observed: LabelledCounts, expected: object, notes: list[str]
) -> tuple[LabelledCounts, Floats]:
    """Return the counts, with a zero for each category never seen, and the ratios they expect."""
    if not isinstance(expected, Mapping | pd.Series):  # or else it says which labels are meant
        check_spellings(observed.labels, notes)
    if expected is None:
        observed.refuse_raw_values(are_equal=True)
        observed = _with_unseen_numbers(observed.without_total(notes), None, notes)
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
    observed, labels, ratios = _without_totals(observed, labels, ratios, notes)
    if not ratios.any():
        raise DataError("The expected shares are all zero.")
    _check_sum(ratios, int(observed.counts.sum()), notes)

    has_labels = isinstance(expected, Mapping | pd.Series | pd.DataFrame)
    if observed.is_unlabelled and has_labels and len(labels) == len(observed.labels):
        if set(map(label_key, labels)) != set(map(label_key, observed.labels)):
            return replace(observed, labels=labels), ratios
    elif not has_labels or (is_positions(labels) and not set(observed.labels) <= set(labels)):
        return _by_position(observed, ratios, notes), ratios
    return _by_label(observed, labels, ratios, notes)


def _without_totals(
    observed: LabelledCounts, labels: pd.Index, ratios: Floats, notes: list[str]
) -> tuple[LabelledCounts, pd.Index, Floats]:
    """Remove a total from the counts and the shares. A count with a share of its own is data."""
    by_position = is_positions(labels) and len(labels) == len(observed.labels)
    names = observed.labels if by_position else labels
    i = int(np.argmax([*ratios, 0]))
    has_total = len(ratios) > 2 and is_total_label(names[i])
    has_total = has_total and math.isclose(2 * ratios[i], ratios.sum())
    lacks_share = len(ratios) < len(observed.labels) or any(
        map(is_total_label, observed.labels[~observed.labels.isin(names)])
    )
    if lacks_share or (has_total and 2 * observed.counts.max() == observed.counts.sum()):
        observed = observed.without_total(notes)
    if not has_total or names[i] in observed.labels:
        return observed, labels, ratios
    notes.append(f"Removed {names[i]!r} from expected, where it holds the total.")
    return observed, labels[:-1] if by_position else labels.delete(i), np.delete(ratios, i)


def _check_sum(ratios: Floats, n: int, notes: list[str]) -> None:
    """Warn of shares that just miss adding up to 1, to 100 or to n: they are hardly ratios."""
    total = ratios.sum()
    miss = np.abs(total / np.array([1, 100, n]) - 1).min()
    if miss <= 0.011:  # as rounded shares may
        return
    if ratios.max() < 1 or (miss < 0.2 and total > 50 and np.ptp(ratios)):  # 9:3:3:1 is a ratio
        warn_and_note(
            f"The expected shares add up to {total:.4g}, and were rescaled to the {n:,} counted. "
            "If they are probabilities, percentages or counts, one may be wrong or missing. If "
            "they are ratios, divide them by their sum.",
            notes,
        )
    elif np.ptp(ratios):
        notes.append(f"The expected shares add up to {total:.4g}, and are taken as ratios.")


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
        if len(ratios) == len(observed.labels) and np.ptp(ratios) > 0:
            # Shares that were worked out from the labels of value_counts() are in its order.
            suit_counting = _pearson(counted, ratios) + 10 < _pearson(observed, ratios)
            if suit_counting or not has_order:
                warn_and_note(
                    f"The expected shares were matched in the order {listing(observed.labels)}"
                    f"{', but suit the order of value_counts() better' if suit_counting else ''}. "
                    "Pass a Series or a dict to match them by label.",
                    notes,
                )
    if len(ratios) > len(observed.labels):
        observed = _with_unseen_numbers(observed, len(ratios), notes)
    if len(ratios) != len(observed.labels):
        observed.refuse_raw_values(are_equal=True)
        raise DataError(
            f"There are {plural(len(observed.labels), 'count')}, but expected has {len(ratios):,}. "
            "Pass it as a dict by label: a category that was never seen then counts as zero."
        )
    return observed


def _pearson(observed: LabelledCounts, ratios: Floats) -> float:
    expected = np.maximum(observed.counts.sum() * ratios / ratios.sum(), 1)
    return float(chisquare.contributions("pearson", observed.counts - expected, expected).sum())


def _with_unseen_numbers(
    observed: LabelledCounts, wanted: int | None, notes: list[str]
) -> LabelledCounts:
    """Count as zero the whole numbers missing from a run, such as a face of a die.

    That is right if it makes the `wanted` number of categories or, for equal shares, if chance can
    explain their absence. Otherwise scattered numbers are codes, and a run is ambiguous.
    """
    if not observed.ranges or not all(r.is_single and r.low.is_integer() for r in observed.ranges):
        return observed
    values = np.array([r.low for r in observed.ranges])
    first, span, seen = int(values.min()), int(np.ptp(values)) + 1, len(np.unique(values))
    is_declared = not wanted and observed.labels.inferred_type in ("categorical", "string")
    if span <= len(values) or seen < len(values) or is_declared or wanted not in (None, span):
        return observed
    if not wanted:
        # The chance that so many go unseen is at most C(span, seen) (seen/span)ⁿ.
        ways = -special.betaln(seen + 1, span - seen + 1) - math.log(span + 1)
        is_chance = ways + observed.counts.sum() * math.log(seen / span) > math.log(0.005)
        is_run = np.diff(np.sort(values)).min() == 1 and span < (10 if is_chance else 3) * seen
        if not is_run:
            notes.append("The labels are taken as names: numbers between them are not categories.")
            return observed
    labels = pd.Index(np.arange(span) + first, name=observed.labels.name)
    unseen = listing(labels[~labels.isin(values)])
    if not wanted and not is_chance:
        raise DataError(
            f"There are no counts for {unseen}. If those could have occurred, pass "
            f"expected=dict.fromkeys(range({first}, {first + span}), 1). If the labels are codes, "
            f"and the only ones, pass expected=[1] * {seen}."
        )
    counts = np.zeros(span, np.intp)
    counts[(values - first).astype(np.intp)] = observed.counts
    notes.append(f"Never seen, so counted as zero: {unseen}.")
    return LabelledCounts(labels, counts)
