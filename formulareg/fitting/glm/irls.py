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
from formulareg.fitting.glm.likelihood import Likelihood, Observations
from formulareg.fitting.glm.newton import Newton
from formulareg.fitting.glm.passes import Passes, Solved
from formulareg.fitting.glm.separation import separating_direction
from formulareg.fitting.glm.specification import Specification
from formulareg.fitting.glm.theta import excess_variance, theta_derivatives
from formulareg.fitting.source import FitData, InMemory
from formulareg.linalg.arrays import Floats, sums_by_code

STEPS_IN_A_ROUND, MOST_ROUNDS = 9, 40
# The most that the last step of Fisher scoring may move η: at first, and once rounding has had
# several rounds in which to show that it allows no better.
CONFIRMED, CONFIRMED_AT_LAST = 1e-8, 1e-6
PILOT_ROWS = 2**15  # a large fit starts from a fit to so many of its rows
_ON_THE_BOUNDARY = 1e-7
_RUNAWAY = 100.0  # if η for a measurement has moved so far from its start, it will not come back


class Maximum(NamedTuple):
    """The rows with their final likelihood, and the first and last least-squares solutions."""

    passes: Passes
    first: Solved
    last: Solved


def maximise(passes: Passes, average: float) -> Maximum:
    """Fit from starting values. `average` is the mean of the response."""
    pilot = _pilot_fit(passes, average)
    first = passes.solve(
        partial(_starting, passes.likelihood, average)
        if pilot is None
        else passes.likelihood.working(pilot)
    )
    if pilot is not None and len(first.null):  # it gave some extreme row all the weight
        first = starting_solution(passes, average)
    first = solved = first.without_rows()
    while not isinstance(found := _iterate(passes, solved, average), Solved):
        separating = (*passes.likelihood.separating, found)
        passes = Passes(passes.data, replace(passes.likelihood, separating=separating))
        solved = starting_solution(passes, average).without_rows()
    if passes.likelihood.specification.family_name == "negative_binomial":
        passes, found = _with_theta(passes, found, average)
    return Maximum(passes, first, found)


def starting_solution(passes: Passes, average: float) -> Solved:
    """Take a step of Fisher scoring from means that are near the responses."""
    return passes.solve(partial(_starting, passes.likelihood, average))


def _starting(likelihood: Likelihood, average: float, found: Observations) -> tuple[Floats, Floats]:
    family = likelihood.specification.family
    eta = family.link.function(family.starting_mean(found.response, average))
    return likelihood.working_at(found, eta)


def constant_parameters(passes: Passes, average: float) -> Floats:
    """Return parameters whose means are near the average, and so within any link's range."""
    eta = float(passes.likelihood.specification.family.link.function(np.array(average)))

    def regression(found: Observations) -> tuple[Floats, Floats]:
        ones = np.ones(len(found.response))
        return eta * ones - found.offsets, found.weighted(ones)

    return passes.solve(regression).parameters


def newton_from(passes: Passes, solved: Solved) -> Newton:
    """Prepare Newton steps in the coordinates that a solution whitens."""
    solution, scales = solved.solution, np.ones(len(solved.parameters))
    lengths = solution.lengths
    for subterm in passes.layout.subterms:
        if subterm.numeric and lengths[0]:
            scales[subterm.columns] = lengths[subterm.columns] / lengths[0]
    if passes.likelihood.specification.link_name in ("identity", "inverse"):
        # Then η has the response's units. It is judged by its spread, as far as rounding allows.
        spread = math.sqrt((solved.absorption or solution).centered_tss)
        scales *= lengths[0] / (math.hypot(spread, 1e-4 * lengths[-1]) or 1)
    return Newton(passes, solved.basis, solved.basis, scales, lengths)


