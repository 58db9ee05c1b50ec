"""Newton's method with step halving, in whitened coordinates (Nocedal and Wright 2006, chapter 3).

A step minimises Σ w (e − xθ)², where w is the information and e = score / w, so this is iteratively
reweighted least squares. It solves for the change in the parameters, and so corrects its own
rounding. With the observed information it converges quadratically for every link.
"""

import math
from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass
from functools import partial
from typing import NamedTuple

import numpy as np

from formulareg.fitting.glm.likelihood import Likelihood, Observations
from formulareg.fitting.glm.passes import Passes, Solved
from formulareg.linalg.arrays import Floats
from formulareg.linalg.blocks import Block, Layout
from formulareg.linalg.cross_products import cross_products
from formulareg.linalg.demean import level_effects
from formulareg.linalg.orthogonal import solve_positive
from formulareg.progress import count_step

TOLERANCE = 3e-10  # of η, in the units of `Newton.scales`
STEPS_IN_A_ROUND = 9  # after so many, the whitening is renewed
MOST_HALVINGS = 60
LEAST_DAMPING = 1e-3
_RIDGE = 1e-14
_ROUNDING = 1e-16  # a decrement that stalls below this share of the deviance is only rounding
_NOISE = 1e-11  # the share by which rounding may raise the deviance in a step that is downhill
_TRUSTED_STEP = 1e-6  # a shorter step is taken whatever the deviance says
_FEW_ROWS = 2000  # with more, it is quicker to whiten the Gram matrix than the rows
_MOST_INFLATION = 1e6  # which magnifies its rounding by the columns' variance inflation


class Sums(NamedTuple):
    """What a pass finds, for columns Q = XDᵀ along some directions D.

    Attributes
    ----------
    deviance
        Up to a constant, and less any penalty. It is NaN if some mean is out of range.
    products
        QᵀW[Q e], with the gradient in its last column.
    by_level, weights
        With absorbed factors, the sums of W[Q e 1] for each parameter's level, and each row's W.
    """

    deviance: float
    products: Floats
    by_level: Floats | None = None
    weights: Floats | None = None


def _merged(parts: list[Sums]) -> Sums:
    return Sums(sum(part.deviance for part in parts), np.sum([part.products for part in parts], 0))


class Progress(NamedTuple):
    """Where some steps have led, the last of them, and the last deviance and Newton decrement."""

    parameters: Floats
    step: Floats
    deviance: float
    decrement: float
    converged: bool


@dataclass(frozen=True, eq=False)
class Newton:
    """Steps along some `directions`, and along any absorbed effects.

    Attributes
    ----------
    basis
        R⁻ᵀ for the whole model, at some weights.
    directions
        Vectors of parameters, one to a row: the basis, or orthonormal combinations of it.
    scales
        The typical change in η that a unit of each parameter makes, over the typical size of η.
    lengths
        The weighted length of each working column.
    """

    passes: Passes
    basis: Floats
    directions: Floats
    scales: Floats
    lengths: Floats

    def size(self, step: Floats) -> float:
        """Return roughly how far a step moves η."""
        return float(np.maximum.reduce(np.abs(step) * self.scales))

    def run(self, parameters: Floats, most_steps: int) -> Progress:
        """Take steps until they are negligible. A start that is out of range gives NaN."""
        is_quadratic = self.passes.likelihood.specification.has_exact_curvature
        damping, last_size, last_decrement = LEAST_DAMPING, 0.0, math.inf
        sums, history = self.sums(parameters, damping), list[tuple[Floats, Floats]]()
        if not _is_finite(sums):
            return Progress(parameters, 0 * parameters, math.nan, math.nan, converged=False)
        for steps_left in reversed(range(most_steps)):
            count_step()
            step, decrement = self._step(sums)
            size = self.size(step)
            # In quadratic convergence, each step shrinks by the square of the last one's ratio.
            to_come = (size / last_size) ** 2 if is_quadratic and 2 * size < last_size else 1
            is_rounding = last_decrement <= decrement <= _ROUNDING * abs(sums.deviance)
            if size * to_come <= TOLERANCE or is_rounding:
                deviance = sums.deviance - decrement
                return Progress(parameters + step, step, deviance, decrement, converged=True)
            if not steps_left:
                break
            last_size, last_decrement, damping = size, decrement, max(damping / 10, LEAST_DAMPING)
            history = [] if is_quadratic else [*history, (parameters, step)]
            # Near the maximum, a change in the deviance is lost in its rounding.
            noise = math.inf if size < _TRUSTED_STEP else _NOISE * abs(sums.deviance)
            for trial_step in self._trial_steps(step, history):
                trial = self.sums(moved := parameters + trial_step, damping)
                if _is_finite(trial) and trial.deviance <= sums.deviance + noise:
                    parameters, sums = moved, trial
                    break
                damping, last_size = 1.0 if math.isnan(trial.deviance) else damping, 0.0
            else:
                break
        return Progress(parameters, step, sums.deviance, decrement, converged=False)

    def _trial_steps(self, step: Floats, history: list[tuple[Floats, Floats]]) -> Iterator[Floats]:
        """Yield the steps to try: any that the `history` suggests, the Newton step, and its halves.

        Where the curvature is only approximate, convergence is linear. Anderson (1965) extrapolates
        from the last few points, to the combination of them whose step would be shortest.
        """
        if len(history) > 1:
            moves, changes = np.diff(history, axis=0).transpose(1, 0, 2)
            shares = np.linalg.lstsq((changes * self.scales).T, step * self.scales, rcond=1e-8)[0]
            yield step - shares @ (moves + changes)
        for _ in range(MOST_HALVINGS):
            yield step
            step = step / 2

    def root(self, parameters: Floats) -> tuple[Floats | None, float]:
        """For Firth's method, return R⁻ᵀ at these parameters, and the penalty log |XᵀWX|."""
        if self.passes.likelihood.specification.method != "firth":
            return None, 0.0
        information = self._pass(parameters, self.basis, None, None).products[:, :-1]
        try:
            lower = np.linalg.cholesky(information)
        except np.linalg.LinAlgError:
            return None, -math.inf
        return np.linalg.solve(lower, self.basis), 2 * float(np.log(lower.diagonal()).sum())

    def sums(self, parameters: Floats, damping: float) -> Sums:
        """Pass over the rows. The weights are at least `damping` times the expected information."""
        root, penalty = self.root(parameters)
        sums = self._pass(parameters, self.directions, damping, root)
        return sums._replace(deviance=sums.deviance - penalty) if penalty else sums

    def _pass(
        self, parameters: Floats, directions: Floats, damping: float | None, root: Floats | None
    ) -> Sums:
        passes = self.passes
        evaluate = partial(_evaluate, passes.likelihood, parameters, damping, root)
        if (
            passes.data.row_counts.used > _FEW_ROWS
            and not passes.levels
            and self._inflation(directions) <= _MOST_INFLATION * len(directions)
        ):
            by_columns = partial(_whitened_gram, evaluate, passes.layout, directions)
            return passes.reduce(by_columns, _merged)
        by_rows = partial(_gram_of_whitened, evaluate, directions)
        return passes.reduce(by_rows, _merged)

    def _inflation(self, directions: Floats) -> float:
        return float(np.square(directions[:, : len(self.lengths)] * self.lengths).sum())

    def _step(self, sums: Sums) -> tuple[Floats, float]:
        """Return the Newton step, and the fall in the deviance that it should bring."""
        products = sums.products
        if sums.by_level is None:
            whitened = solve_positive(products[:, :-1], products[:, -1], _RIDGE)
            return whitened.dot(self.directions), float(whitened.dot(products[:, -1]))
        # The effects are eliminated first, as by demeaning, but without another pass.
        first, codes = self.passes.layout.size, self.passes.codes
        totals, sizes = sums.by_level[:-1, first:], sums.by_level[-1, first:]
        # The effects need only a few digits of each column, and of e as it falls toward 0.
        squares = np.append(1e8 * products.diagonal(), sizes.sum() / self.scales[-1] ** 2)
        squares[-1] += 1e12 * (totals[-1] ** 2 / sizes.clip(1e-300)).sum()
        starts = np.cumsum([int(some.max()) + 1 for some in codes])[:-1]
        by_factor = np.split(totals, starts, axis=1), np.split(sizes, starts)
        effects = np.hstack(level_effects(*by_factor, codes, sums.weights, squares))
        explained = effects @ totals.T
        products = products - explained[:-1]
        whitened = solve_positive(products[:, :-1], products[:, -1], _RIDGE)
        step = whitened @ self.directions
        step[first:] += effects[-1] - whitened @ effects[:-1]
        return step, float(whitened @ products[:, -1] + explained[-1, -1])


