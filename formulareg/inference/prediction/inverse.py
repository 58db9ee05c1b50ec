"""Inverse prediction: the x at which a fit reaches some y.

The interval is the set of x whose band holds y. For a straight line that is Fieller's interval.
"""

import math
from collections.abc import Iterator
from dataclasses import dataclass, replace
from functools import partial
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from formulareg.errors import FormularegError, check_alpha, listing, quietly, warn
from formulareg.fitting.fit import Fit
from formulareg.fitting.satterthwaite import df_gain
from formulareg.inference.effects.averaging import grid_index
from formulareg.inference.effects.means import AdjustedMeans
from formulareg.inference.effects.variables import read_at, variable_names
from formulareg.inference.hypotheses import linear
from formulareg.inference.prediction.crossings import Trace, crossings, trace
from formulareg.inference.prediction.readings import Readings, column_to_find, fitted_range
from formulareg.linalg.arrays import Floats, Ints
from formulareg.render import ResultFrame, format_label, result_frame

# What may be remarked on. Each is also a warning, but for the last two.
_NEVER = "The fit never reaches {y} = {}, so the estimate is NaN."
_SEVERAL = "The fit reaches {y} = {} more than once, and there is a row for each {x}."
_UNBOUNDED = (
    "For {y} = {} the interval is unbounded: the band holds that value as far as {x} can go."
)
_SPLIT = "For {y} = {} the interval has a gap, in which the band does not hold that value."
_ELSEWHERE = "The fit also reaches {y} = {} outside the fitted range of {x}."
_BEYOND = "For {y} = {} the estimate is outside the fitted range of {x}."


class _Row(NamedTuple):
    """One solution for the reading at some position."""

    reading: int
    estimate: float
    lower: float
    upper: float
    remarks: list[str]


@dataclass(frozen=True, eq=False)
class _Band:
    """The fit along `x` in one cell of ``by=``, with a band for each reading."""

    means: AdjustedMeans
    x: str
    cell: int
    readings: Readings
    alpha: float

    def at(self, places: Floats) -> linear.FunctionEstimates:
        """Evaluate the fit, on the scale of its link."""
        rows = replace(self.means, grid=self.means.grid | {self.x: places}).rows()
        own = rows[self.cell * len(places) : (self.cell + 1) * len(places)]
        return linear.evaluate(self.means.fit.estimates, own)

    def excess(self, fitted: linear.FunctionEstimates, side: int, which: Ints) -> Floats:
        """Return the height above some readings of the fit, or of the band's edge on one `side`."""
        above = fitted.estimate - self.readings.targets[which]
        if not side:
            return above
        noise = self.readings.noise[which]
        critical = linear.t_critical(self.alpha, self.df(fitted, noise))
        return np.asarray(above + side * critical * np.sqrt(fitted.se**2 + noise))

    def df(self, fitted: linear.FunctionEstimates, noise: Floats) -> Floats | float:
        """Return the band's degrees of freedom, which vary along it if they are Satterthwaite's."""
        estimates = self.means.fit.estimates
        if estimates.covariance.moments is None:
            return estimates.df
        noise = noise if np.ptp(noise) else noise[:1]  # equal readings share their quantiles
        return np.asarray(np.fmin(fitted.df * df_gain(fitted.se**2, noise), estimates.df))

    def crossings(
        self, places: Floats, side: int, largest_jump: float = math.inf
    ) -> tuple[list[Floats], Floats]:
        """Return where each reading is reached, and the `excess` at the first place."""
        on_grid, every = self.at(places), np.arange(len(self.readings.targets))
        found = crossings(
            lambda x, which: self.excess(self.at(x), side, which),
            lambda which: self.excess(on_grid, side, which[:, None]),
            places,
            len(every),
        )
        kept = found.jumps <= largest_jump
        by_reading = np.split(found.places[kept], np.searchsorted(found.which[kept], every[1:]))
        return by_reading, self.excess(self.at(places[:1]), side, every)

    def solutions(self, low: float, high: float) -> Iterator[_Row]:
        """Yield the rows of every reading, given the fitted range."""
        curve = trace(lambda places: self.at(places).estimate, low, high)
        if not curve.rounding:
            raise FormularegError(f"The fit is flat along {self.x}, so it cannot be inverted.")
        roots, _ = self.crossings(curve.places, 0, curve.rounding)
        # Far out a variance may overflow, and with no residuals there is none.
        places = curve.places[np.isfinite(self.at(curve.places).se)]
        (lower, under), (upper, over) = (
            self.crossings(places if len(places) else curve.places, side) for side in (-1, 1)
        )
        for j, target in enumerate(self.readings.targets):
            if math.isnan(target):
                yield _Row(j, math.nan, math.nan, math.nan, [])
                continue
            ends = sorted([*lower[j], *upper[j]])
            ends = [curve.domain[0], *ends] if under[j] <= 0 < over[j] else ends
            ends = [*ends, curve.domain[1]] if len(ends) % 2 else ends
            pieces = list(zip(ends[::2], ends[1::2], strict=True))
            yield from _rows(j, target, roots[j].tolist(), pieces, curve, (low, high))

    def errors(self, rows: list[_Row], low: float, high: float) -> Floats:
        """Return the estimates' standard errors by the delta method, and below them their df."""
        x, result = np.array([row.estimate for row in rows]), np.full((2, len(rows)), np.nan)
        known = np.flatnonzero(~np.isnan(x))
        if len(known):
            x, noise = x[known], self.readings.noise[[rows[j].reading for j in known]]
            size = np.abs(x).clip(low if low > 0 else 1e-3 * (high - low), high - low)
            # The step is towards the middle of the data, where the curve is surely defined.
            moved = x + np.copysign(1e-7 * size + 1e-12 * np.abs(x), (low + high) / 2 - x)
            here = self.at(x)
            slope = (self.at(moved).estimate - here.estimate) / (moved - x)
            result[0, known] = np.sqrt(here.se**2 + noise) / np.abs(slope)
            result[1, known] = self.df(here, noise)
        return result


