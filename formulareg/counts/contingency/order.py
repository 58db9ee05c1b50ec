"""The order of a table's levels, as a number for each. The alphabet is never taken for one."""

from collections.abc import Mapping

import numpy as np
import pandas as pd

from formulareg.counts.labels import is_positions, range_order, read_ranges
from formulareg.errors import DataError, listing
from formulareg.linalg.arrays import Floats, Mask
from formulareg.render import format_label


def level_scores(labels: pd.Index, nonempty: Mask, given: object, option: str) -> Floats:
    """Return a score for each level that has counts. Empty levels keep their place in the order."""
    if given is None:
        return _default_scores(labels, nonempty, option)[nonempty]
    if isinstance(given, pd.Series) and is_positions(given.index) and len(given) == len(labels):
        given = given if set(labels) == set(given.index) else given.to_numpy()
    if isinstance(given, list | tuple) and any(isinstance(label, str) for label in given):
        given = {label: rank for rank, label in enumerate(given, start=1)}
    if isinstance(given, Mapping | pd.Series):
        by_label = dict(given.items())
        if absent := [label for label in labels[nonempty] if label not in by_label]:
            raise DataError(f"{option} lacks {listing(absent)}. It needs every level.")
        given = [by_label[label] for label in labels[nonempty]]
    try:
        scores = np.asarray(given, dtype=float)
    except (TypeError, ValueError):
        scores = np.array([])
    if scores.shape == nonempty.shape:
        scores = scores[nonempty]
    if scores.shape != (nonempty.sum(),) or not np.isfinite(scores).all() or np.ptp(scores) == 0:
        raise DataError(
            f"{option} must be {len(labels)} numbers, not all equal: one for each of "
            f"{listing(labels)}."
        )
    return scores


def _default_scores(labels: pd.Index, nonempty: Mask, option: str) -> Floats:
    order = np.arange(len(labels))
    ranges = [] if is_positions(labels) else read_ranges(labels)
    is_ordered = isinstance(labels.dtype, pd.CategoricalDtype) and labels.dtype.ordered
    if ranges and all(found.is_single for found in ranges):
        return np.array([found.low for found in ranges])
    if is_ordered:
        order = labels.argsort()
    elif ranges:
        order = range_order(ranges)
    elif nonempty.sum() > 2 and any(isinstance(label, str) for label in labels):
        names = list(map(str, labels))
        if names in (sorted(names), sorted(names, key=str.casefold)):
            raise DataError(
                f"The levels {listing(labels)} are in alphabetical order, which may not be their "
                f"own. Pass {option}=[{listing(labels, most=12)}], rearranged from lowest to "
                "highest, or make the column an ordered pd.Categorical."
            )
    return np.arange(1, len(order) + 1, dtype=float)[np.argsort(order)]


def describe_scores(labels: pd.Index, scores: Floats) -> str:
    """List the levels from lowest to highest, each with its score unless that is its label."""
    pairs = [(format_label(labels[i]), f"{scores[i]:g}") for i in np.argsort(scores, kind="stable")]
    is_own = labels.dtype.kind in "iuf" and np.array_equal(labels, scores)
    shown = [score if is_own else f"{label} ({score})" for label, score in pairs]
    return listing(shown, most=12, quote=False)
