"""Heteroskedasticity-consistent covariances, HC0 to HC3 (MacKinnon and White, 1985)."""

from functools import partial

import numpy as np

from formulareg.design.sample import Sample
from formulareg.fitting.by_cell import QuadraticForm
from formulareg.fitting.covariance.undefined import ExactRows, exact_rows, vanishing
from formulareg.fitting.estimates import Covariance
from formulareg.fitting.fit import Fit
from formulareg.fitting.working import FULL_LEVERAGE, scored_block, whitened_products
from formulareg.linalg.arrays import Floats, Ints
from formulareg.linalg.batched import LEVERAGE_POWERS
from formulareg.linalg.blocks import Block
from formulareg.linalg.solver import Solution


def heteroskedastic(fit: Fit, kind: str) -> Covariance:
    """Return the covariance whose meat is Qᵀ diag(w² e² / (1 − h)^k) Q, for leverages h."""
    if power := LEVERAGE_POWERS[kind]:
        fit.refuse_if_absorbed(f'cov_type="{kind}"')
    meat, exact = fit.working.source.reduce(partial(_meat, fit.solution, fit.nobs, power), _merge)
    if kind == "HC1":
        meat *= fit.nobs / max(fit.df_resid, 1)
    return Covariance(kind, f"robust ({kind})", meat, (), *exact.described(kind))


def _meat(solution: Solution, nobs: int, power: int, sample: Sample) -> tuple[Floats, ExactRows]:
    basis, layout = solution.basis, sample.design.columns.layout
    candidates: list[Ints] = []  # the rows that may have leverage 1
    by_cell = bool(layout.wide) and solution.precision == 0
    form = QuadraticForm(layout, basis.T @ basis) if by_cell and power else None

    def adjusted(rows: slice) -> Block:
        """Return some rows with the weights of the meat."""
        block, scores = scored_block(solution, sample, rows)
        if power:
            precisions = 1 if (given := sample.precisions(rows)) is None else given
            variances = form(block) if form else _squared_lengths(block.times(basis))
            high = np.flatnonzero(variances * precisions > 0.99)
            if form and len(high):  # near 1, a leverage from the tables has too few digits left
                high_rows = sample.block(rows.start + high, solution.shift)
                variances[high] = _squared_lengths(high_rows.times(basis))
            remainder = 1 - variances * precisions
            remainder[high[remainder[high] < 1 - FULL_LEVERAGE]] = np.inf
            squares = scores * scores / remainder**power
        else:
            high, squares = vanishing(solution, nobs, scores, block.weights), scores * scores
        candidates.append(rows.start + high)
        # A row's score is that of all its observations, whose squares are to be summed.
        counts = sample.counts(rows)
        return block.reweighted(squares if counts is None else squares / counts)

    meat = whitened_products(solution, sample, adjusted)
    return meat, exact_rows(solution, sample, np.sort(np.concatenate(candidates)))


def _squared_lengths(columns: Floats) -> Floats:
    return np.asarray(np.einsum("ij,ij->j", columns, columns))


def _merge(parts: list[tuple[Floats, ExactRows]]) -> tuple[Floats, ExactRows]:
    directions = [row for _, exact in parts for row in exact.directions]
    labels = [label for _, exact in parts for label in exact.labels]
    return np.sum([meat for meat, _ in parts], axis=0), ExactRows(directions, labels)
