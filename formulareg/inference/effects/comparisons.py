"""Comparisons among estimates, with p-values and intervals adjusted for their number."""

import math
from collections.abc import Callable, Sequence
from typing import NamedTuple

import numpy as np
import pandas as pd

from formulareg.errors import DataError, check_alpha, check_choice, plural
from formulareg.fitting.estimates import Estimates
from formulareg.inference.hypotheses import linear
from formulareg.inference.hypotheses.linear import FunctionEstimates, t_critical
from formulareg.linalg.arrays import Floats, Ints
from formulareg.probability.dunnett import MOST_COMPARISONS, dunnett
from formulareg.probability.multiplicity import (
    ADJUSTMENTS,
    adjust_pvalues,
    tukey_critical,
    tukey_tail,
)
from formulareg.render import format_label

MOST_PAIRS = 2_000_000
_BLOCK_VALUES = 2**20
_CANCELLED = 1e-4  # a difference of variances that is this small a share of them has lost digits
_METHODS = {
    "tukey": "P-values and intervals are adjusted for {} by Tukey's method.",
    "dunnett": "P-values and intervals are adjusted for {} by Dunnett's method.",
    "bonferroni": "P-values and intervals are adjusted for {} by Bonferroni's method.",
    "holm": "P-values are adjusted for {} by Holm's method, and intervals by Bonferroni's.",
    "fdr": "P-values control the false discovery rate over {}; intervals are Bonferroni's.",
    "none": "P-values and intervals are not adjusted for the {}.",
}


class AdjustedTests(NamedTuple):
    """A family of comparisons, with adjusted p-values and the t at the ends of their intervals."""

    found: FunctionEstimates
    pvalues: Floats
    critical: Floats


def pairs_of(count: int, families: int, ref: int | None = None, *, reverse: bool = False) -> Ints:
    """Return the positions of the first and the second of each pair, in two rows."""
    total = families * (math.comb(count, 2) if ref is None else count - 1)
    if not 0 < total <= MOST_PAIRS:
        raise DataError(
            f"There are {total:,} pairs to compare, and there must be from 1 to {MOST_PAIRS:,}. "
            "Choose the levels with at=."
        )
    if ref is None:
        return np.array(np.tril_indices(count, -1) if reverse else np.triu_indices(count, 1))
    pairs = np.array([np.delete(np.arange(count), ref), np.full(count - 1, ref)])
    return pairs[::-1] if reverse else pairs


def pair_labels(levels: Sequence[object] | pd.Index, pairs: Ints, sign: str = "-") -> list[str]:
    """Name each pair, as in ``a - b``."""
    names = [f"({name})" if f" {sign} " in name else name for name in map(format_label, levels)]
    return [f"{names[i]} {sign} {names[j]}" for i, j in pairs.T.tolist()]


def compare_pairs(
    estimates: Estimates, functions: Floats, pairs: Ints, adjust: str, alpha: float
) -> AdjustedTests:
    """Test the differences between pairs of functions of the coefficients."""
    check_choice("adjust", adjust, ("tukey", "dunnett", *ADJUSTMENTS))
    found = _differences(estimates, functions, pairs)
    pairs = pairs[:, ~np.isnan(linear.t_values(found.estimate, found.se) * found.df)]

    def by_dunnett(t: Floats, df: Floats) -> Sequence[Floats]:
        if len(t) > MOST_COMPARISONS:
            raise DataError(
                f"Dunnett's method takes at most {MOST_COMPARISONS:,} comparisons, and there are "
                f'{len(t):,}. Pass adjust="holm".'
            )
        differences = functions[pairs[0], :-1] - functions[pairs[1], :-1]
        covariance = estimates.covariances(estimates.combine(differences).whitened)
        sd = np.sqrt(covariance.diagonal())
        correlation = covariance / np.outer(sd, sd) if sd.all() else np.eye(len(t))
        return dunnett(t, correlation, df, alpha)

    def by_tukey(t: Floats, df: Floats) -> Sequence[Floats]:
        means, pvalues, critical = len(np.unique(pairs)), np.empty(len(t)), np.empty(len(t))
        for one in np.unique(df).tolist():
            pvalues[df == one] = tukey_tail(math.sqrt(2) * np.abs(t[df == one]), means, one)
            critical[df == one] = tukey_critical(alpha, means, one) / math.sqrt(2)
        return pvalues, critical

    return adjusted(found, adjust, alpha, {"tukey": by_tukey, "dunnett": by_dunnett}.get(adjust))


