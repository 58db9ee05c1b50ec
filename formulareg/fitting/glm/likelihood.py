"""The likelihood of a block of rows, and the working regression that it gives.

A vector of *parameters* has a coefficient for each shifted working column, with 0 for the response,
and then the effect of each absorbed level. For a row x of columns and dummies, η = xθ + offset.
"""

from collections.abc import Callable, Iterator
from dataclasses import dataclass, replace

import numpy as np

from formulareg.data.variable import Variable
from formulareg.design.columns import RESPONSE
from formulareg.design.sample import Sample
from formulareg.fitting.glm.families import Terms
from formulareg.fitting.glm.specification import Specification, offsets_of
from formulareg.linalg.arrays import Floats, Ints
from formulareg.linalg.blocks import Block, Layout

MOVED = 1e-6  # the least change in η along a separating direction that is more than rounding
_ANY_ETA = -1.0  # what stands for the infinite η of a separated row, which has no weight


@dataclass(eq=False)
class Observations:
    """A block of rows, with all that the likelihood needs of them.

    Attributes
    ----------
    prior_weights, weights
        Each row's weight times its count and its trials; and the same, but 0 if it is separated.
    levels
        For each absorbed factor, the position of each row's effect among the parameters.
    limits
        If there is separation, 1 or −1 in the rows whose η is ∞ or −∞, and 0 in the others.
    """

    rows: slice
    columns: Block
    response: Floats
    prior_weights: Floats | float
    weights: Floats | float
    counts: Floats | float
    trials: Floats | float
    offsets: Floats | float
    levels: list[Ints]
    limits: Floats | None = None

    def times(self, parameters: Floats) -> Floats:
        """Return xθ for a vector θ, or for each row θ of a matrix."""
        result = self.columns.times(parameters)
        for levels in self.levels:
            result += parameters.take(levels, axis=-1)
        return result

    def eta(self, parameters: Floats) -> Floats:
        """Return the linear predictor, with a harmless finite value in the separated rows."""
        eta = self.times(parameters)
        eta += self.offsets
        return eta if self.limits is None else np.where(self.limits, _ANY_ETA, eta)

    def limiting_eta(self, parameters: Floats) -> Floats:
        """Return the linear predictor, which is infinite in the separated rows."""
        eta = self.eta(parameters)
        if self.limits is None:
            return eta
        return np.where(self.limits, np.copysign(np.inf, self.limits), eta)

    def weighted(self, values: Floats) -> Floats:
        """Multiply by the prior weights."""
        is_unweighted = isinstance(self.weights, float) and self.weights == 1
        return values if is_unweighted else values * self.weights

    def as_regression(self, response: Floats, weights: Floats) -> Block:
        """Return the block with another response and other weights."""
        self.columns.values[self.columns.layout.row_of[-1]] = response
        self.columns.weights = weights
        return self.columns


Regression = Callable[[Observations], tuple[Floats, Floats]]  # gives a response and its weights


@dataclass(frozen=True, eq=False)
class Likelihood:
    """How rows enter the likelihood. It holds none of them, so it can be sent to Dask's workers.

    Attributes
    ----------
    shift
        The shift of each subterm, to which all parameters refer.
    separating
        Vectors of parameters along which the likelihood rises for ever. The rows that they move are
        separated, each in the sense of the first that moves it.
    """

    specification: Specification
    shift: Floats
    separating: tuple[Floats, ...] = ()

    def observations(
        self, sample: Sample, levels: list[Ints] | None = None, layout: Layout | None = None
    ) -> Iterator[Observations]:
        """Yield a sample's rows in blocks. `levels` are its `absorbed_levels`, if known."""
        specification = self.specification
        levels = absorbed_levels(sample) if levels is None else levels
        for rows in sample.slices():
            columns = Block(layout or sample.design.columns.layout, sample.raw(rows), self.shift)
            weights = specification.weights(sample, rows)
            trials = specification.trials_of(sample, rows)
            response, offsets = specification.response(sample, rows), offsets_of(sample, rows)
            some_levels = [codes[rows] for codes in levels]
            counts = 1.0 if (counted := sample.counts(rows)) is None else counted
            block = Observations(
                rows, columns, response, weights, weights, counts, trials, offsets, some_levels
            )
            if self.separating:
                block.limits = self.limits(block.times)
                block.weights = weights * (block.limits == 0)
            yield block

    def limits(self, times: Callable[[Floats], Floats]) -> Floats:
        """Return the sign of each row's infinite η, or 0, from a function that gives xθ."""
        moves = times(np.array(self.separating))
        moves[np.abs(moves) <= MOVED] = 0
        first: Floats = moves[(moves != 0).argmax(axis=0), np.arange(moves.shape[1])]
        return np.sign(first)

    def terms(self, block: Observations, eta: Floats, root: Floats | None = None) -> Terms:
        """Evaluate the likelihood for a weight of 1. `root`, R⁻ᵀ, adds Firth's penalty.

        The penalty adds h/2 × d log w / dη to a row's score, for leverage h and working weight w.
        For the logit link that is as if the row had h more trials, half of them successes.
        """
        family = self.specification.family
        terms = family.terms(block.response, eta)
        if root is None:
            return terms
        whitened = block.times(root)
        leverages = terms.expected * np.einsum("ij,ij->j", whitened, whitened)
        score = terms.score + leverages / 2 * family.log_information_slope(eta)
        observed = terms.observed
        if self.specification.is_binomial:
            observed = observed + leverages * terms.expected
        return terms._replace(score=score, observed=observed)

    def working(self, parameters: Floats, root: Floats | None = None) -> Regression:
        """Return the regression whose solution is the next step of Fisher scoring."""

        def regression(block: Observations) -> tuple[Floats, Floats]:
            return self.working_at(block, block.eta(parameters), root)

        return regression

    def working_at(
        self, block: Observations, eta: Floats, root: Floats | None = None
    ) -> tuple[Floats, Floats]:
        """Return the working response η − offset + (y − μ) dη/dμ, and the working weights."""
        terms = self.terms(block, eta, root)
        weights = self.floored(terms.expected, terms.score)
        return eta - block.offsets + terms.score / weights, block.weighted(weights)

    def floored(self, information: Floats, score: Floats) -> Floats:
        """Keep a working residual, score / information, finite in a grossly misfitted row."""
        if not self.specification.family.is_discrete:
            return information
        return np.maximum(information, 1e-14 * np.abs(score) + 1e-300)

    def regression_rows(self, regression: Regression, sample: Sample) -> Sample:
        """Return a sample with the response and the weights of a regression."""
        values = np.empty((2, len(sample)))
        with np.errstate(all="ignore"):
            for block in self.observations(sample):
                values[0, block.rows], values[1, block.rows] = regression(block)
        if (counts := sample.counts()) is not None:
            values[1] /= counts
        values = sample.spread_out(values)
        weights = Variable("the working weights", values[1])
        return replace(sample, values=sample.values | {RESPONSE: values[:1]}, weights=weights)


def absorbed_levels(sample: Sample) -> list[Ints]:
    """Return, for each absorbed factor, the position of each row's effect among the parameters."""
    start, positions = sample.design.columns.layout.size, []
    for codes, levels in map(sample.factorized, sample.absorbed):
        positions.append(np.add(codes, start, dtype=np.intp))
        start += len(levels)
    return positions
