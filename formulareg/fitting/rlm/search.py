"""The search for the S-estimate: the coefficients whose residuals have the least M-scale.

The method is fast-S (Salibian-Barrera and Yohai 2006): fit many random sets of p rows exactly,
improve each a little, and follow the best to their minima. The sets are nonsingular (Koller and
Stahel 2017), so that rare levels do no harm. With many columns few sets are free of outliers, so
half are drawn from the rows nearest the centre, and fits by least absolute deviations join them.
"""

import numpy as np
import pandas as pd

from formulareg.fitting.rlm.descent import Point, s_descent
from formulareg.fitting.rlm.losses import S_LOSS, m_scale, mad
from formulareg.fitting.rlm.problem import Problem
from formulareg.linalg.arrays import Floats, Ints, Mask

_SEARCHED_ROWS = 2000  # with more, a random part of them is searched
_ROWS_PER_LEVEL = 10  # about how many of a rare level's rows are in that part
_SETS_PER_COLUMN, _FEWEST_SETS, _MOST_SETS = 250, 40, 2000
_MOST_WORK = 4e8  # sets × rows × columns²
_FINALISTS, _FINALISTS_ON_ALL_ROWS = 8, 3
_SAME_SCALE = 1e-7
_ROUGH_SCALE = 1e-3  # the error in a scale that only ranks the starts


