"""Adjusted means, the differences between them, and other contrasts."""

import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any, Self

import numpy as np
import pandas as pd

from formulareg.errors import FormularegError, check_choice, listing
from formulareg.fitting.fit import Fit
from formulareg.inference.effects import comparisons, contrasts
from formulareg.inference.effects.averaging import grid_index, mean_rows
from formulareg.inference.effects.comparisons import AdjustedTests
from formulareg.inference.effects.offsets import Offsets
from formulareg.inference.effects.reference_grid import held_variables, reference_grid
from formulareg.inference.effects.scales import Scale, read_scale, scale_notes
from formulareg.inference.effects.variables import (
    Grid,
    factor_made_of,
    read_at,
    variable_names,
    written,
)
from formulareg.inference.effects.weighting import Weighting, weighting_of
from formulareg.inference.hypotheses import linear
from formulareg.linalg.arrays import Floats, Ints, Mask
from formulareg.probability.multiplicity import ADJUSTMENTS
from formulareg.render import ResultFrame, format_label


@dataclass(frozen=True, eq=False)
class AdjustedMeans:
    """The means of the cells of `factors` within each cell of `by`, on a reference grid.

    `chosen` holds the values from ``at=``. `scale` is the option, and `back` the way to it.
    """

    fit: Fit
    factors: list[str]
    by: list[str]
    chosen: Grid
    offsets: Offsets
    grid: Grid
    weighting: Weighting
    scale: str
    back: Scale | None
    back_transform: str | None

    @classmethod
    def of(
        cls,
        fit: Fit,
        factor: object,
        by: object,
        at: object,
        weights: str,
        scale: str,
        back_transform: str | None,
    ) -> Self:
        """Read the options that `emmeans`, `pairwise` and `contrast` share."""
        offsets, at = Offsets.taken_from(fit, at)
        design, chosen = fit.design, read_at(fit.design, at)
        factors, groups = (
            [
                name if name in chosen else factor_made_of(design, name)
                for name in variable_names(design, given, option, or_computed=True)
            ]
            for given, option in [(factor, "factor="), (by, "by=")]
        )
        focus = groups + factors
        if not factors or len(set(focus)) < len(focus):
            raise FormularegError("Name one or more factors, and no column twice.")
        grid = reference_grid(fit, chosen, focus)
        for name in focus:
            if name not in chosen and len(grid[name]) == 1:
                raise FormularegError(
                    f"{name} is not a factor in this model. Choose its values, as in "
                    f"at={{{name!r}: [...]}}, or write C({name}) in the formula."
                )
        weighting = weighting_of(fit, grid, focus, chosen, weights)
        back = read_scale(fit, scale, back_transform)
        return cls(
            fit, factors, groups, chosen, offsets, grid, weighting, scale, back, back_transform
        )

    @property
    def levels(self) -> pd.Index:
        """The cells of the factors."""
        return grid_index(self.grid, self.factors)

    @property
    def families(self) -> int:
        """The number of cells of `by`."""
        return math.prod(len(self.grid[name]) for name in self.by)

    def rows(self) -> Floats:
        """Return the linearised means on the scale of the link, with no offset."""
        return mean_rows(self.fit, self.grid, self.by + self.factors, self.weighting)

    def notes(self) -> list[str]:
        """Say what was averaged over and with what weights, and where the rest was held."""
        weighting, equal, held = self.weighting, [], []
        for name in held_variables(self.fit.design, self.grid, self.by + self.factors):
            values = self.grid[name]
            if len(values) == 1:
                mean = "" if name in self.chosen else " (its mean)"
                held.append(f"{name} = {written(values)}{mean}")
            elif name not in weighting.proportional:
                equal.append(f"{name} = {written(values)}" if name in self.chosen else name)
        proportional = [name for name in weighting.proportional if len(self.grid[name]) > 1]
        sentences = {
            "Averaged with equal weights over {}.": equal,
            "Averaged over {}, in proportion to the data.": proportional,
            "Only the levels that occur together count: {}.": [
                f"{inner} is nested in {' and '.join(outer)}"
                for inner, outer in weighting.nesting.items()
            ],
            "Held at {}.": held,
        }
        return [
            sentence.format(listing(names, most=12, quote=False))
            for sentence, names in sentences.items()
            if names
        ]


