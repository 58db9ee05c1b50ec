"""The points under a fitted curve: values, rates or shares, adjusted for the columns held."""

from typing import NamedTuple

import numpy as np
import pandas as pd

from formulareg.fitting.fit import Fit
from formulareg.fitting.glm.fit import GeneralizedFit
from formulareg.linalg.arrays import Floats, Ints
from formulareg.plots.curves import CurvePlan, Curves
from formulareg.render import format_label, format_name

_MOST_BINS, _FEWEST_BINS, _ROWS_IN_A_BIN = 20, 4, 25
_FEWEST_ROWS = 10  # if every value has so many, each gets its own point


class Points(NamedTuple):
    """Points on the scale of the model's mean, each with the number of its curve, or -1.

    They are `pooled` if each is the share of events among several rows. Otherwise `counts` gives
    the number of rows at each, unless those have been repeated.
    """

    x: Floats
    y: Floats
    groups: Ints
    adjusted: bool
    pooled: bool
    counts: Floats | None


def mean_name(fit: Fit, *, at_offset_0: bool = True) -> str:
    """Name what a model's mean is: the response, its rate, or the probability of its event."""
    name, levels = format_name(fit.design.response.name), fit.design.response.levels
    if not isinstance(fit, GeneralizedFit):
        return name
    given = fit.specification
    if given.is_binomial:
        event = f" = {format_label(levels[1])}" if levels else ""
        return f"{'Mean' if given.is_quasi else 'Probability'} of {name}{event}"
    if at_offset_0 and has_rates(fit):
        unit = given.columns.get("exposure", "exp(offset)")
        return f"{name} per unit of {unit.removeprefix('the ').removesuffix(' given')}"
    return name


def has_rates(fit: Fit) -> bool:
    """Tell whether the mean at an offset of 0 is a rate."""
    is_binomial = isinstance(fit, GeneralizedFit) and fit.specification.is_binomial
    return bool(fit.offset_columns) and fit.link.name == "log" and not is_binomial


def points_of(plan: CurvePlan, curves: Curves, *, adjust: bool) -> Points:
    """Return the rows as observed or, to `adjust` them, as far from the curve as from their fit."""
    fit, sample = plan.fit, plan.sample
    exposure = np.exp(fit.offsets(sample)) if has_rates(fit) else 1
    rows = pd.DataFrame(
        {"x": plan.x_values, "group": plan.groups, "observed": fit.observed(sample) / exposure}
    )
    is_shown = (plan.groups >= 0) & ~np.isnan(plan.x_values)
    adjust &= bool(curves.held or plan.by_slopes or (fit.offset_columns and not has_rates(fit)))
    if adjust:
        rows["fitted"], rows["curve"] = fit.fitted / exposure, _curve_at_rows(plan, curves)
        # Where the curve cannot be estimated, there is nothing to adjust a row to.
        adjust = bool(np.isfinite(rows["curve"][is_shown]).all())
    given = fit.specification if isinstance(fit, GeneralizedFit) else None
    pooled = False
    if given and given.is_binomial and not (given.has_trials or given.holds_shares):
        weights = given.weights(sample) * np.ones(len(rows))
        rows, pooled = _shares(rows[is_shown], weights[is_shown], by_value=plan.is_factor), True
    heights = rows["observed"].to_numpy()
    if adjust:
        moved = _moved(fit, heights, rows["fitted"].to_numpy(), rows["curve"].to_numpy())
        adjust = bool(np.nanmax(np.abs(moved - heights), initial=0) > 1e-9 * np.ptp(heights))
        heights = moved
    groups = rows["group"].to_numpy()
    heights, counts = np.where(groups < 0, np.nan, heights), None if pooled else sample.counts()
    return Points(rows["x"].to_numpy(), heights, groups, adjust, pooled, counts)


def _curve_at_rows(plan: CurvePlan, curves: Curves) -> Floats:
    """Return the height of each row's own curve, as it is drawn, at the row's x."""
    heights, means = np.full(len(plan.groups), np.nan), plan.fit.link.inverse(curves.means)
    for group, curve in enumerate(means):
        rows = np.flatnonzero(plan.groups == group)
        heights[rows] = np.interp(plan.x_values[rows], curves.places, curve)
    return heights


@np.errstate(divide="ignore", invalid="ignore")
def _moved(fit: Fit, observed: Floats, fitted: Floats, curve: Floats) -> Floats:
    """Move observations to the curve, keeping their departures from the fitted means.

    A departure is a difference; for a response from 0 up, a ratio; and for a share, an odds ratio.
    So every point stays within the response's range.
    """
    if not isinstance(fit, GeneralizedFit) or fit.specification.family_name == "gaussian":
        return curve + (observed - fitted)
    moved = observed * curve / fitted
    if fit.specification.is_binomial:
        moved /= moved + (1 - observed) * (1 - curve) / (1 - fitted)
    return np.where(observed == fitted, observed, moved)  # as under separation, at 0 or 1


def _shares(rows: pd.DataFrame, weights: Floats, *, by_value: bool) -> pd.DataFrame:
    """Average each group's rows at each value of x, or within bins of it."""
    bins = rows["x"] if by_value else rows.groupby("group")["x"].transform(_bins)
    weighted = rows.drop(columns="group").mul(weights, axis=0).assign(weight=weights)
    sums = weighted.groupby([rows["group"], bins.rename("bin")]).sum()
    return sums.div(sums["weight"], axis=0).reset_index()


def _bins(x_values: "pd.Series[float]") -> "pd.Series[float]":
    """Number runs of about equally many rows, keeping equal values together."""
    if x_values.value_counts().min() >= _FEWEST_ROWS:
        return x_values
    count = min(max(len(x_values) // _ROWS_IN_A_BIN, _FEWEST_BINS), _MOST_BINS)
    return (x_values.rank() - 1) * count // len(x_values)