def _rows(
    reading: int,
    target: float,
    roots: list[float],
    pieces: list[tuple[float, float]],
    curve: Trace,
    fitted: tuple[float, float],
) -> Iterator[_Row]:
    """Choose a reading's roots, and give each the pieces of the interval that belong to it.

    Roots in the fitted range come before those outside it. What lies beyond a turn or a pole
    outside that range belongs to another branch of the curve, of which the data say nothing.
    """
    slack = 1e-9 * (fitted[1] - fitted[0])

    def meets(piece: tuple[float, float], span: tuple[float, float]) -> bool:
        return piece[0] - slack <= span[1] and span[0] <= piece[1] + slack

    on_branch = [root for root in roots if meets((root, root), curve.branch)]
    distinct = [x for j, x in enumerate(on_branch) if not j or x - on_branch[j - 1] > slack]
    inside = [root for root in distinct if meets((root, root), fitted)]
    chosen = inside or distinct
    centres = chosen or [curve.nearest(target)]
    rootless = [one for one in pieces if not any(meets(one, (x, x)) for x in centres)]
    tails = [one for one in rootless if {*one} & {*curve.branch} & {*curve.domain}]
    for centre in centres:
        own = {piece for piece in pieces if meets(piece, (centre, centre))}
        own |= {piece for piece in rootless if meets(piece, fitted)}
        if any(math.isinf(end) for piece in own for end in piece):
            own.update(tails)  # a slope that may be 0 may have either sign
        lower = min((piece[0] for piece in own), default=math.nan)
        upper = max((piece[1] for piece in own), default=math.nan)
        applies = {
            _NEVER: not chosen,
            _SEVERAL: len(chosen) > 1,
            _UNBOUNDED: lower == curve.domain[0] or upper == curve.domain[1],
            _SPLIT: len(own) > 1,
            _ELSEWHERE: len(chosen) < len(distinct),
            _BEYOND: bool(chosen) and not inside,
        }
        remarks = [remark for remark in applies if applies[remark]]
        yield _Row(reading, centre if chosen else math.nan, lower, upper, remarks)


def inverse_predict(
    fit: Fit, readings: Readings, x: object, by: object, at: Any, alpha: float
) -> ResultFrame:
    """Tabulate the x at which the fit reaches each reading, within each cell of `by`."""
    fit.refuse_if_absorbed("inverse_predict()")
    check_alpha(alpha)
    chosen = read_at(fit.design, at)
    groups = variable_names(fit.design, by, "by=", or_computed=True)
    name = column_to_find(fit.design, x, [*chosen, *groups])
    groups += [one for one in chosen if len(chosen[one]) > 1 and one not in groups]
    low, high = fit.source.reduce(partial(fitted_range, name), _widest)
    means = AdjustedMeans.of(
        fit, name, groups, {**(at or {}), name: [low, high]}, "equal", "link", None
    )
    if low == high or not linear.evaluate(fit.estimates, means.rows()).estimable.all():
        raise FormularegError(
            f"The fit cannot be estimated along {name} with the other columns held, since some "
            "coefficients are aliased or infinite. Choose values with at=, or drop those terms."
        )
    rows, cells, errors = list[_Row](), list[int](), []
    with np.errstate(all="ignore"), quietly():
        for cell in range(means.families):
            band = _Band(means, name, cell, readings, alpha)
            found = list(band.solutions(low, high))
            rows, cells = rows + found, cells + [cell] * len(found)
            errors.append(band.errors(found, low, high))

    index = readings.labels[[row.reading for row in rows]]
    if means.by:
        labels = grid_index(means.grid, means.by)[cells].to_frame()
        index = pd.MultiIndex.from_arrays([*(labels[one] for one in labels), index])
    se, df = np.hstack(errors)
    estimate, lower, upper = np.array([(row.estimate, row.lower, row.upper) for row in rows]).T
    columns = {"estimate": estimate, "se": se, "statistic": np.nan, "df": df, "pvalue": np.nan}
    frame = pd.DataFrame(columns | {"lower": lower, "upper": upper}, index)
    return result_frame(
        frame,
        f"Inverse prediction of {name}",
        notes=[*readings.notes, *means.notes(), *_remarks(rows, readings.labels, name)],
        facts=linear.table_facts(fit),
        alpha=alpha,
        shown=frame[["estimate", "se", "lower", "upper"]],
    )


def _widest(ranges: list[tuple[float, float]]) -> tuple[float, float]:
    return float(np.nanmin(ranges)), float(np.nanmax(ranges))


def _remarks(rows: list[_Row], readings: pd.Index, x: str) -> Iterator[str]:
    """Yield a note on each kind of trouble, and warn of it."""
    for remark in (_NEVER, _SEVERAL, _UNBOUNDED, _SPLIT, _ELSEWHERE, _BEYOND):
        if positions := [row.reading for row in rows if remark in row.remarks]:
            values = [f"{value:.6g}" for value in readings[positions].unique()]
            note = remark.format(listing(values, quote=False), y=format_label(readings.name), x=x)
            if remark not in (_ELSEWHERE, _BEYOND):
                warn(note)
            yield note
