"""Maximise the likelihood of a generalised linear model, or find its limit under separation.

Each round takes a few Newton steps, and ends with a step of Fisher scoring by the least-squares
solver. That settles the rank, renews the whitening, and confirms convergence. The last one is the
working regression of the fit.
"""

import math
from dataclasses import replace
from functools import partial
from typing import NamedTuple

import numpy as np

from formulareg.errors import DataError
from formulareg.fitting.glm.likelihood import Observations
from formulareg.fitting.glm.newton import STEPS_IN_A_ROUND, Newton, newton_from
from formulareg.fitting.glm.passes import Passes, Solved
from formulareg.fitting.glm.separation import separating_direction
from formulareg.fitting.glm.specification import Specification
from formulareg.fitting.glm.starting import constant_parameters, first_solution, starting_solution
from formulareg.fitting.glm.theta import excess_variance, theta_derivatives
from formulareg.linalg.arrays import Floats

MOST_ROUNDS = 40
# The most that the last step of Fisher scoring may move η: at first, and once rounding has had
# several rounds in which to show that it allows no better.
CONFIRMED, CONFIRMED_AT_LAST = 1e-8, 1e-6
_EARLY_ROUNDS = 3
_ON_THE_BOUNDARY = 1e-7  # how near a probability or a relative count must come to its limit
_RUNAWAY = 100.0  # if η for a measurement has moved so far from its start, it will not come back


class Maximum(NamedTuple):
    """The rows with their final likelihood, and the first and last least-squares solutions."""

    passes: Passes
    first: Solved
    last: Solved


def maximise(passes: Passes, average: float) -> Maximum:
    """Fit from starting values. `average` is the mean of the response."""
    first = solved = first_solution(passes, average)
    while not isinstance(last := _iterate(passes, solved, average), Solved):
        passes = passes.with_separating(*passes.likelihood.separating, last)
        solved = starting_solution(passes, average)
    if passes.likelihood.specification.family_name == "negative_binomial":
        passes, last = _with_theta(passes, last, average)
    return Maximum(passes, first, last)


def _iterate(passes: Passes, solved: Solved, average: float) -> Solved | Floats:
    """Return the solution at the maximum, or else a separating direction."""
    likelihood, newton = passes.likelihood, newton_from(passes, solved)
    specification, rank = likelihood.specification, len(solved.basis)
    start = parameters = solved.parameters
    for rounds in range(MOST_ROUNDS):
        progress = newton.run(parameters, STEPS_IN_A_ROUND)
        if math.isnan(progress.deviance) and not rounds:
            progress = newton.run(constant_parameters(passes, average), STEPS_IN_A_ROUND)
        if math.isnan(progress.deviance):
            break
        parameters = progress.parameters
        if not specification.family.is_discrete and newton.size(parameters - start) > _RUNAWAY:
            break
        if specification.has_bounded_predictor and (progress.converged or rounds >= _EARLY_ROUNDS):
            _check_interior(passes, parameters, average)
        solved = passes.solve(likelihood.working(parameters, newton.root(parameters)[0]))
        # Weights that vanish can make a column look aliased, which would hide that it is moving.
        has_full_rank, step = len(solved.basis) >= rank, solved.parameters - parameters
        limit = CONFIRMED if rounds < _EARLY_ROUNDS else CONFIRMED_AT_LAST
        if progress.converged and has_full_rank and _is_within(newton, step, limit):
            return solved
        if specification.family.is_discrete and specification.method == "ml":
            for heading in (progress.step, parameters - start):
                if (direction := separating_direction(passes, heading)) is not None:
                    return direction
        if has_full_rank:
            newton = replace(newton_from(passes, solved), scales=newton.scales)
    raise _not_converged(specification)


def _is_within(newton: Newton, step: Floats, limit: float) -> bool:
    """Judge a step by its coefficients or, since those of collinear columns cancel, by its rows."""
    return (
        newton.size(step) <= limit or newton.passes.largest_move(step) * newton.scales[0] <= limit
    )


def _check_interior(passes: Passes, parameters: Floats, average: float) -> None:
    """Refuse a fit that has come to rest where some probability or expected count is 0 or 1."""
    specification = passes.likelihood.specification

    def least_room(block: Observations) -> float:
        eta = block.eta(parameters)
        if specification.link_name == "log":
            return float(-eta.max())
        return float(np.minimum(eta / average, 1 - eta if specification.is_binomial else 1).min())

    if passes.fold(least_room, min) < _ON_THE_BOUNDARY:
        wanted = "risk ratios" if specification.link_name == "log" else "differences"
        other = "poisson" if specification.link_name == "log" else "ols"
        limit = "probability at 0 or 1" if specification.is_binomial else "count at 0"
        raise DataError(
            f"The likelihood is greatest on the boundary, with some row's fitted {limit}, where "
            f'standard errors do not hold. For {wanted}, use {other}(..., cov_type="HC1").'
        )


def _not_converged(specification: Specification) -> DataError:
    remedy = "Look for extreme values among the predictors and the response, or drop terms."
    if specification.link_name not in ("logit", "log"):
        remedy += f" The {specification.link_name} link may not suit these data."
    if specification.allows_firth and specification.method == "ml":
        remedy += ' If some outcomes are almost perfectly predicted, try method="firth".'
    return DataError(f"The fit did not converge, so there are no estimates to show. {remedy}")


def _with_theta(passes: Passes, poisson: Solved, average: float) -> tuple[Passes, Solved]:
    """Estimate the negative binomial's θ, by turns with the coefficients."""
    likelihood, parameters = passes.likelihood, poisson.parameters
    excess, squares = passes.fold(partial(excess_variance, likelihood, parameters))
    if excess <= 1e-10 * squares:  # the score for 1 / θ at 0: the Poisson is the best fit
        return passes, poisson
    log_theta, newton = math.log(squares / excess), newton_from(passes, poisson)
    for _ in range(STEPS_IN_A_ROUND * MOST_ROUNDS):
        score, information = theta_derivatives(passes, parameters, math.exp(log_theta))
        step = score / max(information, abs(score))  # a Newton step, but of 1 at most
        log_theta += step
        specification = replace(likelihood.specification, theta=math.exp(log_theta))
        passes = Passes(passes.data, replace(likelihood, specification=specification))
        newton = replace(newton, passes=passes)
        if abs(step) < 1e-10 or (abs(step) < 1e-4 and step * score < 1e-20):
            last = _iterate(passes, poisson._replace(parameters=parameters), average)
            if isinstance(last, Solved):
                return passes, last
            break
        parameters = newton.run(parameters, STEPS_IN_A_ROUND).parameters
    raise _not_converged(likelihood.specification)