def s_estimate(problem: Problem, standard: Floats, leverages: Floats, seed: int) -> Point:
    """Find the S-estimate. `standard` holds [X y], each column less its median, over its spread."""
    rng, (rank, count) = np.random.default_rng(seed), problem.columns.shape
    # The rows are drawn in an order of their own, which neither their given order nor units change.
    order = np.argsort(rng.uniform(1, 2, len(standard)) @ standard)
    chances = np.maximum(_SEARCHED_ROWS / count, _ROWS_PER_LEVEL * leverages[order])
    rows = order[rng.random(count) < chances]
    part, distances = problem.take(rows), np.linalg.norm(standard[:, rows], axis=0)
    is_central = distances <= np.median(distances) * (1 + 1e-6)

    sets = min(_SETS_PER_COLUMN * rank, _MOST_SETS, int(_MOST_WORK / (len(rows) * rank**2)))
    starts = _exact_fits(part, is_central, max(sets, _FEWEST_SETS), rng)
    starts = starts[_least(mad(part.residuals(starts)), len(starts) // 4)]
    starts = _improved(part, np.vstack([_least_absolute(part, is_central), starts]))
    minima = _minima(part, starts)
    close = [point for point in minima if point.scale < 1.1 * minima[0].scale]
    on_all_rows = close[: _FINALISTS_ON_ALL_ROWS if len(rows) < count else 1]
    return _minima(problem, np.array([point.coefficients for point in on_all_rows]))[0]


def _least(scales: Floats, count: int) -> Ints:
    """Return the positions of the least scales. Of those equal but for rounding, the first wins."""
    order = np.argsort(scales)
    ordered = scales[order]
    ranks = np.zeros(len(order), dtype=np.intp)
    ranks[1:] = (ordered[1:] - ordered[:-1] > _SAME_SCALE * ordered[1:]).cumsum()
    return order[np.lexsort((order, ranks))][:count]


def _distinct(points: list[Point]) -> list[Point]:
    """Sort minima by their scales, and keep one of each."""
    found: list[Point] = []
    for i in _least(np.array([point.scale for point in points]), len(points)):
        if not found or points[i].scale > found[-1].scale * (1 + _SAME_SCALE):
            found.append(points[i])
    return found


def _exact_fits(problem: Problem, is_central: Mask, sets: int, rng: np.random.Generator) -> Floats:
    """Return the coefficients that pass through each of many sets of p independent rows.

    All sets grow together, a row at a time, by Gram-Schmidt. A row that depends on those already
    in its set is replaced by a random one of those that do not.
    """
    rank, count = problem.columns.shape
    lengths = np.linalg.norm(problem.columns, axis=0) + 1e-150
    rows, responses = (problem.columns / lengths).T.copy(), problem.response / lengths
    drawn = rng.integers(count, size=(rank, sets))
    drawn[:, ::2] = rng.choice(np.flatnonzero(is_central), drawn[:, ::2].shape)
    spans, coefficients = np.zeros((sets, rank, rank)), np.zeros((sets, rank))
    for step, chosen in enumerate(drawn):
        span, shuffled = spans[:, :step], rng.permutation(count)
        probes, offsets = rng.standard_normal((sets, rank)), rng.integers(count, size=(sets, 1))
        new = _outside(span, rows[chosen])
        if len(stuck := np.flatnonzero(np.linalg.norm(new, axis=1) < 1e-7)):
            # A row is independent of a set if it meets a random vector that is orthogonal to it.
            is_free = np.abs(_outside(span[stuck], probes[stuck]) @ rows.T) > 1e-9
            chosen[stuck] = np.argmax(is_free * ((shuffled + offsets[stuck]) % count + 1), axis=1)
            new[stuck] = _outside(span[stuck], rows[chosen[stuck]])
        new = _outside(span, new)  # twice is enough to keep the span orthonormal
        norms = np.linalg.norm(new, axis=1, keepdims=True)
        norms[norms < 1e-12] = np.inf
        spans[:, step] = new / norms
        misses = responses[chosen] - np.einsum("ij,ij->i", rows[chosen], coefficients)
        coefficients += spans[:, step] * misses[:, None] / norms
    return coefficients


def _outside(spans: Floats, vectors: Floats) -> Floats:
    """Return the part of each vector that is orthogonal to its own set of orthonormal rows."""
    return vectors - ((spans @ vectors[..., None]).transpose(0, 2, 1) @ spans)[:, 0]


def _least_absolute(problem: Problem, is_central: Mask) -> Floats:
    """Roughly minimise the sum of absolute residuals: of all the rows, and of the central ones."""
    given = np.array([np.ones(len(is_central)), np.where(is_central, 1, 1e-6)])
    coefficients = problem.regressed(np.tile(problem.response, (2, 1)), given)
    for _ in range(15):
        residuals = problem.residuals(coefficients)
        least = np.maximum(mad(residuals) / 20, problem.rounding(coefficients))[:, None]
        weights = given * least / np.maximum(np.abs(residuals), least)
        coefficients += problem.regressed(residuals, weights)
    return coefficients


def _improved(problem: Problem, starts: Floats) -> Floats:
    """Reweight each start, again and again keeping the better half, until the finalists remain."""
    while True:
        residuals, least = problem.residuals(starts), problem.rounding(starts)
        scales = m_scale(residuals, problem.df, mad(residuals), least, _ROUGH_SCALE)
        if len(starts) <= 2 * _FINALISTS:
            return starts[_least(scales, _FINALISTS)]
        kept = _least(scales, len(starts) // 2 + 1)
        weights = S_LOSS.weights(residuals[kept] / scales[kept, None])
        starts = starts[kept] + problem.regressed(residuals[kept], weights)


def _minima(problem: Problem, starts: Floats) -> list[Point]:
    """Return the distinct minima to which the starts lead, the least first."""
    found: list[Point] = []
    for start in starts:
        point = s_descent(problem, start, found)
        if all(point is not other for other in found):
            found.append(_with_moved_cells(problem, point))
    return _distinct(found)


def _with_moved_cells(problem: Problem, point: Point) -> Point:
    """Go on from a minimum for as long as moving whole cells leads to a better one."""
    while True:
        before = point
        for cells in problem.cells:
            if (moves := _cell_moves(point.scaled, cells) * point.scale).any():
                weights = S_LOSS.weights(point.scaled - moves / point.scale)
                change = problem.regressed(moves, weights)
                moved = s_descent(problem, point.coefficients + change)
                point = _distinct([point, moved])[0]
        if point is before:
            return point


def _cell_moves(scaled: Floats, cells: Ints) -> Floats:
    """Return by row how far its cell must move, if one of its quartiles fits it better.

    A level that starts at one of its outliers gives its other rows no weight, and so stays there.
    """
    codes = pd.factorize(cells)[0]
    counts = np.bincount(codes)
    ordered, firsts = scaled[np.lexsort((scaled, codes))], np.cumsum(counts) - counts
    moves, least = np.zeros(len(counts)), np.bincount(codes, S_LOSS.share(scaled))
    for quarter in (2, 1, 3):
        tried = ordered[firsts + counts * quarter // 4]
        losses = np.bincount(codes, S_LOSS.share(scaled - tried[codes]))
        is_better = losses < least - 1e-6
        moves[is_better], least[is_better] = tried[is_better], losses[is_better]
    return moves[codes]
