"""Exact and simulated p-values, against every outcome listed in exact fractions."""

import math
from fractions import Fraction
from itertools import product

import numpy as np
import pytest
from hypothesis import assume, given
from hypothesis import strategies as st
from hypothesis.extra.numpy import arrays
from numpy.testing import assert_allclose
from scipy import special, stats

import formulareg as fr
from formulareg.counts.pvalues.simulation import Simulation


def splits(total, bounds):
    for head in product(*(range(min(total, bound) + 1) for bound in bounds[:-1])):
        if 0 <= total - sum(head) <= bounds[-1]:
            yield (*head, total - sum(head))


def tables(rows, columns):
    if not rows:
        yield ()
        return
    for first in splits(rows[0], columns):
        for rest in tables(rows[1:], [c - x for c, x in zip(columns, first, strict=True)]):
            yield first + rest


def factorials(counts):
    return math.prod(map(math.factorial, counts))


# Each ranks outcomes as its statistic does, in exact arithmetic.
RANKS = {
    "pearson": lambda cells, means: sum(x * x / e for x, e in zip(cells, means, strict=True)),
    "g": lambda cells, means: math.prod((x / e) ** x for x, e in zip(cells, means, strict=True)),
    "fisher": lambda cells, means: factorials(cells),
}


def tail_by_listing(outcomes, weight, rank, observed):
    weights = {cells: weight(cells) for cells in outcomes}
    least = rank(observed)
    return float(
        sum(w for cells, w in weights.items() if rank(cells) >= least) / sum(weights.values())
    )


@pytest.mark.parametrize("statistic", RANKS)
@given(
    counts=arrays(
        int, st.sampled_from([(2, 2), (2, 4), (3, 3), (4, 2)]), elements=st.integers(0, 3)
    )
)
def test_tables(statistic, counts):
    rows, columns = counts.sum(axis=1).tolist(), counts.sum(axis=0).tolist()
    assume(all(rows + columns))
    means = [Fraction(r * c, sum(rows)) for r, c in product(rows, columns)]
    wanted = tail_by_listing(
        tables(rows, columns),
        lambda cells: Fraction(1, factorials(cells)),
        lambda cells: RANKS[statistic](cells, means),
        counts.ravel().tolist(),
    )
    if statistic == "fisher":
        result = fr.fisher_exact(counts)
    else:
        result = fr.chisq_independence(counts, statistic=statistic, method="exact")
    assert_allclose(result.pvalue, wanted, rtol=1e-11)


@pytest.mark.parametrize("statistic", ["pearson", "g"])
@given(st.lists(st.tuples(st.integers(0, 3), st.integers(1, 4)), min_size=2, max_size=4))
def test_multinomials(statistic, categories):
    counts, ratios = map(list, zip(*categories, strict=True))
    assume(n := sum(counts))
    wanted = tail_by_listing(
        splits(n, [n] * len(counts)),
        lambda cells: Fraction(math.prod(map(pow, ratios, cells)), factorials(cells)),
        lambda cells: RANKS[statistic](cells, list(map(Fraction, ratios))),
        counts,
    )
    result = fr.chisq_gof(counts, ratios, statistic=statistic, method="exact")
    assert_allclose(result.pvalue, wanted, rtol=1e-11)


def test_few_changes_get_the_binomial_pvalue():
    assert_allclose(fr.mcnemar([[30, 1], [7, 20]]).pvalue, stats.binomtest(1, 8).pvalue)


def test_sparse_symmetry():
    # Only if all 3 + 2 changes go one way within each pair is the statistic as large.
    result = fr.mcnemar([[9, 3, 0], [0, 9, 0], [2, 0, 9]])
    assert result.df == 2
    assert_allclose(result.pvalue, 2 / 8 * 2 / 4)


@pytest.mark.parametrize(
    "test",
    [
        lambda **how: fr.chisq_independence([[9, 3, 1], [4, 8, 2], [2, 3, 4]], **how),
        lambda **how: fr.chisq_independence([[2, 0, 1, 0], [0, 3, 0, 1], [1, 0, 2, 0]], **how),
        lambda **how: fr.chisq_independence(
            [[2, 0, 1], [0, 3, 0], [1, 0, 2]], statistic="g", **how
        ),
        lambda **how: fr.fisher_exact([[9, 3, 1], [4, 8, 2]], **how),
        lambda **how: fr.chisq_gof([7, 1, 3, 0], [4, 3, 2, 1], **how),
        lambda **how: fr.mcnemar([[9, 3, 1], [0, 9, 4], [2, 1, 9]], **how),
    ],
)
def test_simulation_agrees_with_enumeration_and_repeats(test):
    simulated = test(method="monte-carlo")
    assert abs(simulated.pvalue - test(method="exact").pvalue) < 4 * simulated.pvalue_se < 0.02
    assert simulated.pvalue == test(method="monte-carlo").pvalue
    assert simulated.pvalue != test(method="monte-carlo", seed=1).pvalue
    assert "standard error" in str(simulated)


def test_tiny_tails_keep_their_digits():
    separated = [[495, 0], [0, 495]]
    wanted = float(Fraction(2, math.comb(990, 495)))
    assert wanted < 1e-295
    assert_allclose(fr.fisher_exact(separated).pvalue, wanted, rtol=1e-10)
    assert_allclose(fr.chisq_independence(separated, method="exact").pvalue, wanted, rtol=1e-10)
    assert_allclose(fr.chisq_gof([620, 0, 0], method="exact").pvalue, 3.0**-619, rtol=1e-10)
    assert_allclose(fr.chisq_independence([[680, 0], [0, 680]]).pvalue, special.erfc(680**0.5))
    assert_allclose(fr.chisq_independence([[60, 2], [3, 55]]).pvalue, 1.001847e-23, rtol=1e-6)


def test_fisher_on_millions():
    table = [[2_000_000, 1_000_000], [2_000_000, 1_004_000]]
    assert_allclose(fr.fisher_exact(table).pvalue, stats.fisher_exact(table).pvalue, rtol=1e-8)


def test_a_large_sparse_table_is_simulated(rng):
    a = rng.integers(0, 40, 300)
    result = fr.chisq_independence(a, np.where(rng.random(300) < 0.5, a, rng.permutation(a)))
    assert "Monte Carlo" in result.method
    assert "smallest that this simulation can give" in " ".join(result.notes)
    assert "Textbook p-value" in str(result)


def test_what_cannot_be_enumerated_or_simulated_is_refused(rng):
    with pytest.raises(fr.FormularegError, match="too many possible outcomes"):
        fr.chisq_independence(rng.integers(500, 900, (6, 6)), method="exact")
    with pytest.raises(fr.DataError, match="cannot be simulated"):
        fr.chisq_independence([[2e10, 1, 4e9], [1e10, 3, 1e9], [1, 0, 1]])


@pytest.mark.parametrize(("score", "draws"), [(1.0, 10), (-1.0, 99)])
def test_costly_draws_stop_once_the_pvalue_is_plainly_large(score, draws):
    costly = Simulation(lambda rng, size: np.full(size, score), observed=0.0, cost=1e7)
    assert costly.run(0, 10_000)[1] == draws
