"""Adjusted means, and the differences between them."""

import math

import numpy as np
import pandas as pd

from formulareg.errors import DataError, FormularegError, check_alpha, check_choice
from formulareg.fitting.fit import Fit
from formulareg.inference.effects.averaging import grid_index, mean_rows
from formulareg.inference.effects.reference_grid import (
    Grid,
    is_computed,
    read_at,
    reference_grid,
    variable_names,
)
from formulareg.inference.hypotheses import linear
from formulareg.inference.hypotheses.linear import estimates_frame, t_critical
from formulareg.linalg.arrays import Floats, Ints, Mask
from formulareg.probability.multiplicity import (
    ADJUSTMENTS,
    adjust_pvalues,
    tukey_critical,
    tukey_tail,
)
from formulareg.render import format_label

MOST_PAIRS = 2_000_000
_BLOCK_VALUES = 2**20


def _read_factors(
    fit: Fit, factor: object, by: object, at: object
) -> tuple[Grid, list[str], list[str]]:
    """Return the grid, and the variables of the factor and of `by`."""
    design = fit.design
    chosen = read_at(design, at)

    def as_factor(name: str) -> str:
        """Let a number stand for the one factor that is made of it, as age for pd.cut(age, ...)."""
        readers = [key for key in design.factors if name in design.inputs(key)]
        computed = [key for key in readers if is_computed(design, key)]
        is_number = name not in chosen and design.variables.get(name) != "label"
        return computed[0] if is_number and len(computed) == len(readers) == 1 else name

    factors, groups = (
        [as_factor(name) for name in variable_names(design, given, option, or_computed=True)]
        for given, option in [(factor, "factor="), (by, "by=")]
    )
    if not factors or len({*factors, *groups}) < len(factors) + len(groups):
        raise FormularegError("Name one or more factors, and no column twice.")
    grid = reference_grid(fit, chosen, factors + groups)
    for name in (*factors, *groups):
        if name not in chosen and len(grid[name]) == 1:
            raise FormularegError(
                f"{name} is not a factor in this model. Choose its values, as in "
                f"at={{{name!r}: [...]}}, or write C({name}) in the formula."
            )
    return grid, factors, groups


def emmeans(fit: Fit, factor: object, by: object, at: object, alpha: float) -> pd.DataFrame:
    """Tabulate the mean of each level, with the other variables held on the reference grid."""
    fit.refuse_if_absorbed("emmeans()")
    grid, factors, groups = _read_factors(fit, factor, by, at)
    matrix = np.pad(mean_rows(fit, grid, groups + factors), [(0, 0), (0, 1)])
    return linear.tabulate(fit.estimates, matrix, grid_index(grid, groups + factors), alpha=alpha)


def pairwise(
    fit: Fit, factor: object, by: object, at: object, adjust: str, alpha: float
) -> pd.DataFrame:
    """Tabulate the differences between adjusted means. Each cell of `by` is a family of tests."""
    check_choice("adjust", adjust, ("tukey", *ADJUSTMENTS))
    check_alpha(alpha)
    grid, factors, groups = _read_factors(fit, factor, by, at)
    levels, families = (math.prod(len(grid[name]) for name in names) for names in (factors, groups))
    if not 0 < (count := families * math.comb(levels, 2)) <= MOST_PAIRS:
        raise DataError(
            f"There are {count:,} pairs to compare, and there must be from 1 to {MOST_PAIRS:,}. "
            "Choose the levels with at=."
        )
    means = fit.by_coefficient(mean_rows(fit, grid, groups + factors))
    pairs = np.array(np.triu_indices(levels, 1))
    parts = [_differences(fit, family, pairs) for family in np.split(means, families)]
    estimate, se, estimable = map(np.concatenate, zip(*parts, strict=True))

    names = [format_label(level) for level in grid_index(grid, factors)]
    names = [f"({name})" if " - " in name else name for name in names]
    labels = np.array([f"{names[i]} - {names[j]}" for i, j in pairs.T.tolist()], dtype=object)
    key = "contrast_" if "contrast" in groups else "contrast"
    index = grid_index({**grid, key: labels}, [*groups, key])
    frame = estimates_frame(estimate, se, fit.estimates.df, index, alpha=alpha)
    linear.warn_unless_estimable(estimable, index)
    tests = frame[["statistic", "pvalue"]].to_numpy().T.reshape(2, families, -1)
    adjusted = [
        _adjusted(t, p, pairs, fit.estimates.df, adjust, alpha) for t, p in zip(*tests, strict=True)
    ]
    margin = se * np.repeat([critical for _, critical in adjusted], len(labels))
    pvalues = np.concatenate([family for family, _ in adjusted])
    return frame.assign(pvalue=pvalues, lower=estimate - margin, upper=estimate + margin)


def _differences(fit: Fit, means: Floats, pairs: Ints) -> tuple[Floats, Floats, Mask]:
    """Return pairs' differences, their standard errors, and which are estimable."""
    found, (first, second) = fit.estimates.combine(means - means[0]), pairs
    covariance = fit.estimates.covariances(found.whitened)
    total = covariance.diagonal()[first] + covariance.diagonal()[second]
    variance = total - 2 * covariance[first, second]
    estimate, se = found.estimate[first] - found.estimate[second], np.sqrt(np.abs(variance))
    estimable = found.estimable[first] & found.estimable[second]
    # Where differences from the first level are not estimable or cancel, test the pair directly.
    doubtful = np.flatnonzero(~(estimable & (variance > 1e-4 * total)))
    step = _BLOCK_VALUES // means.shape[1]
    for start in range(0, len(doubtful), step):
        some = doubtful[start : start + step]
        direct = linear.evaluate(
            fit.estimates, np.pad(means[first[some]] - means[second[some]], [(0, 0), (0, 1)])
        )
        estimate[some], se[some], estimable[some] = direct[0], direct[1], direct[3]
    return estimate, se, estimable


def _adjusted(
    statistic: Floats, pvalues: Floats, pairs: Ints, df: float, adjust: str, alpha: float
) -> tuple[Floats, float]:
    """Return a family's adjusted p-values, and the critical value of its intervals."""
    tested = ~np.isnan(pvalues)
    tests = int(np.count_nonzero(tested))
    if adjust == "none" or tests < 2:
        return pvalues, float(t_critical(alpha, df))
    if adjust != "tukey":  # stepwise methods have no intervals of their own
        return adjust_pvalues(pvalues, adjust), float(t_critical(alpha / tests, df))
    means = len(np.unique(pairs[:, tested]))
    return (
        tukey_tail(math.sqrt(2) * np.abs(statistic), means, df),
        tukey_critical(alpha, means, df) / math.sqrt(2),
    )
