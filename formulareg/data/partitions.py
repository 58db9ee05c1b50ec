"""Summarise the partitions of a Dask collection, without importing Dask until there is one."""

import re
import sys
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from typing import Any, TypeVar

import numpy as np
import pandas as pd

from formulareg.data.variable import ranks
from formulareg.errors import DataError, FormularegError, listing
from formulareg.progress import QUIET_SECONDS, is_shown

Reduced = TypeVar("Reduced")

FAN_IN = 8  # summaries that one task merges


def is_dask(data: object) -> bool:
    """Tell whether `data` is a Dask DataFrame or Series."""
    frames = sys.modules.get("dask.dataframe")
    return frames is not None and isinstance(data, frames.DataFrame | frames.Series)


def is_lazy(value: object) -> bool:
    """Tell whether a value is anything that Dask has yet to compute, such as a column's mean."""
    return hasattr(type(value), "__dask_graph__")


def reduce_partitions(
    collection: Any,
    summarise: Callable[[Any], Reduced],
    merge: Callable[[list[Reduced]], Reduced],
    *,
    progress: bool | None = None,
) -> Reduced:
    """Summarise each partition, and merge the summaries in a tree, in one pass over the data.

    Parameters
    ----------
    collection
        A Dask DataFrame or Series.
    summarise
        Turns one pandas partition, which may be empty, into a summary.
    merge
        Turns a list of summaries, in row order, into one.
    progress
        Whether to show a progress bar. By default, long passes in a terminal or notebook do.
    """
    with _progress_bar(lazy_summary(collection, summarise, merge), progress) as task:
        try:
            result: Reduced | FormularegError = task.compute()
        except (ValueError, KeyError) as error:
            # Dask takes the columns and their dtypes from the first lines of the first file.
            if "Mismatched dtypes" in str(error):  # its message says what to pass
                raise DataError(f"A column changes type part of the way through. {error}") from None
            if re.search("Usecols do not match|do not match the columns|not in index", str(error)):
                raise DataError(
                    f"Some partition lacks a column that the first has ({error}). Give every file "
                    "the same header, or read them separately and join them with dd.concat."
                ) from None
            raise
    if isinstance(result, FormularegError):
        raise result
    return result


def lazy_summary(
    collection: Any, summarise: Callable[[Any], Reduced], merge: Callable[[list[Reduced]], Reduced]
) -> Any:
    """Return the task of `reduce_partitions`. Its value is the summary, or one of our errors."""
    from dask.delayed import delayed

    # The tree's shape depends on the partitions alone, so the result does not vary with timing.
    level = [delayed(_Task(summarise))(partition) for partition in collection.to_delayed()]
    while len(level) > 1:
        starts = range(0, len(level), FAN_IN)
        level = [delayed(_Task(merge))(level[start : start + FAN_IN]) for start in starts]
    return level[0]


def united_categories(dtypes: Sequence[Any]) -> pd.CategoricalDtype:
    """Return one dtype for the partitions of a categorical column, whatever rows each has.

    If their categories differ, each partition found its own, and they are sorted as pandas would.
    """
    dtypes = [dtype for dtype in dtypes if len(dtype.categories)] or dtypes[:1]
    first: pd.CategoricalDtype = dtypes[0]
    if all(dtype.categories.equals(first.categories) for dtype in dtypes):
        return first
    union = first.categories.append([dtype.categories for dtype in dtypes[1:]]).unique()
    if first.ordered and not all(dtype.categories.is_monotonic_increasing for dtype in dtypes):
        raise DataError(
            f"The partitions order different categories ({listing(union)}). State them all, with "
            ".astype(pd.CategoricalDtype([...], ordered=True))."
        )
    return pd.CategoricalDtype(union[np.argsort(ranks(union))], first.ordered)


def joined(parts: Sequence[pd.DataFrame]) -> pd.DataFrame:
    """Join rows from several partitions, keeping categorical columns so."""
    dtypes = {
        label: united_categories([part[label].astype("category").dtype for part in parts])
        for label in parts[0].select_dtypes("category")
    }
    filled = [part for part in parts if len(part)] or parts[:1]
    # astype would leave alone a dtype that has the same categories in another order.
    return pd.concat([part.astype(dict.fromkeys(dtypes, object)) for part in filled]).astype(dtypes)


@dataclass(eq=False)
class _Task:
    """A task that returns our errors as values, so that Dask neither logs nor retries it."""

    function: Callable[[Any], object]

    def __call__(self, argument: object) -> object:
        for earlier in argument if isinstance(argument, list) else ():
            if isinstance(earlier, FormularegError):
                return earlier
        try:
            return self.function(argument)
        except FormularegError as error:
            counts_rows = " (index " in str(error)
            return type(error)(f"In one partition: {error}" if counts_rows else str(error))


@contextmanager
def _progress_bar(task: Any, wanted: bool | None) -> Iterator[Any]:
    from dask.base import get_scheduler
    from dask.diagnostics.progress import ProgressBar

    if not is_shown(wanted):
        yield task
    elif hasattr(get_scheduler(collections=[task]), "__self__"):  # a method of a cluster's client
        import distributed

        task = task.persist()
        try:
            distributed.wait(task, timeout=1e-3 if wanted else QUIET_SECONDS)
            finished = not wanted
        except TimeoutError:
            finished = False
        if not finished:
            distributed.progress(task, notebook=False)
        yield task
    else:
        with ProgressBar(minimum=0 if wanted else QUIET_SECONDS):
            yield task
