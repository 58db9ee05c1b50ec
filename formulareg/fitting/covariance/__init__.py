"""Robust covariances. Each is a sandwich whose meat sums the rows' scores in its own way."""

from dataclasses import replace
from numbers import Integral

import numpy as np

from formulareg.errors import FormularegError, listing
from formulareg.fitting.covariance.autocorrelated import autocorrelated
from formulareg.fitting.covariance.clustered import clustered
from formulareg.fitting.covariance.heteroskedastic import heteroskedastic
from formulareg.fitting.estimates import CLASSICAL
from formulareg.fitting.fit import AnyFit
from formulareg.linalg.batched import LEVERAGE_POWERS

KINDS = ("nonrobust", *LEVERAGE_POWERS, "cluster", "HAC")


def read_kind(cov_type: object, *, has_groups: bool, maxlags: object) -> str:
    """Check that the covariance options belong together, and return the kind."""
    kind = {known.lower(): known for known in KINDS}.get(str(cov_type).lower())
    if kind is None:
        raise FormularegError(
            f"cov_type must be one of {listing(KINDS, most=9)}; got {cov_type!r}."
        )
    if has_groups != (kind == "cluster"):
        raise FormularegError('Clustered errors need both cov_type="cluster" and groups=.')
    if maxlags is not None:
        if kind != "HAC":
            raise FormularegError('maxlags= belongs to cov_type="HAC". Pass both or neither.')
        if not isinstance(maxlags, Integral) or int(maxlags) < 0:
            raise FormularegError(f"maxlags must be a whole number from 0; got {maxlags!r}.")
    return kind


def with_covariance(fit: AnyFit, kind: str, maxlags: int | None = None) -> AnyFit:
    """Return the fit with another covariance. Clusters are the `groups` of its rows."""
    if kind == "nonrobust":
        covariance = CLASSICAL
    elif kind == "cluster":
        covariance = clustered(fit)
    elif kind == "HAC":
        covariance = autocorrelated(fit, maxlags)
    else:
        covariance = heteroskedastic(fit, kind)
    if covariance.meat is not None and fit.df_resid <= 0:
        covariance = replace(covariance, meat=covariance.meat * np.nan, undefined=None, notes=())
    result = replace(fit, covariance=covariance)
    if covariance.meat is None or covariance.notes or fit.df_resid <= 0:
        return result
    if not len(lost := np.flatnonzero(np.isnan(result.estimates.se) & fit.estimates.kept)):
        return result
    names = listing([fit.columns.names[j] for j in lost], quote=False)
    note = (
        f"The standard error is NaN for {names}: each rests on "
        f"{'clusters' if covariance.clusters else 'rows'} that the model fits exactly, so the "
        "residuals say nothing of its variance."
    )
    return replace(fit, covariance=replace(covariance, notes=(note,)))
