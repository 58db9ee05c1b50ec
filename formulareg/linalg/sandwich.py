"""The meat of sandwich covariances. In whitened coordinates the bread is the identity."""

from collections.abc import Iterable

import numpy as np

from formulareg.linalg.arrays import Floats, Ints

# Each squared residual is divided by (1 - leverage) to this power.
LEVERAGE_POWERS = {"HC0": 0, "HC1": 0, "HC2": 1, "HC3": 2}
FULL_LEVERAGE = 1 - 1e-10


def hc_weights(kind: str, scores: Floats, leverages: Floats) -> tuple[Floats, Ints]:
    """Adjust weighted residuals for leverage. Also return the rows where that is 0 / 0."""
    power, free = LEVERAGE_POWERS[kind], 1 - leverages
    exact = np.flatnonzero(leverages > FULL_LEVERAGE)
    free[exact] = np.inf
    return scores / (free if power == 2 else np.sqrt(free)), exact


def newey_west(blocks: Iterable[Floats], lags: int) -> Floats:
    """Return the Bartlett-weighted spread of scores, given in blocks with one row to a column.

    Two rows that are k apart share ``lags + 1 - k`` windows of ``lags + 1`` rows, so this is the
    spread of the moving sums, at a cost that does not grow with the lag.
    """
    meat, recent = None, None
    for scores in blocks:
        if recent is None or meat is None:
            meat, recent = np.zeros((len(scores),) * 2), np.zeros((len(scores), lags + 1))
        joined = np.concatenate([recent, scores], axis=1)
        running = np.cumsum(joined, axis=1)
        windows = running[:, lags + 1 :] - running[:, : scores.shape[1]]
        meat += windows @ windows.T
        recent = joined[:, -lags - 1 :]
    assert meat is not None
    assert recent is not None
    overhanging = np.cumsum(recent[:, :0:-1], axis=1)
    return np.asarray((meat + overhanging @ overhanging.T) / (lags + 1))