def emmeans(means: AdjustedMeans, letters: bool, offset: float | None, alpha: float) -> ResultFrame:
    """Tabulate the mean of each level."""
    fit, back = means.fit, means.back
    rows, offset_notes = _with_offset(means, offset, "emmeans()")
    occurs = ~np.isnan(rows[:, -1])
    index = grid_index(means.grid, means.by + means.factors)[occurs]
    frame = linear.tabulate(fit.estimates, rows[occurs], index, alpha=alpha)
    notes = means.notes() + offset_notes
    if back:
        estimate, se, df = frame[["estimate", "se", "df"]].to_numpy(float).T
        found = back.interval(estimate, se, linear.t_critical(alpha, df))
        frame[["estimate", "se", "lower", "upper"]] = np.transpose(found)
        kind = {"median": "medians", "mean": "means (by smearing)", None: "means"}
        notes.append(
            f"These {kind[means.back_transform]} are transformed back from the scale of "
            f"{back.name}, on which they were averaged and are tested against 0."
        )
    else:
        notes += scale_notes(fit, means.scale)
    if letters:
        frame["group"] = _letters(means, rows, frame["estimate"].to_numpy(), alpha)
        within = f" within each {' and '.join(means.by)}" if means.by else ""
        notes.append(
            f"Means that share a letter{within} are not shown to differ by Tukey's method at "
            f"{alpha:g}, which does not show them to be equal."
        )
    return linear.described(frame, fit, f"Adjusted means by {_named(means)}", notes, alpha)


def _named(means: AdjustedMeans) -> str:
    return " and ".join(means.factors)


def _with_offset(
    means: AdjustedMeans, offset: float | None, purpose: str
) -> tuple[Floats, list[str]]:
    """Return the means themselves, which unlike their differences need an intercept and offset."""
    means.fit.refuse_if_absorbed(purpose)
    rows, (known, notes) = means.rows(), means.offsets.of_means(offset)
    rows[:, -1] += known
    return rows, notes


def _letters(means: AdjustedMeans, rows: Floats, estimates: Floats, alpha: float) -> list[str]:
    """Give letters to the means that occur; none to one that is not estimable."""
    values = np.full(len(rows), np.nan)
    values[~np.isnan(rows[:, -1])] = estimates
    letters = np.full(len(rows), "", dtype=object)
    for family in np.split(np.arange(len(rows)), means.families):
        known = family[~np.isnan(values[family])]
        letters[known] = "a"
        if len(known) > 1:
            pairs = comparisons.pairs_of(len(known), means.families)
            tests = comparisons.compare_pairs(
                means.fit.estimates, rows[known], pairs, "tukey", alpha
            )
            ranks = values[known].argsort(kind="stable").argsort()
            letters[known] = contrasts.compact_letters(ranks, pairs[:, tests.pvalues < alpha])
    return list(letters[~np.isnan(rows[:, -1])])


def pairwise(
    means: AdjustedMeans, ref: object, reverse: bool, adjust: str | None, alpha: float
) -> ResultFrame:
    """Tabulate differences between adjusted means. Each cell of `by` is a family of tests."""
    if ref is None and adjust == "dunnett":
        first = means.levels.tolist()[0]
        raise FormularegError(f"Dunnett's method needs a control level, as in ref={first!r}.")
    control = None if ref is None else contrasts.level_position(means.levels, ref, "ref=")
    pairs = comparisons.pairs_of(len(means.levels), means.families, control, reverse=reverse)
    default = "tukey" if ref is None else "dunnett"
    return _pairs(means, pairs, default if adjust is None else adjust, alpha)


def _pairs(means: AdjustedMeans, pairs: Ints, adjust: str, alpha: float) -> ResultFrame:
    families, ratio, notes = _compared(means, differences=True)
    absent = np.isnan(families[:, :, -1])
    occurs = ~(absent[:, pairs[0]] | absent[:, pairs[1]])
    tests = [
        comparisons.compare_pairs(means.fit.estimates, rows, pairs[:, some], adjust, alpha)
        for rows, some in zip(families, occurs, strict=True)
    ]
    labels = comparisons.pair_labels(means.levels, pairs, "/" if ratio else "-")
    title = f"{'Ratios' if ratio else 'Differences'} between levels of {_named(means)}"
    return _table(means, tests, labels, occurs, ratio, adjust, title, notes, alpha)


