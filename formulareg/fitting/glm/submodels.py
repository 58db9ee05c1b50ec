"""Fit a model again under linear restrictions, for likelihood-ratio tests and profile intervals.

A restricted fit takes the same Newton steps as the full one, along fewer directions. With Firth's
method it keeps the full model's penalty (Heinze and Schemper 2002, Statistics in Medicine 21).
"""

import math
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from formulareg.design.columns import Columns
from formulareg.fitting.estimates import CLASSICAL, Estimates, picking
from formulareg.fitting.glm.irls import MOST_ROUNDS
from formulareg.fitting.glm.likelihood import Observations
from formulareg.fitting.glm.newton import STEPS_IN_A_ROUND, Newton, newton_from
from formulareg.fitting.glm.passes import Passes, Solved
from formulareg.fitting.glm.starting import constant_parameters, starting_solution
from formulareg.linalg.arrays import Floats


@dataclass(frozen=True, eq=False)
class Submodels:
    """All the rows of a fit, separated or not, and a solution that whitens their columns.

    Attributes
    ----------
    estimates
        Those of that solution. Restrictions are given in its whitened coordinates.
    least_deviance
        That of the full model, up to the same constant as any other here.
    """

    newton: Newton
    solved: Solved
    estimates: Estimates
    least_deviance: float
    average: float

    @classmethod
    def of(cls, passes: Passes, solved: Solved, columns: Columns, average: float) -> "Submodels":
        """Prepare to refit the model of which `solved` is the solution."""
        least = newton_from(passes, solved).sums(solved.parameters, 1.0).deviance
        if passes.likelihood.separating:  # those rows are fitted exactly, and add no deviance
            passes = passes.with_separating()
            solved = starting_solution(passes, average)
        estimates = Estimates(columns, solved.solution, 1.0, math.inf, CLASSICAL)
        return cls(newton_from(passes, solved), solved, estimates, least, average)

    def rise(self, restrictions: Floats, excess: Floats) -> float:
        """Return what restrictions add to the deviance; NaN if the model cannot then be fitted.

        They are independent whitened combinations, one to a row, each of which must be less by its
        `excess` than it is in `estimates`.
        """
        if not len(restrictions):
            return 0.0
        axes, triangle = np.linalg.qr(restrictions.T, mode="complete")
        count, basis = len(restrictions), self.solved.basis
        held = np.linalg.solve(triangle[:count].T, excess) @ axes[:, :count].T
        newton = replace(self.newton, directions=axes[:, count:].T @ basis)
        # The first start is the best under a quadratic deviance. The second is within any range.
        nearest = self.solved.parameters - held @ basis
        deviance = _least_deviance(newton, nearest)
        if math.isnan(deviance):
            step = _fit_along(newton, self._constant - nearest)
            deviance = _least_deviance(newton, nearest + step)
        return float(np.maximum(deviance - self.least_deviance, 0))

    def rise_at(self, position: int, value: float) -> float:
        """Return what holding one coefficient at a value adds to the deviance."""
        count = len(self.estimates.values)
        estimate, whitened, _ = self.estimates.combine(picking(np.array([position]), count))
        return self.rise(whitened, estimate - value)

    def random_predictor(self) -> Floats:
        """Return the rows' η, offsets included, for random parameters. They must be in memory."""
        rng, passes = np.random.default_rng(0), self.newton.passes
        parameters = rng.standard_normal(len(self.solved.basis)) @ self.solved.basis
        parameters *= self.solved.solution.lengths[0]  # so that each column's part is near 1
        parameters[passes.layout.size :] = rng.standard_normal(len(parameters) - passes.layout.size)
        return np.concatenate(passes.fold(lambda block: [block.eta(parameters)]))

    def can_fit(self, eta: Floats) -> bool:
        """Tell whether some parameters give the rows this η. They must be in memory."""
        solved = self.newton.passes.solve(
            lambda block: (eta[block.rows] - block.offsets, np.ones(len(block.response)))
        )
        return solved.solution.ssr <= 1e-12 * float(eta @ eta)

    @cached_property
    def _constant(self) -> Floats:
        return constant_parameters(self.newton.passes, self.average)


def _least_deviance(newton: Newton, parameters: Floats) -> float:
    """Take steps until the deviance stops falling, as it does even under separation."""
    for _ in range(MOST_ROUNDS):
        parameters, _, deviance, decrement, converged = newton.run(parameters, STEPS_IN_A_ROUND)
        if converged or math.isnan(deviance) or decrement <= 1e-12 * (abs(deviance) + 1e-3):
            return deviance
    return math.nan


def _fit_along(newton: Newton, change: Floats) -> Floats:
    """Return the step along Newton's directions that moves η most nearly as `change` does."""
    directions = newton.directions

    def products(block: Observations) -> Floats:
        columns = block.times(directions)
        return np.asarray(columns @ np.vstack([columns, block.times(change)]).T)

    sums = newton.passes.fold(products)
    return np.asarray(np.linalg.lstsq(sums[:, :-1], sums[:, -1], rcond=None)[0] @ directions)
