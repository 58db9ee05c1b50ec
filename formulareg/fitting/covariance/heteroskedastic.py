"""Heteroskedasticity-consistent covariances, HC0 to HC3 (MacKinnon and White, 1985)."""

from collections.abc import Iterator
from dataclasses import replace
from functools import partial
from typing import NamedTuple

import numpy as np

from formulareg.design.sample import Sample
from formulareg.errors import listing
from formulareg.fitting.by_cell import QuadraticForm
from formulareg.fitting.estimates import Covariance
from formulareg.fitting.fit import Fit
from formulareg.fitting.working import FULL_LEVERAGE, scored_blocks
from formulareg.linalg.arrays import Floats, Ints
from formulareg.linalg.batched import LEVERAGE_POWERS
from formulareg.linalg.blocks import Block
from formulareg.linalg.cross_products import cross_products
from formulareg.linalg.solver import Solution


class _Meat(NamedTuple):
    """A meat, with the whitened rows of leverage 1 that it leaves out, and their labels."""

    meat: Floats
    exact_rows: list[Floats]
    labels: list[object]


def heteroskedastic(fit: Fit, kind: str) -> Covariance:
    """Return the covariance whose meat is Qᵀ diag(w² e² / (1 − h)^k) Q, for leverages h."""
    if LEVERAGE_POWERS[kind]:
        fit.refuse_if_absorbed(f'cov_type="{kind}"')
    found = fit.working.source.reduce(partial(_meat, fit.solution, kind), _merge)
    meat = found.meat * (fit.nobs / max(fit.df_resid, 1) if kind == "HC1" else 1)
    covariance = Covariance(kind, f"robust ({kind})", meat)
    if not found.labels:
        return covariance
    note = (
        f"{kind} is undefined for whatever depends on a row of leverage 1 (index "
        f"{listing(found.labels)}), so those standard errors are NaN. Leave out such rows, or "
        "merge the levels that have only one row."
    )
    return replace(covariance, undefined=np.array(found.exact_rows), notes=(note,))


def _meat(solution: Solution, kind: str, sample: Sample) -> _Meat:
    basis, layout = solution.basis, sample.design.columns.layout
    exact_rows: list[Floats] = []
    labels: list[object] = []
    # Wide factors are summed by cell, where the conditioning lets us whiten afterwards.
    by_cell = bool(layout.wide) and solution.precision == 0
    form = QuadraticForm(layout, basis.T @ basis) if by_cell and LEVERAGE_POWERS[kind] else None

    def whiten(positions: Ints) -> Floats:
        return sample.block(positions, solution.shift).times(basis)

    def weighted() -> Iterator[tuple[Block, Floats, Floats]]:
        for rows, block, scores in scored_blocks(solution, sample, to_whiten=not by_cell):
            whitened = np.empty((0, 0)) if by_cell else block.times(basis)
            if LEVERAGE_POWERS[kind]:
                variances = form(block) if form else np.einsum("ij,ij->j", whitened, whitened)
                weights = 1 if block.weights is None else block.weights
                # Near 1, a leverage from the tables has too few digits left.
                if form and len(high := np.flatnonzero(variances * weights > 0.99)):
                    variances[high] = np.square(whiten(rows.start + high)).sum(axis=0)
                scores, exact = _for_leverage(kind, scores, variances * weights)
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
    return _Meat(meat, exact_rows, labels)


def _merge(parts: list[_Meat]) -> _Meat:
    return _Meat(
        np.sum([part.meat for part in parts], axis=0),
        [row for part in parts for row in part.exact_rows],
        [label for part in parts for label in part.labels],
    )


def _for_leverage(kind: str, scores: Floats, leverages: Floats) -> tuple[Floats, Ints]:
    """Adjust weighted residuals for leverage. Also return the rows where that is 0 / 0."""
    power, remainder = LEVERAGE_POWERS[kind], 1 - leverages
    exact = np.flatnonzero(leverages > FULL_LEVERAGE)
    remainder[exact] = np.inf
    return scores / (remainder if power == 2 else np.sqrt(remainder)), exact
