"""Degrees of freedom for a clustered covariance, from the first two moments of its estimate.

The estimated variance of a combination c is Σ s², over the clusters' adjusted scores s. If the
errors are normal and independent, its moments follow from the covariances of those scores. It is
taken to be a multiple of χ² (Satterthwaite 1946; Bell and McCaffrey 2002), or for several
combinations a Wishart matrix (Pustejovsky and Tipton 2018).
"""

from dataclasses import dataclass

import numpy as np

from formulareg.linalg.arrays import Floats

_BLOCK_VALUES = 2**18
_MOST_FLOPS = 1e10  # past this the clusters are so many that their scores are all but independent


@dataclass(frozen=True, eq=False)
class ScoreMoments:
    """The covariances of the clusters' adjusted scores, for whitened combinations c and d.

    Attributes
    ----------
    own
        For each cluster g, the matrix V for which cᵀVd is the covariance of its own two scores.
    loadings, coupling
        For each cluster a matrix P, and one matrix J. The scores of different clusters g and h
        have the covariance (P_g c)ᵀ J (P_h d), since their residuals come from one fit.
    """

    own: Floats
    loadings: Floats
    coupling: Floats

    def df(self, whitened: Floats) -> Floats:
        """Return Satterthwaite's degrees of freedom for each combination, one to a row."""
        clusters, width, rank = self.loadings.shape
        result = np.empty(len(whitened))
        step = _BLOCK_VALUES // (clusters * width + 1) + 1
        own, loadings = (
            part.reshape(clusters * part.shape[1], rank).T for part in (self.own, self.loadings)
        )
        for start in range(0, len(whitened), step):
            some = whitened[start : start + step]
            variances = np.einsum(
                "rgk,rk->rg", (some @ own).reshape(len(some), clusters, rank), some
            )
            left = (some @ loadings).reshape(len(some), clusters, width)
            right = (left.reshape(len(some) * clusters, width) @ self.coupling).reshape(left.shape)
            # The trace of a product's square is the same in either order, so take the smaller.
            product = (
                left @ right.swapaxes(1, 2) if clusters < width else left.swapaxes(1, 2) @ right
            )
            between = np.einsum("rab,rba->r", product, product)
            between -= np.square(np.einsum("rga,rga->rg", left, right)).sum(axis=1)
            squares = np.square(variances).sum(axis=1) + np.maximum(between, 0)
            with np.errstate(invalid="ignore"):
                result[start : start + step] = variances.sum(axis=1) ** 2 / squares
        return np.maximum(result, 1)

    def wishart_df(self, whitened: Floats) -> float:
        """Return the df of the Wishart matrix that varies as much as their estimated covariance."""
        count, (clusters, width, _) = len(whitened), self.loadings.shape
        expected = whitened @ self.own.sum(axis=0) @ whitened.T
        standardized = np.linalg.solve(np.linalg.cholesky(expected), whitened)
        variance = _total_variance(standardized @ self.own @ standardized.T)
        if clusters * (width * count) ** 2 <= _MOST_FLOPS:
            left = self.loadings @ standardized.T
            right = self.coupling @ left
            between = -_total_variance(left.swapaxes(1, 2) @ right)
            for j in range(count):  # the same sum over all pairs of clusters, with no pair formed
                forward = np.tensordot(left[:, :, j], right, (0, 0))
                backward = np.tensordot(right[:, :, j], left, (0, 0))
                between += np.vdot(forward, backward) + np.einsum("abt,bat->", forward, forward)
            variance += max(between, 0)
        return count * (count + 1) / variance


def df_gain(variances: Floats, added: Floats | float) -> Floats:
    """Return the factor by which their df grow when a known variance is added to estimates."""
    with np.errstate(divide="ignore", invalid="ignore"):
        return (1 + added / variances) ** 2


def _total_variance(covariances: Floats) -> float:
    """Return Σ tr(C)² + tr(C²), which is what scores with covariances C add to the variance."""
    traces = np.einsum("gss->g", covariances)
    return float(traces @ traces + np.einsum("gst,gts->", covariances, covariances))