def _iterate(passes: Passes, solved: Solved, average: float) -> Solved | Floats:
    """Return the solution at the maximum, or else a separating direction."""
    likelihood, newton = passes.likelihood, newton_from(passes, solved)
    specification, rank = likelihood.specification, len(solved.basis)
    start = parameters = solved.parameters
    if (
        passes.levels
        and specification.family_name.endswith("poisson")
        and specification.link_name == "log"
    ):
        parameters = _with_fitted_totals(passes, parameters)
    for rounds in range(MOST_ROUNDS):
        progress = newton.run(parameters, STEPS_IN_A_ROUND)
        if math.isnan(progress.deviance) and not rounds:
            progress = newton.run(constant_parameters(passes, average), STEPS_IN_A_ROUND)
        if math.isnan(progress.deviance):
            break
        parameters = progress.parameters
        if not specification.family.is_discrete and newton.size(parameters - start) > _RUNAWAY:
            break
        if specification.has_bounded_predictor and (progress.converged or rounds > 2):
            _check_interior(passes, parameters, average)
        solved = passes.solve(likelihood.working(parameters, newton.root(parameters)[0]))
        # Weights that vanish can make a column look aliased, which would hide that it is moving.
        has_full_rank, step = len(solved.basis) >= rank, solved.parameters - parameters
        if (
            progress.converged
            and has_full_rank
            and _is_within(newton, step, CONFIRMED if rounds < 3 else CONFIRMED_AT_LAST)
        ):
            return solved
        if specification.family.is_discrete and specification.method == "ml":
            for heading in (progress.step, parameters - start):
                if (direction := separating_direction(passes, heading)) is not None:
                    return direction
        if has_full_rank:
            newton = replace(newton_from(passes, solved), scales=newton.scales)
    raise _not_converged(specification)


def _with_fitted_totals(passes: Passes, parameters: Floats) -> Floats:
    """Improve a Poisson model's absorbed effects by iterative proportional fitting.

    Scaling each level's means to have its observed total is far cheaper than a Newton step.
    """
    family, parameters = passes.likelihood.specification.family, parameters.copy()

    def weighted(found: Observations) -> list[Floats]:
        means = family.mean(found.eta(parameters))
        return [np.array([found.weighted(found.response), found.weighted(means)])]

    observed, fitted = np.hstack(passes.fold(weighted))
    totals = [sums_by_code(levels, observed, len(parameters)) for levels in passes.levels]
    for levels, total in 2 * list(zip(passes.levels, totals, strict=True)):
        sums = sums_by_code(levels, fitted, len(parameters))
        ratios = np.divide(total, sums, out=np.ones(len(total)), where=(total > 0) & (sums > 0))
        fitted *= ratios.take(levels)
        parameters += np.log(ratios)
    return parameters


def _is_within(newton: Newton, step: Floats, limit: float) -> bool:
    """Judge a step by its coefficients or, since those of collinear columns cancel, by its rows."""
    return (
        newton.size(step) <= limit or newton.passes.largest_move(step) * newton.scales[0] <= limit
    )


def _pilot_fit(passes: Passes, average: float) -> Floats | None:
    """Fit an evenly spaced few of many rows in memory. Return None unless that goes smoothly."""
    data, specification = passes.data, passes.likelihood.specification
    if not isinstance(data.source, InMemory) or data.absorbs or specification.method != "ml":
        return None
    sample = data.source.sample
    is_safe = specification.family.is_discrete and not specification.has_bounded_predictor
    if len(sample) < 4 * PILOT_ROWS or not is_safe:
        return None
    stride = (len(sample) // PILOT_ROWS) | 1
    some = sample.reordered(np.arange(0, len(sample), stride))
    pilot = Passes(FitData.of(some, replace(data.row_counts, used=len(some))), passes.likelihood)
    solved = starting_solution(pilot, average)
    progress = newton_from(pilot, solved).run(solved.parameters, STEPS_IN_A_ROUND)
    return progress.parameters if progress.converged and not len(solved.null) else None


def _check_interior(passes: Passes, parameters: Floats, average: float) -> None:
    """Refuse a fit that has come to rest where some probability or expected count is 0 or 1."""
    specification = passes.likelihood.specification

    def least_room(found: Observations) -> float:
        eta = found.eta(parameters)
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
