"""The steps that every estimator shares: read the rows, add the covariance, and fit again."""

from collections.abc import Callable
from dataclasses import replace
from typing import Any

from formulareg.data.partitions import is_dask
from formulareg.design.build import Roles, prepare, prepare_subset, with_groups
from formulareg.design.new_rows import check_unchanged
from formulareg.errors import DataError, check_choice, warn
from formulareg.fitting.covariance import CLUSTERED, SERIAL, CovarianceOptions, with_covariance
from formulareg.fitting.covariance.times import with_time
from formulareg.fitting.dask_design import read_partitions
from formulareg.fitting.dask_rows import Partitions, needs_all_rows
from formulareg.fitting.fit import AnyFit, Fit
from formulareg.fitting.source import FitData
from formulareg.linalg.arrays import Ints
from formulareg.progress import showing_progress

QUICK_VALUES = 20_000  # to watch the progress of a smaller fit would add noticeably to its time


def estimate(
    estimator: Callable[[FitData], AnyFit],
    formula: str,
    data: Any,
    roles: Roles,
    covariance: CovarianceOptions,
    *,
    missing: str = "drop",
    progress: bool | None = None,
) -> AnyFit:
    """Fit a formula to data in memory or on Dask."""
    check_choice("missing", missing, ("drop", "raise"))
    roles = covariance.added_to(roles)
    if not is_dask(data):
        rows = FitData.of(*prepare(formula, data, roles, missing=missing))
    elif covariance.kind in SERIAL:
        raise needs_all_rows(f'cov_type="{covariance.kind}"')
    else:
        rows = read_partitions(formula, data, roles, missing, progress)
    count = rows.row_counts.counted or rows.row_counts.used
    is_quick = count * rows.design.columns.layout.size < QUICK_VALUES and not progress
    # Dask shows a bar for each pass.
    with showing_progress(count, False if is_quick or is_dask(data) else progress):
        return finished(estimator(rows), covariance)


def finished(fit: AnyFit, covariance: CovarianceOptions | None = None) -> AnyFit:
    """Give a fit its covariance, and warn of what the user would otherwise miss."""
    for note in fit.cautions():
        warn(note)
    if covariance is None or covariance.kind == "nonrobust":
        return fit
    return _announced(with_covariance(_timed(fit, covariance), covariance.kind, covariance.maxlags))


def finished_as(fit: AnyFit, kind: str, maxlags: int | None) -> AnyFit:
    """Give a refit the same kind of covariance. Its rows hold any clusters and times already."""
    return _announced(with_covariance(finished(fit), kind, maxlags))


def _announced(fit: AnyFit) -> AnyFit:
    for note in fit.covariance.notes:
        warn(note)
    return fit


def change_covariance(fit: AnyFit, options: CovarianceOptions) -> AnyFit:
    """Return the same fit with another covariance. A clustered fit keeps its clusters."""
    if fit.covariance.kind not in CLUSTERED:
        options.require_groups()
    groups = options.groups
    if groups is not None and isinstance(fit.source, Partitions):
        fit = replace(fit, source=fit.source.with_groups(groups))
    elif groups is not None:
        fit = fit.with_rows(with_groups(fit.rows("groups="), groups))
    for option, given in options.extras.items():
        sample = fit.rows(f"{option}=")
        column, *others = with_groups(sample, given, option).groups
        if others:
            raise DataError(f"{option}= must be one column; got {len(others) + 1}.")
        fit = fit.with_rows(replace(sample, extras=sample.extras | {option: column}))
    return _announced(with_covariance(_timed(fit, options), options.kind, options.maxlags))


def _timed(fit: AnyFit, options: CovarianceOptions) -> AnyFit:
    """Give the rows their times, if the covariance needs any."""
    if options.kind not in SERIAL:
        return fit
    return fit.with_rows(with_time(fit.rows(f'cov_type="{options.kind}"'), options.kind))


def refit_without(fit: Fit, positions: Ints) -> Fit:
    """Fit again without the rows at these positions among those used."""
    sample = fit.rows("without()")
    check_unchanged(sample)
    again = fit.refit(FitData.of(*prepare_subset(sample, sample.positions_of(positions))))
    return finished_as(again, fit.covariance.kind, fit.covariance.maxlags)
