"""From a formula, data and options to a fit record."""

from dataclasses import replace
from typing import Any

from formulareg.data.partitions import is_dask
from formulareg.design.build import Roles, prepare, prepare_subset, with_groups
from formulareg.design.rows import RowCounts
from formulareg.design.sample import Sample
from formulareg.errors import check_choice, listing, warn
from formulareg.fitting.absorb import fit_absorbed
from formulareg.fitting.covariance import read_kind, with_covariance
from formulareg.fitting.dask_design import fit_partitions
from formulareg.fitting.dask_rows import Partitions, needs_all_rows
from formulareg.fitting.fit import Fit
from formulareg.fitting.passes import least_squares
from formulareg.fitting.source import InMemory
from formulareg.linalg.arrays import Ints


def estimate(
    formula: str,
    data: Any,
    roles: Roles,
    *,
    cov_type: str = "nonrobust",
    maxlags: int | None = None,
    missing: str = "drop",
    progress: bool | None = None,
) -> Fit:
    """Fit a formula to data in memory or on Dask."""
    check_choice("missing", missing, ("drop", "raise"))
    kind = read_kind(cov_type, has_groups=roles.groups is not None, maxlags=maxlags)
    if is_dask(data):
        if kind == "HAC":
            raise needs_all_rows('cov_type="HAC"')
        fit = fit_partitions(formula, data, roles, missing, progress)
    else:
        fit = fit_sample(*prepare(formula, data, roles, missing=missing))
    return finished(fit, kind, maxlags)


def fit_sample(sample: Sample, row_counts: RowCounts) -> Fit:
    """Fit rows that are in memory, with the classical covariance and no warnings."""
    if sample.absorbed:
        return fit_absorbed(sample, row_counts)
    source, design = InMemory(sample), sample.design
    solution = least_squares(source, design.columns.layout, row_counts.used)
    return Fit(design, source, solution, row_counts, sample.weights_name)


def aliased_names(fit: Fit) -> list[str]:
    """Return the names of the columns that have no coefficient."""
    return [name for name, kept in zip(fit.columns.names, fit.kept, strict=True) if not kept]


def aliasing_note(fit: Fit) -> str | None:
    """Say which columns are aliased and why, if any are."""
    if fit.rank == len(fit.columns.names):
        return None
    names = listing(aliased_names(fit), most=8, quote=False)
    if len(fit.columns.names) > fit.nobs:
        cause = f"There are more columns ({len(fit.columns.names):,}) than rows ({fit.nobs:,})"
    else:
        others = "earlier ones or the absorbed effects" if fit.absorption else "earlier ones"
        cause = f"Some columns are combinations of {others}"
    return f"{cause}, so these are aliased and have no coefficient: {names}."


def finished(fit: Fit, kind: str, maxlags: int | None) -> Fit:
    """Give a fit its covariance, and warn of what the user would otherwise miss."""
    if note := aliasing_note(fit):
        warn(note)
    return fit if kind == "nonrobust" else _announced(with_covariance(fit, kind, maxlags))


def _announced(fit: Fit) -> Fit:
    for note in fit.covariance.notes:
        warn(note)
    return fit


def change_covariance(fit: Fit, cov_type: str, groups: Any, maxlags: int | None) -> Fit:
    """Return the same fit with another covariance."""
    kind = read_kind(cov_type, has_groups=groups is not None, maxlags=maxlags)
    if groups is not None and isinstance(fit.source, Partitions):
        fit = replace(fit, source=fit.source.with_groups(groups))
    elif groups is not None:
        fit = replace(fit, source=InMemory(with_groups(fit.rows("groups="), groups)))
    return _announced(with_covariance(fit, kind, maxlags))


def refit_without(fit: Fit, positions: Ints) -> Fit:
    """Fit again without the rows at these positions among those used."""
    sample = fit.absorption.sample if fit.absorption else fit.rows("without()")
    sample = replace(sample, groups=fit.rows("without()").groups if fit.covariance.clusters else ())
    exclude = positions if sample.positions is None else sample.positions[positions]
    again = fit_sample(*prepare_subset(sample, exclude))
    return finished(again, fit.covariance.kind, fit.covariance.maxlags)