def contrast(means: AdjustedMeans, given: Any, adjust: str, alpha: float) -> ResultFrame:
    """Tabulate weighted sums of adjusted means. Each cell of `by` is a family of tests."""
    check_choice("adjust", adjust, ADJUSTMENTS)
    levels, order = means.levels, []
    shown = listing(list(map(format_label, levels)), most=12, quote=False)
    if isinstance(given, str) and given in ("poly", "consecutive") and len(levels) < 2:
        raise FormularegError(f"{given!r} contrasts need two or more levels. Give more in at=.")
    if isinstance(given, str) and given == "consecutive":
        return _pairs(means, np.arange(len(levels) - 1) + np.array([[1], [0]]), adjust, alpha)
    if isinstance(given, str) and given == "poly":
        _check_ordered(means)
        named = contrasts.polynomial_contrasts(len(levels))
        order = [f"The levels are taken as equally spaced, in the order {shown}."]
    else:
        named = contrasts.stated_contrasts(given, levels)
        if not all(isinstance(one, Mapping | pd.Series) for _, one in given.items()):
            order = [f"A list of weights is taken in the order {shown}."]
    weights = np.array(list(named.values()))
    sum_to_zero = np.abs(weights.sum(axis=1)) <= 1e-12 * np.abs(weights).sum(axis=1)
    families, ratio, notes = _compared(means, differences=bool(sum_to_zero.all()))
    occurs = np.isnan(families[:, :, -1]) @ np.abs(weights.T) == 0
    tests = []
    for rows, some in zip(np.nan_to_num(families), occurs, strict=True):
        # Taking out one mean first keeps the digits of a contrast among large means.
        functions = weights @ (rows - rows[0]) + np.outer(
            weights.sum(axis=1) * ~sum_to_zero, rows[0]
        )
        found = linear.evaluate(means.fit.estimates, functions[some])
        tests.append(comparisons.adjusted(found, adjust, alpha))
    if not sum_to_zero.all():
        others = [name for name, is_zero in zip(named, sum_to_zero, strict=True) if not is_zero]
        notes.append(f"The weights of {listing(others)} do not add up to 0.")
    if ratio and not np.allclose(np.abs(weights).sum(axis=1), 2):
        notes.append("Where the positive weights add up to k, the ratio is raised to the power k.")
    title = f"Contrasts among levels of {_named(means)}"
    return _table(means, tests, list(named), occurs, ratio, adjust, title, order + notes, alpha)


def _check_ordered(means: AdjustedMeans) -> None:
    """Refuse a trend over levels whose order is only that of the alphabet."""
    design, (name, *others), levels = means.fit.design, means.factors, means.levels.tolist()
    if others:
        raise FormularegError('"poly" contrasts take one factor. Give the others as by=.')
    is_text = name in design.prototypes and design.prototypes[name].is_text
    is_stated = name in means.chosen or any(
        "levels" in key for key in design.factors if name in design.inputs(key)
    )
    if is_text and not is_stated and len(levels) > 2:
        raise FormularegError(
            f"A trend needs the levels' order, and {name} is plain text. List them from first to "
            f"last, as in at={{{name!r}: {levels[:8]!r}}}, or make the column a pd.Categorical."
        )


def _compared(means: AdjustedMeans, *, differences: bool) -> tuple[Floats, Scale | None, list[str]]:
    """Return the means by family, on the scale of comparison; the way to ratios, if any; notes."""
    fit, back = means.fit, means.back
    ratio = back if back and back.ratio and differences else None
    if ratio:
        rows = means.rows()
        notes = [
            f"Each estimate is {'an' if str(ratio.ratio)[0] in 'aeiou' else 'a'} {ratio.ratio}, "
            f"transformed back from the scale of {ratio.name} and tested against 1."
        ]
    elif back or not differences:
        rows, notes = _with_offset(means, None, "A comparison that depends on the intercept")
        if back:
            rows = back.means(fit, rows)
            notes.append(
                f"Means are transformed back from the scale of {back.name}, then compared."
            )
    else:
        rows, notes = means.rows(), []
    notes += [] if back else scale_notes(fit, means.scale)
    return rows.reshape(means.families, len(means.levels), -1), ratio, notes


def _table(
    means: AdjustedMeans,
    tests: Sequence[AdjustedTests],
    labels: list[str],
    occurs: Mask,
    ratio: Scale | None,
    adjust: str,
    title: str,
    notes: list[str],
    alpha: float,
) -> ResultFrame:
    key = "contrast_" if "contrast" in means.by else "contrast"
    index = grid_index({**means.grid, key: np.array(labels, dtype=object)}, [*means.by, key])
    frame = comparisons.tabulate_families(tests, index[occurs.ravel()])
    notes = [*means.notes(), *notes, *comparisons.adjustment_notes(tests, adjust, means.by)]
    return linear.described(ratio.ratios(frame) if ratio else frame, means.fit, title, notes, alpha)
