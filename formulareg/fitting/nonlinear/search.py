"""Search for starting values, when the user gives none.

Parameters that enter linearly are solved for, at any values of the others (variable projection:
Golub and Pereyra 1973, SIAM Journal on Numerical Analysis 10). The others are drawn at random, and
the best draws all descend together, by Levenberg-Marquardt steps. Then one or two parameters of the
best minima are drawn again, and so on, until that finds nothing better.
"""

import itertools
from dataclasses import replace
from functools import cached_property

import numpy as np

from formulareg.data.variable import NOWHERE
from formulareg.fitting.nonlinear.guesses import Guesses
from formulareg.fitting.nonlinear.problem import Parameter, Problem
from formulareg.linalg.arrays import Floats, Ints, Mask

_ROWS = 500  # the search needs only the curve's shape
_DRAWS, _DESCENDING, _STEPS = 400, 24, 16  # the first two are for each nonlinear parameter
_MOST_ROUNDS = 12
_FAR = 5  # residual standard deviations
_BATCH_VALUES = 2**17
_TIE = 1e-6  # sums of squares this close are of the same minimum, or of an equivalent one


def starting_values(problem: Problem, known: Floats, free: Ints, seed: int) -> Floats:
    """Return the best starts found, one to a row, with the `known` values that are not NaN."""
    rng = np.random.default_rng(seed)
    if not problem.codes:
        return _Search(problem, known, free, rng).run()
    # The levels first share one curve, from which each then goes its own way.
    names = list(problem.curve.formula.parameters)
    owners = np.array([names.index(parameter.name) for parameter in problem.parameters])
    firsts = np.unique(owners, return_index=True)[1]
    shared = tuple(Parameter(name, name) for name in names)
    pooled = replace(problem, parameters=shared, bounds=problem.bounds[:, firsts], codes={})
    together = _Search(pooled, known[firsts], np.unique(owners[free]), rng).run()[0, owners]
    together = np.where(np.isnan(known), together, known).clip(*problem.bounds)
    apart = together.copy()
    for key, codes in problem.codes.items():
        for level in np.unique(codes):
            own = np.flatnonzero([(p.by, p.level) == (key, level) for p in problem.parameters])
            given = apart.copy()
            given[own] = known[own]
            rows = problem.take(np.flatnonzero(codes == level))
            apart = _Search(rows, given, np.intersect1d(own, free), rng).run(apart, rounds=1)[0]
    return np.array([together, apart])


