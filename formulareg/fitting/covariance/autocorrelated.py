"""The covariance that allows for autocorrelation (Newey and West, 1987)."""

from collections.abc import Iterable

import numpy as np

from formulareg.errors import FormularegError, plural
from formulareg.fitting.estimates import Covariance
from formulareg.fitting.fit import Fit
from formulareg.fitting.working import scored_blocks
from formulareg.linalg.arrays import Floats


def autocorrelated(fit: Fit, maxlags: int | None) -> Covariance:
    """Return the covariance for rows that are in order of time."""
    sample = fit.working.rows('cov_type="HAC"')
    lags = int(4 * (fit.nobs / 100) ** (2 / 9)) if maxlags is None else int(maxlags)
    if maxlags is not None and lags >= fit.nobs:
        raise FormularegError(f"maxlags must be below the number of rows, {fit.nobs:,}.")
    blocks = scored_blocks(fit.solution, sample)
    scores = (block.times(fit.solution.basis) * e for _, block, e in blocks)
    meat = _newey_west(scores, fit.rank, lags)
    return Covariance("HAC", f"Newey-West, {plural(lags, 'lag')}", meat, maxlags=maxlags)


def _newey_west(blocks: Iterable[Floats], rank: int, lags: int) -> Floats:
    """Return Σ (1 − |s − t| / (lags + 1))₊ uₛuₜᵀ, for scores u in blocks with one row to a column.

    Two rows that are k apart share ``lags + 1 - k`` windows of ``lags + 1`` rows, so this comes
    from the cross-products of the moving sums, at a cost that does not grow with the lag.
    """
    meat, recent = np.zeros((rank, rank)), np.zeros((rank, lags + 1))
    for scores in blocks:
        joined = np.concatenate([recent, scores], axis=1)
        running = np.cumsum(joined, axis=1)
        windows = running[:, lags + 1 :] - running[:, : scores.shape[1]]
        meat += windows @ windows.T
        recent = joined[:, -lags - 1 :]
    overhanging = np.cumsum(recent[:, :0:-1], axis=1)
    return np.asarray((meat + overhanging @ overhanging.T) / (lags + 1))
