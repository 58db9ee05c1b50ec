"""Covariances that allow for autocorrelation: Newey and West (1987), Driscoll and Kraay (1998).

The meat is Σ (1 − |s − t| / (L + 1))₊ uₛuₜᵀ, over the scores u at each pair of times s and t. The
scores are laid on one line of *slots*, a step of time apart. Empty slots stand for missing times,
and more than L of them keep the units of a panel apart.
"""

import math
from collections.abc import Callable
from dataclasses import replace

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view

from formulareg.design.sample import Sample
from formulareg.errors import FormularegError, plural
from formulareg.fitting.by_cell import cell_table
from formulareg.fitting.covariance import undefined
from formulareg.fitting.covariance.clustered import read_clusters
from formulareg.fitting.covariance.times import in_time_order, ticks
from formulareg.fitting.estimates import Covariance
from formulareg.fitting.fit import Fit
from formulareg.fitting.working import block_rows
from formulareg.linalg.arrays import Floats, Ints, rows_in_order, times_weights
from formulareg.linalg.threads import in_threads, row_products

FORMAT_1_LAGS = -1  # the `maxlags` of a stored model whose default was ⌊4 (n / 100)^(2/9)⌋
_CACHED_PAIRS = 2**15


def autocorrelated(fit: Fit, kind: str, maxlags: int | None) -> Covariance:
    """Return the covariance "HAC" or "DK". Rows that have no time are taken in their order."""
    sample = fit.working.rows(f'cov_type="{kind}"')
    if sample.counts() is not None and kind == "HAC":
        raise FormularegError(
            'HAC errors need a time for each observation, so cannot take counts=. Use "DK".'
        )
    return (_driscoll_kraay if kind == "DK" else _newey_west)(fit, sample, maxlags)


def _newey_west(fit: Fit, sample: Sample, maxlags: int | None) -> Covariance:
    time, panel = sample.extras.get("time"), sample.extras.get("panel")
    if time is None:
        order = slots = np.arange(len(sample))
        (lags, df), along = _lags(maxlags, len(sample), len(sample), "rows"), ""
    else:
        codes, times = sample.factorized(time)
        units = None if panel is None else sample.codes(panel)
        order, steps = in_time_order(ticks(time.name, times)[codes], units, time.name)
        periods = len(sample) if units is None else int(np.bincount(units).max())
        lags, df = _lags(maxlags, periods, len(sample), "rows")
        slots = _slots(steps, lags)
        along = f" of {time.name}" + ("" if panel is None else f" within {panel.name}")
    working, weights = fit.working, sample.row_weights()
    scores = times_weights(working.residuals, weights)

    def whitened(some: slice) -> Floats:
        rows = some if time is None else order[some]
        columns = working.whitened_rows(sample, rows)
        columns *= scores[rows]
        return columns

    # By cell, a row costs a step for each lag; whitened, several for each column.
    if working.suits_cells(sample) and len(fit.columns.layout.wide) ** 2 * lags <= 2 * fit.rank:
        meat = _bartlett_by_cell(fit, scores, order, slots, lags)
    else:
        meat = _bartlett(whitened, slots, fit.rank, lags)
    candidates = undefined.vanishing(fit.solution, fit.nobs, scores, weights)
    directions, notes = undefined.exact_rows(fit.solution, sample, candidates).described("HAC")
    description = f"Newey-West, {plural(lags, 'lag')}{along}"
    return Covariance("HAC", description, meat, (), directions, notes, maxlags, fixed_b_df=df)


def _driscoll_kraay(fit: Fit, sample: Sample, maxlags: int | None) -> Covariance:
    """Apply Newey and West's estimator to the sums of the scores at each time."""
    time = sample.extras["time"]
    times = sample.factorized(time)[1]
    order, steps = in_time_order(ticks(time.name, times), None, time.name)
    lags, df = _lags(maxlags, len(times), len(times), "times")
    by_time = fit.with_rows(replace(fit.rows("time="), groups=(time,)))
    found = read_clusters(by_time, with_balance=False)
    sums = found.scores[0].sums
    if not isinstance(sums, np.ndarray):
        sums = cell_table(fit.columns.layout, fit.solution.basis).T @ sums
    meat = _bartlett(lambda some: sums[:, order[some]], _slots(steps, lags), fit.rank, lags)
    description = f"Driscoll-Kraay, {plural(lags, 'lag')} of {time.name}"
    return Covariance(
        "DK", description, meat, (len(times),), found.undefined, (), maxlags, fixed_b_df=df
    )


