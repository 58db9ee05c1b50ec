"""Starting values. They affect how many steps a fit takes, and never its result."""

from dataclasses import replace
from functools import partial

import numpy as np

from formulareg.design.sample import Sample
from formulareg.fitting.glm.likelihood import Likelihood, Observations
from formulareg.fitting.glm.newton import STEPS_IN_A_ROUND, newton_from
from formulareg.fitting.glm.passes import Passes, Solved
from formulareg.fitting.source import FitData, InMemory
from formulareg.linalg.arrays import Floats, sums_by_code

PILOT_ROWS = 2**15  # a large fit starts from a fit to about so many of its rows


def first_solution(passes: Passes, average: float) -> Solved:
    """Return a start, with a whitening of the columns that are not aliased in all the rows."""
    specification = passes.likelihood.specification
    is_poisson = specification.family_name in ("poisson", "quasipoisson")
    if passes.levels and is_poisson and specification.link_name == "log":
        solved = _absorbed_pilot(passes, average) or starting_solution(passes, average)
        return solved._replace(parameters=_with_fitted_totals(passes, solved.parameters))
    if (pilot := _pilot_fit(passes, average)) is not None:
        solved = passes.solve(passes.likelihood.working(pilot))
        if not len(solved.null):  # or else the pilot gave some extreme row all the weight
            return solved
    return starting_solution(passes, average)


def starting_solution(passes: Passes, average: float) -> Solved:
    """Take a step of Fisher scoring from means that are near the responses."""
    return passes.solve(partial(_starting, passes.likelihood, average)).without_rows()


def _starting(likelihood: Likelihood, average: float, block: Observations) -> tuple[Floats, Floats]:
    family = likelihood.specification.family
    eta = family.link.function(family.starting_mean(block.response, average))
    return likelihood.working_at(block, eta)


def constant_parameters(passes: Passes, average: float) -> Floats:
    """Return parameters whose means are near the average, and so within any link's range."""
    eta = float(passes.likelihood.specification.family.link.function(np.array(average)))

    def regression(block: Observations) -> tuple[Floats, Floats]:
        ones = np.ones(len(block.response))
        return eta * ones - block.offsets, block.weighted(ones)

    return passes.solve(regression).parameters


def _over(passes: Passes, some: Sample) -> Passes:
    """Return passes with the same likelihood, over only some of the rows."""
    row_counts = replace(passes.data.row_counts, used=len(some))
    return Passes(FitData.of(some, row_counts), passes.likelihood)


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
    pilot = _over(passes, sample.reordered(np.arange(0, len(sample), stride)))
    solved = starting_solution(pilot, average)
    progress = newton_from(pilot, solved).run(solved.parameters, STEPS_IN_A_ROUND)
    return progress.parameters if progress.converged and not len(solved.null) else None


def _absorbed_pilot(passes: Passes, average: float) -> Solved | None:
    """Solve for the rows of a few levels of the largest factor, unless they alias some column.

    The absorbed effects are left at 0.
    """
    sample = passes.data.source.whole("absorb=")
    codes, stride = max(passes.codes, key=np.max), len(sample) // (2 * PILOT_ROWS)
    if not 4 <= stride <= codes.max() // 10:
        return None
    pilot = _over(passes, sample.using(codes % stride == 0))
    solved, size = starting_solution(pilot, average), passes.layout.size
    if len(solved.null):
        return None
    effects = sum(int(codes.max()) + 1 for codes in passes.codes)
    vectors = np.pad(np.vstack([solved.parameters, solved.basis])[:, :size], [(0, 0), (0, effects)])
    return solved._replace(parameters=vectors[0], basis=vectors[1:], null=vectors[:0])


def _with_fitted_totals(passes: Passes, parameters: Floats) -> Floats:
    """Improve a Poisson model's absorbed effects by iterative proportional fitting.

    Scaling each level's means to have its observed total is far cheaper than a Newton step.
    """
    family, parameters = passes.likelihood.specification.family, parameters.copy()

    def weighted(block: Observations) -> list[Floats]:
        means = family.mean(block.eta(parameters))
        return [np.array([block.weighted(block.response), block.weighted(means)])]

    observed, fitted = np.hstack(passes.fold(weighted))
    totals = [sums_by_code(levels, observed, len(parameters)) for levels in passes.levels]
    for levels, total in 2 * list(zip(passes.levels, totals, strict=True)):
        sums = sums_by_code(levels, fitted, len(parameters))
        ratios = np.divide(total, sums, out=np.ones(len(total)), where=(total > 0) & (sums > 0))
        fitted *= ratios.take(levels)
        parameters += np.log(ratios)
    return parameters