def overlooked_rows(problem: Problem, values: Floats) -> Problem | None:
    """Return rows for another search, if some lie so far from the curve that it may miss a peak.

    The search reads only a sample, in which a narrow peak may have no row.
    """
    if len(problem) <= _ROWS or not problem.curve.is_by_row:
        return None
    squares = np.concatenate([one.linearised(values, NOWHERE)[0] ** 2 for one in problem.blocks()])
    is_far = squares > _FAR**2 * squares.mean()
    if not is_far.any():
        return None
    farthest = np.argsort(squares)[-min(int(is_far.sum()), _ROWS // 5) :]
    others = np.random.default_rng(0).choice(len(problem), _ROWS - len(farthest), replace=False)
    return problem.take(np.union1d(farthest, others))


class _Search:
    def __init__(
        self, problem: Problem, known: Floats, free: Ints, rng: np.random.Generator
    ) -> None:
        self.whole, self.problem = problem, problem.thinned(_ROWS)
        self.known, self.free, self.rng = known, free, rng
        self.guesses = Guesses(self.problem, known, rng)
        names: set[str] = set()
        for j in free:
            if problem.curve.is_linear_in(more := names | {problem.parameters[j].name}):
                names = more
        self.linear = np.intersect1d(problem.positions(names), free)
        self.nonlinear = np.setdiff1d(free, self.linear)
        self.drawn = self.nonlinear[np.isnan(known[self.nonlinear])]
        curve = problem.curve
        rates = {problem.parameters[j].name for j in self.drawn} - curve.phases
        self.angles = [i for i in curve.angles if curve.is_by_row and curve.depends[i] & rates]

    def run(self, first: Floats | None = None, rounds: int = _MOST_ROUNDS) -> Floats:
        """Return a few of the best minima, with the best first."""
        count = len(self.drawn)
        draws = np.where(np.isnan(self.known), self.guesses.draw(_DRAWS * count or 1), self.known)
        minima, ssr = self._improved(draws if first is None else np.vstack([first, draws]))
        fruitless = 0
        for _ in range(rounds - 1):
            if fruitless >= count:
                break
            found, own = self._improved(self._redrawn(minima[_distinct(ssr)[:4]]), minima[:1])
            fruitless = 0 if own[0] < ssr[0] * (1 - 1e-4) - self._noise else fruitless + 1
            minima, ssr = _ranked(np.vstack([minima, found]), np.append(ssr, own))
        # On all the rows, a close rival may yet be the better.
        rivals = [j for j in _distinct(ssr)[1:3] if ssr[j] < 1.2 * ssr[0]]
        chosen = [0, *rivals] if len(self.whole) > _ROWS else [0]
        return np.array([self._plainest(minima[j]) for j in chosen])

    @property
    def _noise(self) -> float:
        return 1e-20 * self.problem.response_squares

    def _redrawn(self, parents: Floats) -> Floats:
        """Return many copies of some minima, each with one or two parameters drawn again."""
        count = _DRAWS * len(self.drawn)
        result, fresh = (
            parents[self.rng.integers(len(parents), size=count)],
            self.guesses.draw(count),
        )
        for column in self.rng.choice(self.drawn, (2, count)):
            result[np.arange(count), column] = fresh[np.arange(count), column]
        return result

    def _improved(self, draws: Floats, *also: Floats) -> tuple[Floats, Floats]:
        """Descend from the best draws, and from some of the rest, which may lie in other basins."""
        draws, ssr = _ranked(*self._projected(draws))
        half, usable = max(_DESCENDING * len(self.drawn) // 2, 1), _distinct(ssr)
        others = self.rng.permutation(usable[half : len(usable) // 2])[:half]
        return _ranked(*self._descended(np.vstack([*also, draws[usable[:half]], draws[others]])))

    def _projected(self, values: Floats) -> tuple[Floats, Floats]:
        """Solve for the linear parameters of each row, and return its sum of squares too."""
        values, ssr, linear = values.copy(), np.empty(len(values)), self.linear
        values[:, linear] = 0
        for rows in self._batches(len(values), linear):
            columns = self.problem.linearised(values[rows], linear)
            solved = _solved(columns, np.zeros(1)).clip(*self.problem.bounds[:, linear])
            values[rows, linear] = solved
            residuals = columns[:, -1] - (solved[:, None] @ columns[:, :-1])[:, 0]
            ssr[rows] = np.einsum("ij,ij->i", residuals, residuals)
        return values, np.where(np.isnan(ssr) | self._is_too_fast(values), np.inf, ssr)

    def _is_too_fast(self, values: Floats) -> Mask:
        """Tell which values turn a sine by more than π from row to row, as no data could show.

        On evenly spaced rows, such a frequency fits exactly as well as a lower one.
        """
        result, curve = np.zeros(len(values), dtype=bool), self.problem.curve
        if self.angles:
            ends, places = self._extent
            steps = curve.values(ends.by_name(values), ends.numbers)
            for angle in self.angles:
                result |= np.ptp(steps[angle], axis=1) > np.pi * (places - 1)
        return result

    @cached_property
    def _extent(self) -> tuple[Problem, int]:
        """The rows at the ends of each factor, and the most values that a factor has."""
        columns = self.whole.numbers.values() or [self.whole.response]
        ends = np.ravel([(column.argmin(), column.argmax()) for column in columns])
        return self.whole.take(ends), max(len(np.unique(column)) for column in columns)

    def _descended(self, starts: Floats) -> tuple[Floats, Floats]:
        """Take Levenberg-Marquardt steps from all starts. Linear parameters are not damped."""
        (values, ssr), free = self._projected(starts), self.free
        damping, is_damped = np.full(len(values), 1e-2), np.isin(free, self.nonlinear)
        active = np.flatnonzero(np.isfinite(ssr) & is_damped.any())
        for step in range(4 * _STEPS):
            if step and step % _STEPS == 0:  # only the best go on
                active = active[np.argsort(ssr[active])[: len(active) // 3 + 1]]
            if not len(active):
                break
            trial = values[active]
            for rows in self._batches(len(trial), free):
                columns = self.problem.linearised(trial[rows], free)
                trial[rows, free] += _solved(columns, damping[active[rows], None] * is_damped)
            trial, found = self._projected(trial.clip(*self.problem.bounds))
            is_better = found < ssr[active]
            is_done = np.isclose(found, ssr[active], rtol=1e-9, atol=self._noise * 1e-6)
            values[active[is_better]], ssr[active[is_better]] = trial[is_better], found[is_better]
            damping[active] *= np.where(is_better, 0.2, 8)
            active = active[~is_done]
        return values, ssr

    def _batches(self, count: int, columns: Ints) -> list[slice]:
        size = _BATCH_VALUES // (len(self.problem) * (len(columns) + 1)) + 1
        return [slice(start, start + size) for start in range(0, count, size)]

    def _plainest(self, values: Floats) -> Floats:
        """Choose among values that give the same curve: few negative ones, and small phases."""
        (best,), (ssr,) = self._projected(values[None])
        phases = np.intersect1d(self.problem.positions(self.problem.curve.phases), self.nonlinear)
        signed = np.setdiff1d(self.free, phases)

        def if_same(trial: Floats) -> Floats:
            (trial,), (found,) = self._projected(trial.clip(*self.problem.bounds)[None])
            return np.asarray(trial if found <= ssr * (1 + _TIE) + self._noise else best)

        # A width can change its sign alone, but a frequency only together with its phase.
        trials = [
            (list(pair), -1, 0)
            for pair in itertools.combinations_with_replacement(self.nonlinear, 2)
            if (best[list(pair)] < 0).any()
        ]
        for changed, sign, turn in [*trials, *(([j], 1, np.pi) for j in phases)]:
            trial = best.copy()
            trial[changed] = sign * trial[changed] + turn
            trial = if_same(trial)
            if self._negatives(trial, signed) < self._negatives(best, signed):
                best = trial
        trial = best.copy()
        trial[phases] = (trial[phases] + np.pi) % (2 * np.pi) - np.pi
        return if_same(trial)

    def _negatives(self, values: Floats, among: Ints) -> tuple[int, int]:
        negative = among[values[among] < 0]
        return len(np.intersect1d(negative, self.nonlinear)), len(negative)


def _ranked(values: Floats, ssr: Floats) -> tuple[Floats, Floats]:
    order = np.argsort(ssr, kind="stable")
    return values[order], ssr[order]


def _distinct(ssr: Floats) -> Ints:
    """Return the first position of each different value, among sorted sums of squares."""
    return np.flatnonzero(np.append(True, ssr[1:] > ssr[:-1] * (1 + _TIE)))


def _solved(columns: Floats, damping: Floats) -> Floats:
    """Solve each of a stack of [J r] transposed: (JᵀJ + damping × its diagonal) step = Jᵀr."""
    gram = columns[:, :-1] @ columns.transpose(0, 2, 1)
    diagonal = np.arange(gram.shape[1])
    lengths = np.sqrt(gram[:, diagonal, diagonal])
    lengths[lengths < 1e-150] = np.inf
    gram /= lengths[:, :, None]
    gram[:, :, :-1] /= lengths[:, None]
    gram[~np.isfinite(gram).all(axis=(1, 2))] = 0
    gram[:, diagonal, diagonal] = 1 + 1e-13 + damping
    return np.asarray(np.linalg.solve(gram[:, :, :-1], gram[:, :, -1:])[:, :, 0] / lengths)