def _differences(estimates: Estimates, functions: Floats, pairs: Ints) -> FunctionEstimates:
    """Evaluate many pairs' differences from the covariance of each function less one of them."""
    first, second = pairs
    shifted = np.nan_to_num(functions - functions[first[0] if len(first) else 0])
    found = estimates.combine(shifted[:, :-1])
    values, covariance = found.estimate + shifted[:, -1], estimates.covariances(found.whitened)
    total = covariance.diagonal()[first] + covariance.diagonal()[second]
    variance = total - 2 * covariance[first, second]
    estimable = found.estimable[first] & found.estimable[second]
    own_df = estimates.df_of(found.whitened)
    df = np.full(len(first), own_df if np.isscalar(own_df) else np.nan)
    result = FunctionEstimates(
        values[first] - values[second], np.sqrt(np.abs(variance)), df, estimable
    )
    # A pair is evaluated by itself if that route is not estimable or cancels, or for its own df.
    is_sound = estimable & (variance > _CANCELLED * total) & np.isscalar(own_df)
    others, step = np.flatnonzero(~is_sound), _BLOCK_VALUES // functions.shape[1]
    for start in range(0, len(others), step):
        some = others[start : start + step]
        direct = linear.evaluate(estimates, functions[first[some]] - functions[second[some]])
        for whole, part in zip(result, direct, strict=True):
            whole[some] = part
    return result


def adjusted(
    found: FunctionEstimates,
    adjust: str,
    alpha: float,
    simultaneous: Callable[[Floats, Floats], Sequence[Floats]] | None = None,
) -> AdjustedTests:
    """Adjust a family of tests. `simultaneous` gives p-values and critical values from t and df."""
    check_alpha(alpha)
    statistic = linear.t_values(found.estimate, found.se)
    pvalues = linear.t_pvalues(statistic, found.df)
    tested = ~np.isnan(pvalues)
    tests = int(np.count_nonzero(tested))
    if adjust == "none" or tests < 2:
        return AdjustedTests(found, pvalues, t_critical(alpha, found.df))
    critical = t_critical(alpha / tests, found.df)
    if simultaneous is None:  # stepwise methods have no intervals of their own
        return AdjustedTests(found, adjust_pvalues(pvalues, adjust), critical)
    pvalues[tested], critical[tested] = simultaneous(statistic[tested], found.df[tested])
    return AdjustedTests(found, pvalues, critical)


def tabulate_families(families: Sequence[AdjustedTests], index: pd.Index) -> pd.DataFrame:
    """Return the estimates frame of several families of comparisons."""
    parts = [(*family.found, family.pvalues, family.critical) for family in families]
    estimate, se, df, estimable, pvalues, critical = map(np.concatenate, zip(*parts, strict=True))
    linear.warn_unless_estimable(estimable, index)
    frame, margin = linear.estimates_frame(estimate, se, df, index), critical * se
    return frame.assign(pvalue=pvalues, lower=estimate - margin, upper=estimate + margin)


def adjustment_notes(
    families: Sequence[AdjustedTests], adjust: str, by: Sequence[str]
) -> list[str]:
    """Say how families of comparisons, one for each cell of `by`, were adjusted."""
    sizes = {int(np.count_nonzero(~np.isnan(family.pvalues))) for family in families}
    if max(sizes) < 2:
        return []
    tests = f"{'up to ' if len(sizes) > 1 else ''}{plural(max(sizes), 'comparison')}"
    within = f" within each {' and '.join(by)}" if by else ""
    return [_METHODS.get(adjust, _METHODS["fdr"]).format(tests + within)]
