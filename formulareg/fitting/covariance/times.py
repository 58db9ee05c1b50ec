"""Place rows in time, in whole steps, for the covariances that allow for autocorrelation."""

import re
from dataclasses import replace

import numpy as np
import pandas as pd

from formulareg.data.variable import Variable, values_of
from formulareg.design.sample import Sample
from formulareg.errors import DataError, FormularegError
from formulareg.linalg.arrays import Floats, Ints

_CALENDAR_SLACK = 1.15  # a month may be this much longer than another
_LEAST_REGULAR = 0.1  # the share of the gaps that must be the shortest, for that to be the step
_TIMES = ("date", "duration")
# What the year is multiplied by, the greatest value of the last part, and the remedy.
_DIGITS_OF_DATES = (
    (10, 4, "4 * year + quarter"),
    (100, 12, 'pd.to_datetime(..., format="%Y%m"), or 12 * year + month'),
    (100, 53, "the date on which each week starts"),
    (10_000, 31, 'pd.to_datetime(..., format="%Y%m%d")'),
)


def with_time(sample: Sample, kind: str) -> Sample:
    """Return the rows with any dates of their index as their time, unless they have one."""
    if "time" in sample.extras:
        return sample
    index = sample.all_index
    levels = index.levels if isinstance(index, pd.MultiIndex) else [index]
    dated = [i for i, one in enumerate(levels) if Variable("", values_of(one[:1])).kind in _TIMES]
    if len(dated) == 1:
        dates = index.get_level_values(dated[0])
        time = Variable(str(dates.name or "the index"), values_of(dates))
        if len(sample.among_used(time.missing)):
            raise DataError("Some dates of the index are missing. Leave those rows out.")
        return replace(sample, extras=sample.extras | {"time": time})
    is_panel = len(levels) > 1 or kind == "DK" or sample.absorbed or "panel" in sample.extras
    if is_panel or _may_be_times_out_of_order(index):
        example = f'cov_type="{kind}", time="year"'
        if kind == "HAC":
            example += ', panel="firm". For one series in order, pass time=range(len(data))'
        raise FormularegError(
            f"{kind} errors need each row's time here, since the order of the rows may not give "
            f"it. Pass time=, as in {example}."
        )
    return sample


def _may_be_times_out_of_order(index: pd.Index) -> bool:
    """Tell whether named numbers such as years, or text such as 2020-01, repeat or are unsorted."""
    is_named_number = index.name is not None and pd.api.types.is_numeric_dtype(index)
    return bool(is_named_number or re.match(r"\d{4}-\d\d", str(index[0]))) and not (
        index.is_unique and (index.is_monotonic_increasing or index.is_monotonic_decreasing)
    )


def ticks(name: str, times: pd.Index) -> Floats:
    """Return distinct times as numbers. Days that are all weekdays are counted in weekdays."""
    variable = Variable(name, values_of(times))
    if variable.kind == "date":
        days = variable.times.tz_localize(None).to_numpy().astype("datetime64[D]")
        if len(np.unique(days)) == len(days) and np.is_busday(days).all():
            return np.asarray(np.busday_count(days.min(), days), dtype=float)
    if variable.kind in _TIMES:
        counts = variable.times.asi8
        return np.asarray(counts - counts.min(), dtype=float)
    if variable.kind == "label" or len(variable.not_finite):
        raise DataError(
            f"time= must hold finite numbers, dates or periods, and {name} does not. Convert it, "
            "as with pd.to_datetime or pd.PeriodIndex."
        )
    _refuse_digits_of_dates(name, variable.numbers)
    return variable.numbers


def _refuse_digits_of_dates(name: str, numbers: Floats) -> None:
    """Refuse numbers such as 202012 and 202101, between which there would seem to be a gap."""
    for scale, most, remedy in _DIGITS_OF_DATES:
        for digits in (numbers, np.round(numbers * scale, 6)):  # 202012, or 2020.12
            if digits.min() < 1800 * scale or digits.max() > 2200 * scale:
                continue
            leading, last = np.divmod(digits, min(scale, 100))
            if (
                np.isin(last, range(1, most + 1)).all()
                and np.ptp(leading)
                and np.ptp(digits % scale)
            ):
                raise DataError(
                    f"{name} seems to hold dates written as digits, such as {numbers[0]:.10g}, "
                    f"whose differences are not times. Use {remedy}."
                )


def in_time_order(times: Floats, units: Ints | None, name: str) -> tuple[Ints, Floats]:
    """Sort by unit and time. Also return the steps from each to the next; infinite between units.

    A step is the shortest gap, or the median gap if the shortest is rare.
    """
    order = np.argsort(times, kind="stable") if units is None else np.lexsort((times, units))
    gaps = np.diff(times[order])
    if units is not None:
        gaps[np.diff(units[order]) != 0] = np.inf
    if not gaps.all():
        where, remedy = " within a unit of the panel", "Give each unit one row for each time"
        if units is None:
            where, remedy = "", 'For a panel, name its units with panel=, or use cov_type="DK"'
        raise DataError(f"Some times in {name} are repeated{where}. {remedy}.")
    if not len(within := gaps[np.isfinite(gaps)]):
        return order, gaps
    shortest = within[within <= _CALENDAR_SLACK * within.min()]
    step = shortest.mean() if len(shortest) >= _LEAST_REGULAR * len(within) else np.median(within)
    return order, np.maximum(np.rint(gaps / step), 1)
