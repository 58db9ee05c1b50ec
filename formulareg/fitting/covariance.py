"""Robust covariances: each is the spread of the rows' whitened scores, summed its own way."""

from collections.abc import Iterator
from dataclasses import replace
from functools import partial
from numbers import Integral
from typing import NamedTuple

import numpy as np

from formulareg.design.sample import Sample
from formulareg.errors import FormularegError, listing, plural
from formulareg.fitting.clusters import clustered
from formulareg.fitting.fit import Covariance, Fit
from formulareg.fitting.scores import scored_blocks, small_sample_factor
from formulareg.linalg.arrays import Floats, Ints
from formulareg.linalg.blocks import Block
from formulareg.linalg.by_cell import CellForm
from formulareg.linalg.cross_products import cross_products
from formulareg.linalg.sandwich import LEVERAGE_POWERS, hc_weights, newey_west
from formulareg.linalg.solver import Solution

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


def with_covariance(fit: Fit, kind: str, maxlags: int | None = None) -> Fit:
    """Return the fit with another covariance. Clusters are the `groups` of its rows."""
    if kind == "nonrobust":
        covariance = Covariance()
    elif kind == "cluster":
        covariance = clustered(fit)
    elif kind == "HAC":
        covariance = _autocorrelated(fit, maxlags)
    else:
        covariance = _heteroskedastic(fit, kind)
    if covariance.meat is not None and fit.df_resid <= 0:
        covariance = replace(covariance, meat=covariance.meat * np.nan, undefined=None, notes=())
    result = replace(fit, covariance=covariance)
    if covariance.meat is None or covariance.notes or fit.df_resid <= 0:
        return result
    if not len(lost := np.flatnonzero(np.isnan(result.bse) & fit.kept)):
        return result
    names = listing([fit.columns.names[j] for j in lost], quote=False)
    note = (
        f"The standard error is NaN for {names}: each rests on "
        f"{'clusters' if covariance.clusters else 'rows'} that the model fits exactly, so the "
        "residuals say nothing of its variance."
    )
    return replace(fit, covariance=replace(covariance, notes=(note,)))


class _Spread(NamedTuple):
    """A meat, with the whitened rows of leverage 1 that it leaves out, and their labels."""

    meat: Floats
    exact_rows: list[Floats]
    labels: list[object]


def _heteroskedastic(fit: Fit, kind: str) -> Covariance:
    if LEVERAGE_POWERS[kind]:
        fit.refuse_if_absorbed(f'cov_type="{kind}"')
    spread = fit.source.reduce(partial(_spread, fit.solution, kind), _merge_spreads)
    meat = spread.meat * (
        small_sample_factor(fit, fit.nobs, fit.parameters) if kind == "HC1" else 1
    )
    covariance = Covariance(kind, f"robust ({kind})", meat)
    if not spread.labels:
        return covariance
    note = (
        f"{kind} is undefined for whatever depends on a row of leverage 1 (index "
        f"{listing(spread.labels)}), so those standard errors are NaN. Leave out such rows, or "
        "merge the levels that have only one row."
    )
    return replace(covariance, undefined=np.array(spread.exact_rows), notes=(note,))


def _spread(solution: Solution, kind: str, sample: Sample) -> _Spread:
    basis, layout = solution.basis, sample.design.columns.layout
    exact_rows: list[Floats] = []
    labels: list[object] = []
    # Wide factors are summed by cell, where the conditioning lets us whiten afterwards.
    by_cell = bool(layout.wide) and solution.precision == 0
    form = CellForm(layout, basis.T @ basis) if by_cell and LEVERAGE_POWERS[kind] else None

    def whiten(positions: Ints) -> Floats:
        return sample.block(positions, solution.shift).times(basis)

    def weighted() -> Iterator[tuple[Block, Floats, Floats]]:
        for rows, block, scores in scored_blocks(solution, sample, short=not by_cell):
            whitened = np.empty((0, 0)) if by_cell else block.times(basis)
            if LEVERAGE_POWERS[kind]:
                variances = form(block) if form else np.einsum("ij,ij->j", whitened, whitened)
                weights = 1 if block.weights is None else block.weights
                # Near 1, a leverage from the tables has too few digits left.
                if form and len(high := np.flatnonzero(variances * weights > 0.99)):
                    variances[high] = np.square(whiten(rows.start + high)).sum(axis=0)
                scores, exact = hc_weights(kind, scores, variances * weights)
                if len(exact):
                    exact_rows.extend(
                        row / np.linalg.norm(row) for row in whiten(rows.start + exact).T
                    )
                    labels.extend(sample.index[rows][exact].tolist())
            yield block, scores, whitened

    if by_cell:
        blocks = (block.reweighted(scores * scores) for block, scores, _ in weighted())
        meat = basis @ cross_products(layout, blocks, 0).high @ basis.T
    else:
        meat = np.zeros((len(basis), len(basis)))
        for _, scores, whitened in weighted():
            whitened *= scores
            meat += whitened @ whitened.T
    return _Spread(meat, exact_rows, labels)


def _merge_spreads(parts: list[_Spread]) -> _Spread:
    return _Spread(
        np.sum([part.meat for part in parts], axis=0),
        [row for part in parts for row in part.exact_rows],
        [label for part in parts for label in part.labels],
    )


def _autocorrelated(fit: Fit, maxlags: int | None) -> Covariance:
    sample = fit.rows('cov_type="HAC"')
    lags = int(4 * (fit.nobs / 100) ** (2 / 9)) if maxlags is None else int(maxlags)
    if maxlags is not None and lags >= fit.nobs:
        raise FormularegError(f"maxlags must be below the number of rows, {fit.nobs:,}.")
    blocks = scored_blocks(fit.solution, sample)
    meat = newey_west((block.times(fit.solution.basis) * e for _, block, e in blocks), lags)
    return Covariance("HAC", f"Newey-West, {plural(lags, 'lag')}", meat, maxlags=maxlags)
