"""The loss functions ρ of a residual u, in units of the scale, and the two estimates of that scale.

The derivative of ρ is ψ, and a row's robustness weight is ψ(u) / u.
"""

from dataclasses import dataclass

import numpy as np

from formulareg.linalg.arrays import Floats

NORMAL_QUARTILE = 0.6745  # to the four places that are customary in the MAD
BREAKDOWN = 0.5
_MOST_SCALE_STEPS = 200


@dataclass(frozen=True)
class Bisquare:
    """Tukey's bisquare, which gives no weight to a residual beyond the `limit`."""

    limit: float

    def remainder(self, u: Floats) -> Floats:
        """Return 1 − (u / limit)², or 0 beyond the limit."""
        return np.asarray(np.maximum(1 - np.square(u / self.limit), 0))

    def share(self, u: Floats) -> Floats:
        """Return ρ(u) as a share of its greatest value."""
        remainder = self.remainder(u)
        return 1 - remainder * remainder * remainder

    def rho(self, u: Floats) -> Floats:
        """Return ρ(u)."""
        return self.share(u) * (self.limit**2 / 6)

    def weights(self, u: Floats) -> Floats:
        """Return ψ(u) / u."""
        return np.square(self.remainder(u))

    def slopes(self, u: Floats) -> Floats:
        """Return ψ′(u)."""
        remainder = self.remainder(u)
        return remainder * (5 * remainder - 4)


@dataclass(frozen=True)
class Huber:
    """Huber's loss: a square up to the `limit`, and a straight line beyond."""

    limit: float

    def rho(self, u: Floats) -> Floats:
        """Return ρ(u)."""
        psi = u.clip(-self.limit, self.limit)
        return np.asarray(psi * (u - psi / 2))

    def weights(self, u: Floats) -> Floats:
        """Return ψ(u) / u."""
        return np.asarray(self.limit / np.maximum(np.abs(u), self.limit))

    def slopes(self, u: Floats) -> Floats:
        """Return ψ′(u)."""
        return (np.abs(u) <= self.limit).astype(float)


Loss = Bisquare | Huber

S_LOSS = Bisquare(1.54764)  # its M-scale estimates the standard deviation of normal errors
MM_LOSS = Bisquare(4.685061)  # this and the next are 95% efficient for normal errors
HUBER_LOSS = Huber(1.345)


def mad(residuals: Floats) -> Floats:
    """Return the median absolute residual along the last axis, as a normal standard deviation."""
    sizes, middle = np.abs(residuals), residuals.shape[-1] // 2
    sizes.partition(middle)  # at one place, which is several times as fast as np.median's two
    upper = sizes[..., middle]
    lower = upper if residuals.shape[-1] % 2 else sizes[..., :middle].max(axis=-1)
    return np.asarray((lower + upper) / (2 * NORMAL_QUARTILE))


def m_scale(
    residuals: Floats, df: int, start: Floats, least: Floats, tolerance: float = 1e-14
) -> Floats:
    """Solve Σ ρ(r / s) / ρ(∞) = df / 2 for s ≥ `least`, along the last axis.

    The method is Newton's in 1 / s², in which the sum is concave. So after one step that passes
    the root, the others close in on it from one side. The `tolerance` is relative.
    """
    target = BREAKDOWN * df
    is_positive = np.add.reduce(np.abs(residuals) > S_LOSS.limit * least[..., None], -1) > target
    scale = np.maximum(start * is_positive, least)
    for _ in range(_MOST_SCALE_STEPS):
        remainder = S_LOSS.remainder(residuals / scale[..., None])
        squares = remainder * remainder
        cubes = np.add.reduce(squares * remainder, -1)
        shortfall = target - residuals.shape[-1] + cubes
        slope = np.maximum(3 * (np.add.reduce(squares, -1) - cubes), 1e-12)
        change = shortfall / slope * is_positive
        scale = np.maximum(scale / np.sqrt(np.maximum(1 + change, 0.01)), least)
        if not np.count_nonzero(change * change >= tolerance):  # about this error is left
            break
    return np.asarray(scale)
