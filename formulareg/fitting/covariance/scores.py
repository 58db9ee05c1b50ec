"""What every robust covariance starts from. In whitened coordinates the bread is the identity."""

from collections.abc import Iterator

from formulareg.design.sample import Sample
from formulareg.fitting.fit import Fit
from formulareg.linalg.arrays import Floats
from formulareg.linalg.blocks import Block
from formulareg.linalg.solver import Solution

WHITENED_VALUES = 2**21  # in one block


def scored_blocks(
    solution: Solution, sample: Sample, *, short: bool = True
) -> Iterator[tuple[slice, Block, Floats]]:
    """Yield each block with its residuals times their weights. A `short` one can be whitened."""
    most = max(WHITENED_VALUES // (len(solution.basis) + 1), 256) if short else None
    for rows, block in sample.blocks(solution.shift, exact=solution.cancels, most=most):
        residuals = solution.residuals(block)
        yield rows, block, residuals if block.weights is None else residuals * block.weights


def small_sample_factor(fit: Fit, numerator: int, parameters: int) -> float:
    """Return a count over the residual degrees of freedom that so many parameters leave."""
    return numerator / max(fit.nobs - parameters, 1)
