"""A plot of adjusted means, with their intervals."""

import numpy as np
import pandas as pd
from matplotlib.axes import Axes

from formulareg.errors import DataError
from formulareg.inference.effects.averaging import grid_index
from formulareg.inference.effects.means import AdjustedMeans, emmeans
from formulareg.plots.curves import MOST_CURVES
from formulareg.plots.points import mean_name
from formulareg.render.axes import (
    add_remark,
    axes,
    colors,
    dodged,
    set_labels,
    set_levels,
    value_label,
)
from formulareg.render.formatting import format_level
from formulareg.render.legend import add_legend

_MOST_JOINED = 40  # levels; lines across more of them would be a thicket


def plot_emmeans(means: AdjustedMeans, offset: float | None, alpha: float, ax: Axes | None) -> Axes:
    """Draw the first factor's levels along x, in a colour for each cell of the other factors."""
    means.fit.refuse_if_absorbed("plot_emmeans()")
    along, *others = means.factors
    split, levels = means.by + others, grid_index(means.grid, [along])
    cells = grid_index(means.grid, split) if split else pd.Index([None])
    if len(cells) > MOST_CURVES:
        raise DataError(
            f"by= makes {len(cells):,} sets of means, and the limit is {MOST_CURVES}. Choose "
            "levels with at=."
        )
    if not (levels.is_unique and cells.is_unique):
        raise DataError("at= has a value twice. Give each one once.")
    table = emmeans(means, False, offset, alpha)
    found = table.index.to_frame(index=False)
    places = levels.get_indexer(pd.Index(found[along]))
    groups = np.zeros(len(table), dtype=np.intp)
    if split:
        groups = cells.get_indexer(found.set_index(split).index)
    values = np.full((3, len(cells), len(levels)), np.nan)
    values[:, groups, places] = table[["estimate", "lower", "upper"]].to_numpy(float).T

    ax = axes(ax)
    set_levels(ax, levels)
    size = float(np.clip(45 / np.sqrt(len(table)), 2.5, 7))
    # Lines show an interaction, as a departure from parallel. One set of means has none to show.
    style = "-" if split and len(levels) <= _MOST_JOINED else "none"
    keys, shifts = [], dodged(len(cells), min(0.1 * len(cells), 0.6))
    for (estimate, *ends), color, shift in zip(
        values.swapaxes(0, 1), colors(len(cells)), shifts, strict=True
    ):
        across = np.arange(len(levels)) + shift
        ax.vlines(across, *ends, color=color, linewidth=size / 3.5)
        keys += ax.plot(across, estimate, "o", color=color, ms=size, ls=style, linewidth=0.9)
    ax.grid(axis="y", alpha=0.25, linewidth=0.6)
    ax.set_axisbelow(True)
    set_labels(ax, x=along, y=_scale_name(means, offset))
    add_remark(ax, _remark(means, table, offset, alpha))
    if split:
        add_legend(ax, keys, map(value_label, cells), title=tuple(split))
    return ax


def _scale_name(means: AdjustedMeans, offset: float | None) -> str:
    fit = means.fit
    if means.back_transform:
        read = [name.label for name in fit.design.formula.response.names]
        columns = [name for name in read if name in fit.design.variables]
        return columns[0] if len(columns) == 1 else f"{fit.design.response.name}, transformed back"
    name = mean_name(fit, at_offset_0=means.offsets.of_means(offset)[0] == 0)
    return name if fit.link_for(means.scale) is fit.link else f"{name} ({fit.link.name} scale)"


def _remark(means: AdjustedMeans, table: pd.DataFrame, offset: float | None, alpha: float) -> str:
    kind = "medians" if means.back_transform == "median" else "means"
    has_intervals = bool(table["se"].notna().any())
    intervals = f", with {format_level(alpha)} confidence intervals" * has_intervals
    sentences = [f"Adjusted {kind}{intervals}.", *means.notes(), *means.offsets.of_means(offset)[1]]
    if missing := table["estimate"].isna().sum():
        sentences.append(f"{missing:,} of the {kind} cannot be estimated.")
    return " ".join(sentences)