Evaluate = Callable[[Observations], tuple[float, Floats, Floats]]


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


def _is_finite(sums: Sums) -> bool:
    return math.isfinite(sums.deviance) and bool(np.isfinite(sums.products).all())


def _evaluate(
    likelihood: Likelihood,
    parameters: Floats,
    damping: float | None,
    root: Floats | None,
    block: Observations,
) -> tuple[float, Floats, Floats]:
    """Return a block's deviance, scores and weights: with no `damping`, the expected ones."""
    deviance, score, weights, observed = likelihood.terms(block, block.eta(parameters), root)
    if damping is not None and observed is not weights:
        weights = np.maximum(observed, damping * weights)
    total = float(np.add.reduce(block.weighted(deviance)))
    weights = likelihood.floored(weights, score)
    return total, block.weighted(score), block.weighted(weights)


def _gram_of_whitened(
    evaluate: Evaluate, directions: Floats, blocks: Iterable[Observations]
) -> Sums:
    """Whiten the rows, and then sum their products, which loses no digits."""
    count, length = directions.shape
    total, products, by_level, all_weights = 0.0, np.zeros((count, count + 1)), None, []
    for block in blocks:
        deviance, score, weights = evaluate(block)
        columns = block.columns.times(directions)
        weighted = np.empty((count + 1, len(score)))
        np.multiply(columns, weights, out=weighted[:-1])
        weighted[-1] = score
        total += deviance
        products += columns.dot(weighted.T)
        if block.levels:
            by_level = np.zeros((count + 2, length)) if by_level is None else by_level
            for levels in block.levels:
                for sums, values in zip(by_level, (*weighted, weights), strict=True):
                    np.add.at(sums, levels, values)
            all_weights.append(weights)
    return Sums(total, products, by_level, np.concatenate(all_weights) if all_weights else None)


def _whitened_gram(
    evaluate: Evaluate,
    layout: Layout,
    directions: Floats,
    blocks: Iterable[Observations],
) -> Sums:
    """Sum the products of the working columns, and then whiten them."""
    deviances = []

    def as_regression(block: Observations) -> Block:
        deviance, score, weights = evaluate(block)
        deviances.append(deviance)
        return block.as_regression(score / np.maximum(weights, 1e-300), weights)

    gram = cross_products(layout, map(as_regression, blocks), 0).high
    along = directions[:, : layout.size - 1]
    half = along @ gram[:-1]
    products = np.column_stack([half[:, :-1] @ along.T, half[:, -1]])
    return Sums(sum(deviances), products)
