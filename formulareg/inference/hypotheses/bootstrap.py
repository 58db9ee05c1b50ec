"""The restricted wild cluster bootstrap (Cameron, Gelbach and Miller 2008), with no refits.

Each draw multiplies every cluster's residuals from the restricted fit by one random number. Its
estimate and its clustered variance follow from the clusters' sums, and are linear and quadratic in
the null value, so the same draws test every value (Roodman, MacKinnon, Nielsen and Webb 2019).
"""

import math
from collections.abc import Callable, Iterator

import numpy as np

from formulareg.errors import DataError, FormularegError, check_alpha, check_whole
from formulareg.fitting.covariance.bias_reduced import (
    MOST_VALUES,
    cluster_cross_products,
    crossed_effects,
    is_within_limit,
)
from formulareg.fitting.fit import Fit
from formulareg.inference.hypotheses import linear
from formulareg.inference.hypotheses.equations import read_hypothesis
from formulareg.linalg.arrays import Floats
from formulareg.render import ResultFrame, result_frame

FEWEST_DRAWS, MOST_DRAWS = 99, 1_000_000
_FEWEST_FOR_SIGNS = 10  # fewer clusters have too few patterns of signs to give a small p-value
_WEBB = np.sqrt([0.5, 1, 1.5]).repeat(2) * np.tile([-1, 1], 3)
_BLOCK_VALUES = 2**16
_FARTHEST = 1e4  # in standard errors; an interval that reaches so far is unbounded
_BISECTIONS = 24


def bootstrap_test(fit: Fit, given: object, draws: int, seed: int, alpha: float) -> ResultFrame:
    """Test each equation of a hypothesis by itself, and invert the test for an interval."""
    check_whole("seed", seed, 0)
    clusters = _checked_clusters(fit, draws, alpha)
    stated = read_hypothesis(given, fit.columns)
    frame = linear.tabulate_equations(fit.estimates, stated, alpha)
    labels, products, _ = cluster_cross_products(fit, crossed_effects(fit, clusters))
    # The draws must not depend on the order of the rows, or of the partitions.
    products = products[np.argsort(labels.astype(str))]
    found = np.full((len(frame), 3), np.nan)
    for i, whitened in enumerate(fit.estimates.combine(stated.matrix).whitened):
        if frame["se"].iloc[i] > 0:
            length, estimate = np.linalg.norm(whitened), frame["estimate"].iloc[i]
            pvalue = _pvalue_function(products, whitened / length, draws, seed)
            unit = length * math.sqrt(fit.working.ssr)
            se = frame["se"].iloc[i] / unit
            ends = (estimate - unit * _end(pvalue, side * se, alpha) for side in (1, -1))
            found[i] = pvalue((estimate - stated.values[i]) / unit), *ends
    frame[["pvalue", "lower", "upper"]], frame["df"] = found, np.nan
    multipliers = "Webb's six weights" if clusters < _FEWEST_FOR_SIGNS else "random signs"
    how = f"{draws:,} draws of {multipliers}"
    if _is_enumerated(clusters, draws):
        how = f"all {2**clusters:,} patterns of signs"
    notes = [
        f"The p-value and the interval come from {how} for the {clusters:,} clusters, with the "
        f"hypothesis imposed. The standard error is the model's: {fit.covariance.description}."
    ]
    title, shown = "Wild cluster bootstrap", frame.drop(columns="df")
    return result_frame(frame, title, notes=notes, alpha=alpha, statistic="t", shown=shown)


def _checked_clusters(fit: Fit, draws: object, alpha: float) -> int:
    check_alpha(alpha)
    if fit.resists_outliers:
        raise FormularegError("bootstrap_test() is not available for rlm(). Use t_test().")
    check_whole("draws", draws, FEWEST_DRAWS, MOST_DRAWS)
    if len(fit.covariance.clusters) != 1 or fit.covariance.kind == "DK":
        raise FormularegError(
            "bootstrap_test() needs one way of clustering. Fit with it, as in "
            'cov_type="cluster", groups="firm".'
        )
    if not is_within_limit(fit.covariance.clusters[0], fit.rank):
        raise DataError(
            f"For bootstrap_test(), clusters × columns² may be at most {MOST_VALUES:,}. Move "
            "factors with many levels to absorb=."
        )
    return fit.covariance.clusters[0]


def _is_enumerated(clusters: int, draws: int) -> bool:
    return _FEWEST_FOR_SIGNS <= clusters <= math.log2(draws)


def _multipliers(clusters: int, draws: int, seed: int) -> Iterator[Floats]:
    """Yield blocks of draws, each a row with a number of mean 0 and variance 1 for each cluster."""
    if _is_enumerated(clusters, draws):
        yield 2.0 * (np.arange(2**clusters)[:, None] >> np.arange(clusters) & 1) - 1
        return
    rng, step = np.random.default_rng(seed), _BLOCK_VALUES // clusters + 1
    values = _WEBB if clusters < _FEWEST_FOR_SIGNS else np.array([-1.0, 1.0])
    for start in range(0, draws, step):
        yield values.take(rng.integers(len(values), size=(min(step, draws - start), clusters)))


def _pvalue_function(
    products: Floats, direction: Floats, draws: int, seed: int
) -> Callable[[float], float]:
    """Return the p-value as a function of δ, the estimate along `direction` less its null value."""
    clusters, rank = len(products), len(direction)
    # With H for a cluster's QᵀQ and u for its Qᵀe, its restricted score is u + δ H c.
    scores, slopes = products[:, :-1, -1], products[:, :-1, :rank] @ direction
    parts = [(part, part[:, :rank] @ direction) for part in (scores, slopes)]
    blocks = []
    for signs in _multipliers(clusters, draws, seed):
        fixed, moving = (signs * along - signs @ part @ slopes.T for part, along in parts)
        pairs = (fixed, fixed), (fixed, moving), (moving, moving)
        sums = [np.einsum("dg,dg->d", *pair) for pair in pairs]
        blocks.append([*(signs @ along for _, along in parts), *sums])
    level, slope, squares, cross, slope_squares = np.concatenate(blocks, axis=1)
    observed = parts[0][1] @ parts[0][1]
    itself = 0 if _is_enumerated(clusters, draws) else 1  # the data count as one more draw

    def pvalue(delta: float) -> float:
        variances = squares + delta * (2 * cross + delta * slope_squares)
        # A draw whose signs are all the same gives the data again, and must count as a tie.
        as_large = (level + delta * slope) ** 2 * observed >= (1 - 1e-9) * delta**2 * variances
        return (np.count_nonzero(as_large) + itself) / (len(level) + itself)

    return pvalue


def _end(pvalue: Callable[[float], float], step: float, alpha: float) -> float:
    """Return the δ, of the sign of `step`, at which the test begins to reject; by bisection."""
    inside, outside = 0.0, step
    while pvalue(outside) > alpha:
        inside, outside = outside, 2 * outside
        if outside / step > _FARTHEST:
            return math.copysign(math.inf, step)
    for _ in range(_BISECTIONS):
        middle = (inside + outside) / 2
        inside, outside = (middle, outside) if pvalue(middle) > alpha else (inside, middle)
    return outside
