"""The chance that a weighted sum of squared normal values is negative."""

import math

import numpy as np

from formulareg.linalg.arrays import Floats


def chance_negative(weights: Floats) -> float:
    """Return P(Σ weight × z² < 0), for independent standard normal z.

    The moment generating function is inverted along a line through its saddle point, where the
    integrand does not cancel, so that tiny chances keep their digits.

    Examples
    --------
    >>> round(chance_negative(np.array([-1.0, 3.0])), 12)
    0.333333333333
    """
    if weights.min() >= 0 or weights.max() <= 0:
        return float(weights.min() < 0)
    if weights.sum() < 0:
        return 1 - chance_negative(-weights)

    def log_integrand(points: np.ndarray) -> np.ndarray:
        return np.asarray(-np.log(1 - 2 * np.outer(points, weights)).sum(1) / 2 - np.log(-points))

    pole = 0.5 / weights.min()
    candidates = pole / (1 + np.exp(np.linspace(-8, 25, 100)))
    saddle = candidates[log_integrand(candidates).argmin()]
    width, step = min(-saddle, saddle - pole), 0.1
    nodes = np.arange(step / 2, 45 / max(math.sqrt(len(weights)) / 2, 1), step)
    values = np.exp(log_integrand(saddle + 1j * width * np.sinh(nodes))).real
    return float(values @ np.cosh(nodes) * width * step / math.pi)
