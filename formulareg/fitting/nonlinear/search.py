"""Search for starting values, when the user gives none.

Parameters that enter linearly are solved for, at any values of the others (variable projection:
Golub and Pereyra 1973, SIAM Journal on Numerical Analysis 10). The others are drawn at random, and
the best draws all descend together, by Levenberg-Marquardt steps. Then one or two parameters of the
best minima are drawn again, and so on, until that finds nothing better.
"""

from dataclasses import replace

import numpy as np

from formulareg.fitting.nonlinear.guesses import Guesses
from formulareg.fitting.nonlinear.problem import Parameter, Problem
from formulareg.linalg.arrays import Floats, Ints

_ROWS = 500  # the search needs only the curve's shape
_DRAWS, _DESCENDING, _STEPS = 400, 24, 16  # the first two are for each nonlinear parameter
_MOST_ROUNDS = 12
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
    apart, differs_by = together.copy(), problem.curve.formula.parameters
    for key, codes in problem.codes.items():
        for level in np.unique(codes):
            own = np.flatnonzero(
                [(differs_by[p.name], p.level) == (key, level) for p in problem.parameters]
            )
            given = apart.copy()
            given[own] = known[own]
            rows = problem.take(np.flatnonzero(codes == level))
            apart = _Search(rows, given, np.intersect1d(own, free), rng).run(apart, rounds=1)[0]
    return np.array([together, apart])


class _Search:
    def __init__(
        self, problem: Problem, known: Floats, free: Ints, rng: np.random.Generator
    ) -> None:
        self.problem, self.known, self.free, self.rng = problem.thinned(_ROWS), known, free, rng
        self.guesses = Guesses(self.problem, known, rng)
        names: set[str] = set()
        for j in free:
            if problem.curve.is_linear_in(more := names | {problem.parameters[j].name}):
                names = more
        self.linear = np.intersect1d(problem.positions(names), free)
        self.nonlinear = np.setdiff1d(free, self.linear)
        self.drawn = self.nonlinear[np.isnan(known[self.nonlinear])]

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
        ties = minima[ssr <= ssr[0] * (1 + _TIE) + self._noise]
        return np.vstack([self._plainest(ties), minima[_distinct(ssr)[1:3]]])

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
            with np.errstate(all="ignore"):
                residuals = columns[:, -1] - (solved[:, None] @ columns[:, :-1])[:, 0]
                ssr[rows] = np.einsum("ij,ij->i", residuals, residuals)
        return values, np.where(np.isnan(ssr), np.inf, ssr)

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

    def _plainest(self, ties: Floats) -> Floats:
        """Choose among values that give the same curve: positive widths, and the lowest frequency.

        The curve is more sensitive to a frequency's alias, or to a phase with more whole turns.
        """
        (ties, ssr), nonlinear = self._projected(ties[:40]), self.nonlinear
        for flipped in (nonlinear, *nonlinear[:, None]):
            trial = ties.copy()
            trial[:, flipped] *= np.where(trial[:, flipped].min(axis=1, initial=0) < 0, -1, 1)[
                :, None
            ]
            trial, found = self._projected(trial.clip(*self.problem.bounds))
            is_same = found <= ssr * (1 + _TIE) + self._noise
            is_same &= (trial < 0).sum(axis=1) < (ties < 0).sum(axis=1)
            ties[is_same] = trial[is_same]
        with np.errstate(all="ignore"):
            lengths = np.linalg.norm(self.problem.linearised(ties, self.free)[:, :-1], axis=2)
            sensitivity = np.abs(ties[:, self.free] * lengths).sum(axis=1)
        return np.asarray(ties[np.argsort(sensitivity * 1.3 ** (ties < 0).sum(axis=1))[0]])


def _ranked(values: Floats, ssr: Floats) -> tuple[Floats, Floats]:
    order = np.argsort(ssr, kind="stable")
    return values[order], ssr[order]


def _distinct(ssr: Floats) -> Ints:
    """Return the first position of each different value, among sorted sums of squares."""
    return np.flatnonzero(np.append(True, ssr[1:] > ssr[:-1] * (1 + _TIE)))


def _solved(columns: Floats, damping: Floats) -> Floats:
    """Solve each of a stack of [J r] transposed: (JᵀJ + damping × its diagonal) step = Jᵀr."""
    with np.errstate(all="ignore"):
        gram = columns[:, :-1] @ columns.transpose(0, 2, 1)
        diagonal = np.arange(gram.shape[1])
        lengths = np.sqrt(gram[:, diagonal, diagonal])
        lengths[lengths < 1e-150] = np.inf
        gram /= lengths[:, :, None]
        gram[:, :, :-1] /= lengths[:, None]
        gram[~np.isfinite(gram).all(axis=(1, 2))] = 0
        gram[:, diagonal, diagonal] = 1 + 1e-13 + damping
        return np.asarray(np.linalg.solve(gram[:, :, :-1], gram[:, :, -1:])[:, :, 0] / lengths)
