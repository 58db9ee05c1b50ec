"""Place rows in time, in whole steps, for the covariances that allow for autocorrelation."""

from dataclasses import replace

import numpy as np
import pandas as pd

from formulareg.data.variable import Variable, values_of
from formulareg.design.sample import Sample
from formulareg.errors import DataError, FormularegError
from formulareg.linalg.arrays import Floats, Ints

_CALENDAR_SLACK = 1.15  # a month may be this much longer than another
_LEAST_REGULAR = 0.1  # the share of the gaps that must be the shortest, for that to be the step


def with_time(sample: Sample, kind: str) -> Sample:
    """Return the rows with any dates of their index as their time, unless they have one."""
    if "time" in sample.extras:
        return sample
    index = sample.all_index
    levels = index.levels if isinstance(index, pd.MultiIndex) else [index]
    dated = [
        i
        for i, one in enumerate(levels)
        if Variable("", values_of(one[:1])).kind == "date" or isinstance(one, pd.PeriodIndex)
    ]
    if len(dated) == 1:
        dates = index.get_level_values(dated[0])
        time = Variable(str(dates.name or "the index"), values_of(dates))
        if len(sample.among_used(time.missing)):
            raise DataError("Some dates of the index are missing. Leave those rows out.")
        return replace(sample, extras=sample.extras | {"time": time})
    if len(levels) > 1 or kind == "DK" or sample.absorbed or "panel" in sample.extras:
        panel = ', panel="firm"' * (kind == "HAC")
        raise FormularegError(
            f"{kind} errors need each row's time here, since the order of the rows may not give "
            f'it. Pass time=, as in cov_type="{kind}", time="year"{panel}.'
        )
    return sample


def ticks(name: str, times: pd.Index) -> Floats:
    """Return distinct times as numbers. Days that are all weekdays are counted in weekdays."""
    if isinstance(times, pd.DatetimeIndex):
        local = times.tz_localize(None)
        days = local.to_numpy().astype("datetime64[D]")
        if len(np.unique(days)) == len(days) and np.is_busday(days).all():
            return np.busday_count(days.min(), days).astype(float)
    if isinstance(times, pd.DatetimeIndex | pd.TimedeltaIndex | pd.PeriodIndex):
        counts = times.array.asi8  # type: ignore[attr-defined]
        return np.asarray(counts - counts.min(), dtype=float)
    if not pd.api.types.is_numeric_dtype(times) or not np.isfinite(times.to_numpy(float)).all():
        raise DataError(
            f"time= must hold finite numbers, dates or periods, and {name} does not. Convert it, "
            "as with pd.to_datetime or pd.PeriodIndex."
        )
    numbers = times.to_numpy(float)
    _refuse_digits_of_dates(name, numbers)
    return numbers


def _refuse_digits_of_dates(name: str, numbers: Floats) -> None:
    """Refuse numbers such as 202012 and 202101, between which there would seem to be a gap."""
    for scale, last, layout in ((100, 12, "%Y%m"), (10_000, 1231, "%Y%m%d")):
        years, rest = np.divmod(numbers, scale)
        is_like = ((years >= 1800) & (years <= 2200) & (rest >= 1) & (rest <= last)).all()
        if is_like and np.ptp(years) and np.ptp(rest) and (rest % 100 <= 31).all():
            raise DataError(
                f"{name} seems to hold dates written as digits, such as {numbers[0]:.0f}, whose "
                f'differences are not times. Use pd.to_datetime(..., format="{layout}").'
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
