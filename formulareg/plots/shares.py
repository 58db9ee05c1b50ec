"""The points over which a generalised linear model's curve is drawn: shares, rates or values."""

from dataclasses import replace

import numpy as np
import pandas as pd

from formulareg.fitting.glm.fit import GeneralizedFit
from formulareg.linalg.arrays import Floats
from formulareg.plots.curves import CurvePlan
from formulareg.render import format_label

_MOST_BINS, _FEWEST_BINS, _ROWS_IN_A_BIN = 20, 4, 25
_FEWEST_ROWS = 10  # if every value has so many, each gets its own point


def observed_means(fit: GeneralizedFit, plan: CurvePlan) -> tuple[str, CurvePlan, Floats, str]:
    """Return the y axis's label, where the points lie, their heights, and a remark on them."""
    given, response, observed = fit.specification, fit.design.response, fit.observed(plan.sample)
    has_offsets = bool(given.columns.keys() - {"trials"})
    if has_offsets and given.link_name == "log" and not given.is_binomial:
        unit = (
            given.columns.get("exposure", "exp(offset)").removeprefix("the ").removesuffix(" given")
        )
        rates = observed / np.exp(fit.offsets(plan.sample))
        return f"{response.name} per unit of {unit}", plan, rates, ""
    remark = "The curve has an offset of 0." * has_offsets
    if not given.is_binomial:
        return response.name, plan, observed, remark
    event = f" = {format_label(response.levels[1])}" if response.levels else ""
    name = f"{'Mean' if given.is_quasi else 'Probability'} of {response.name}{event}"
    if given.has_trials or given.holds_shares:
        return name, plan, observed, remark
    weights = given.weights(plan.sample) * np.ones(len(observed))
    rows = pd.DataFrame({"x": plan.x_values, "y": observed, "group": plan.groups, "n": weights})
    rows = rows[(plan.groups >= 0) & ~np.isnan(plan.x_values)]
    bins = rows["x"] if plan.is_factor else rows.groupby("group")["x"].transform(_bins)
    sums = (
        rows[["x", "y"]]
        .mul(rows["n"], axis=0)
        .assign(n=rows["n"])
        .groupby([rows["group"], bins])
        .sum()
    )
    x_values, shares = (sums[column].to_numpy() / sums["n"].to_numpy() for column in "xy")
    pooled = replace(plan, x_values=x_values, groups=sums.index.get_level_values(0).to_numpy())
    return name, pooled, shares, f"Points are observed shares. {remark}".strip()


def _bins(x_values: "pd.Series[float]") -> "pd.Series[float]":
    """Number runs of about equally many rows, keeping equal values together."""
    if x_values.value_counts().min() >= _FEWEST_ROWS:
        return x_values
    count = min(max(len(x_values) // _ROWS_IN_A_BIN, _FEWEST_BINS), _MOST_BINS)
    return (x_values.rank() - 1) * count // len(x_values)
