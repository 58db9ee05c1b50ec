"""Robust covariances. Each is a sandwich whose meat sums the rows' scores in its own way."""

from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from formulareg.design.build import Roles
from formulareg.errors import FormularegError, check_whole, listing
from formulareg.fitting.covariance.autocorrelated import autocorrelated
from formulareg.fitting.covariance.clustered import clustered
from formulareg.fitting.covariance.heteroskedastic import heteroskedastic
from formulareg.fitting.estimates import CLASSICAL
from formulareg.fitting.fit import AnyFit
from formulareg.fitting.source import check_memory
from formulareg.linalg.batched import LEVERAGE_POWERS

CLUSTERED, SERIAL = ("cluster", "CR1", "CR2", "CR3"), ("HAC", "DK")
KINDS = ("nonrobust", *LEVERAGE_POWERS, *CLUSTERED, *SERIAL)
_SANDWICH_MATRICES = 7  # of columns × columns, the most that are held at once
_NEED_BOTH = 'Clustered errors need both cov_type="cluster" and groups=.'
_BY_LOWER_CASE = {kind.lower(): kind for kind in KINDS}


@dataclass(frozen=True, eq=False)
class CovarianceOptions:
    """The options of `ols` that choose a covariance, as the user gave them, checked to agree."""

    cov_type: str = "nonrobust"
    groups: Any = None
    maxlags: int | None = None
    time: Any = None
    panel: Any = None

    def __post_init__(self) -> None:
        kind = self.kind
        if self.groups is not None and kind not in CLUSTERED:
            raise FormularegError(
                _NEED_BOTH + ' For "HAC", name the units with panel=.' * (kind == "HAC")
            )
        for option in ("maxlags", "time", "panel"):
            if getattr(self, option) is not None and kind not in SERIAL:
                raise FormularegError(f'{option}= belongs to cov_type="HAC" or "DK". Pass one.')
        if self.maxlags is not None:
            check_whole("maxlags", self.maxlags, 0)

    @property
    def kind(self) -> str:
        """The `cov_type`, in its usual spelling."""
        kind = _BY_LOWER_CASE.get(str(self.cov_type).lower())
        if kind is None:
            raise FormularegError(
                f"cov_type must be one of {listing(KINDS, most=12)}; got {self.cov_type!r}."
            )
        return kind

    @property
    def extras(self) -> dict[str, Any]:
        """The time and the panel's units, where they were given."""
        given = {"time": self.time, "panel": self.panel}
        return {option: column for option, column in given.items() if column is not None}

    def require_groups(self) -> None:
        """Refuse a clustered covariance whose clusters are not named."""
        if self.groups is None and self.kind in CLUSTERED:
            raise FormularegError(_NEED_BOTH)

    def added_to(self, roles: Roles) -> Roles:
        """Return an estimator's roles with the columns that the covariance reads."""
        self.require_groups()
        if self.kind not in CLUSTERED + SERIAL:
            return roles
        return replace(roles, groups=self.groups, extras=roles.extras | self.extras)


def refuse_for_rlm(kind: object) -> None:
    """Refuse to replace the covariance of a fit that resists outliers."""
    if kind != "nonrobust":
        raise FormularegError(
            f"cov_type={kind!r} is not available for rlm(), which has its own covariance. That of "
            'method="mm" allows for unequal variances, but not for clusters or autocorrelation.'
        )


def with_covariance(fit: AnyFit, kind: str, maxlags: int | None = None) -> AnyFit:
    """Return the fit with another covariance. Its rows hold any clusters, times and units."""
    if fit.resists_outliers:
        refuse_for_rlm(kind)
        return fit
    check_memory(fit.columns.layout.size, 0 if kind == "nonrobust" else _SANDWICH_MATRICES)
    if kind == "nonrobust":
        covariance = CLASSICAL
    elif kind in CLUSTERED:
        covariance = clustered(fit, kind)
    elif kind in SERIAL:
        covariance = autocorrelated(fit, kind, maxlags)
    else:
        covariance = heteroskedastic(fit, kind)
    if covariance.meat is not None and fit.df_resid <= 0:
        covariance = replace(covariance, meat=covariance.meat * np.nan, undefined=None, notes=())
    result = replace(fit, covariance=covariance)
    # A covariance's own notes explain any NaN, unless it comes of resting on a single cluster.
    rests_on_one_cluster = covariance.clusters and covariance.undefined is not None
    is_explained = covariance.notes and not rests_on_one_cluster
    if covariance.meat is None or is_explained or fit.df_resid <= 0:
        return result
    if not (lost := result.estimates.without_error):
        return result
    names = listing(lost, quote=False)
    unit = "time" if kind == "DK" else "cluster" if covariance.clusters else "row"
    note = (
        f"The standard error is NaN for {names}: each rests on a single {unit}, or on {unit}s that "
        "the model fits exactly, so the residuals say nothing of its variance."
    )
    return replace(fit, covariance=replace(covariance, notes=(*covariance.notes, note)))