def _lags(maxlags: int | None, periods: int, count: int, counted: str) -> tuple[int, float | None]:
    """Return the last lag for `count` scores over some periods, and for the default lag its df.

    The default is that of Lazarus, Lewis, Stock and Watson (2018). With b = (L + 1) / `count`,
    t on 0.8 / b + 1 df has nearly the fixed-b critical values of Kiefer and Vogelsang (2005).
    """
    if maxlags is None:
        lags = min(math.ceil(1.3 * math.sqrt(periods)), periods - 1)
        return lags, round(0.8 * count / (lags + 1) + 1)
    if maxlags == FORMAT_1_LAGS:
        return int(4 * (count / 100) ** (2 / 9)), None
    if maxlags >= count:
        raise FormularegError(f"maxlags must be below the number of {counted}, {count:,}.")
    return int(maxlags), None


def _slots(steps: Floats, lags: int) -> Ints:
    return np.append(0, np.cumsum(np.minimum(steps, lags + 1))).astype(np.intp)


def _bartlett(scores: Callable[[slice], Floats], slots: Ints, rank: int, lags: int) -> Floats:
    """Return the meat, for a function that gives a run of whitened scores, one to a column.

    Two slots that are k apart share ``lags + 1 - k`` windows of ``lags + 1`` slots, so this comes
    from the cross-products of the moving sums, at a cost that does not grow with the lag.
    """
    span = lags + 1
    end, step = slots[-1] + span, max(block_rows(rank), 4 * span)

    def products(start: int) -> Floats:
        """Sum over the windows that end in a run of slots."""
        first, last = start - span, min(start + step, end)
        some = slice(*np.searchsorted(slots, [first + 1, last]))
        running, at = np.zeros((rank, last - first)), slots[some] - first
        if len(at):
            has_gaps = at[-1] - at[0] >= len(at)
            running[:, at if has_gaps else slice(at[0], at[-1] + 1)] = scores(some)
        np.cumsum(running, axis=1, out=running)
        windows = running[:, span:] - running[:, :-span]
        return row_products(windows, windows)

    return np.asarray(sum(in_threads(products, range(0, end, step), len(slots), rank + 1)) / span)


def _bartlett_by_cell(fit: Fit, scores: Floats, order: Ints, slots: Ints, lags: int) -> Floats:
    """Return the same meat by adding each pair of rows to a table of their cells."""
    from scipy.signal import oaconvolve

    layout = fit.columns.layout
    cells, table = fit.working.by_cell(fit.working.rows('cov_type="HAC"'))
    cells.data *= scores.repeat(layout.height)
    cells, dense = cells[order], len(layout.dense)
    values = np.zeros((layout.height, slots[-1] + lags + 1))
    codes = np.zeros(values.shape, dtype=np.intp)
    values[:, slots] = cells.data.reshape(-1, layout.height).T
    codes[:, slots] = cells.indices.reshape(-1, layout.height).T

    # Each pair is entered once, the earlier row first, and the transpose is added at the end.
    kernel = np.append(0.5, 1 - np.arange(1, lags + 1) / (lags + 1))
    half = np.zeros((len(table), len(table)))
    both_ways = np.concatenate([kernel[:0:-1], [1], kernel[1:]])
    for j in range(dense):
        half[j] = oaconvolve(values[j], both_ways, "same")[slots] @ cells
    half[:dense, :dense] /= 2
    later_values, later_codes = (
        sliding_window_view(a[dense:], lags + 1, 1) for a in (values, codes)
    )
    for own_values, own_codes in zip(values[dense:], codes[dense:], strict=True):
        by_code = slots[rows_in_order(own_codes[slots])]
        starts = np.flatnonzero(np.diff(own_codes[by_code], prepend=-1))
        pieces = np.union1d(starts, np.arange(0, len(slots), _CACHED_PAIRS // (lags + 1) + 1))
        for rows in np.split(by_code, pieces[1:]):  # each piece is of one cell
            terms = later_values[:, rows]
            terms *= kernel
            terms *= own_values[rows, None]
            half[own_codes[rows[0]]] += np.bincount(
                later_codes[:, rows].ravel(), terms.ravel(), len(half)
            )
    return np.asarray(table.T @ (half + half.T) @ table)
