"""The covariances of MM and Huber estimates, for the coefficients of a `Problem`'s columns."""

import numpy as np

from formulareg.fitting.rlm.descent import Point
from formulareg.fitting.rlm.losses import BREAKDOWN, HUBER_LOSS, MM_LOSS, S_LOSS
from formulareg.fitting.rlm.problem import Problem
from formulareg.linalg.arrays import Floats


def mm_covariance(problem: Problem, point: Point, initial: Point) -> Floats:
    """Return the sandwich of Croux, Dhaene and Hoorelbeke (2003), for independent errors.

    It allows for unequal variances, for skewed errors, and for the scale being estimated. Row i
    moves the estimates by s H⁻¹ (ψᵢ zᵢ − (ρᵢ − ½) d). Here H = Σ ψ′ z zᵀ, ρ is the `initial`
    S-estimate's loss as a share of its greatest, and d = Σ ψ′ u z / Σ ρ′ u carries the scale's
    error over to the coefficients.
    """
    u, initial_u = point.scaled, initial.scaled
    psi, slopes, rho = MM_LOSS.weights(u) * u, MM_LOSS.slopes(u), S_LOSS.share(initial_u)
    rho_slope = (S_LOSS.weights(initial_u) * initial_u) @ initial_u * 6 / S_LOSS.limit**2
    drift = problem.columns @ (slopes * u) / rho_slope
    crossed = np.outer(problem.columns @ (psi * rho), drift)
    meat = problem.gram(psi * psi) - crossed - crossed.T
    # The paper's Σ (ρ² − ¼) falls short of the sum of squares, and so may leave a variance below 0.
    papers = meat + np.sum(rho * rho - BREAKDOWN**2) * np.outer(drift, drift)
    squares = meat + np.sum((rho - BREAKDOWN) ** 2) * np.outer(drift, drift)
    eigenvalues = np.linalg.eigvalsh(papers)
    meat = papers if eigenvalues[0] > -1e-12 * eigenvalues[-1] else squares
    bread = point.scale * np.linalg.inv(problem.gram(slopes))
    return np.asarray(bread @ meat @ bread)


def huber_covariance(problem: Problem, point: Point) -> Floats:
    """Return Huber's (1981) K² s² Σψ² / (n − p) / mean(ψ′)² (ZᵀZ)⁻¹, for orthonormal columns.

    K = 1 + p var(ψ′) / (n mean(ψ′)²) is his correction for small samples.
    """
    u, (rank, count) = point.scaled, problem.columns.shape
    psi, slopes = HUBER_LOSS.weights(u) * u, HUBER_LOSS.slopes(u)
    correction = 1 + rank * slopes.var(ddof=1) / (count * slopes.mean() ** 2)
    variance = psi @ psi / problem.df * (correction * point.scale / slopes.mean()) ** 2
    return np.asarray(variance * np.eye(rank))
