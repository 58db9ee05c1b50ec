"""Estimates that do not exist, and Firth's remedy."""

import pickle

import numpy as np
import pandas as pd
import patsy
import pytest
from numpy.testing import assert_allclose
from scipy import optimize, special, stats

import formulareg as fr
from formulareg.errors import quietly


def separated_rows(matrix, sides):
    """Move as many rows as possible toward their response, by linear programming."""
    free, width = sides != 0, matrix.shape[1]
    count, fixed = free.sum(), matrix[~free]
    result = optimize.linprog(
        np.r_[np.zeros(width), -np.ones(count)],
        np.c_[-sides[free, None] * matrix[free], np.eye(count)],
        np.zeros(count),
        np.c_[fixed, np.zeros((len(fixed), count))],
        np.zeros(len(fixed)),
        [(None, None)] * width + [(0, 1)] * count,
    )
    return np.flatnonzero(free)[result.x[width:] > 0.5]


@pytest.mark.parametrize("link", ["logit", "probit", "cloglog", "log"])
def test_the_separated_rows_are_those_that_linear_programming_finds(link):
    rng, found = np.random.default_rng(1), 0
    for formula in 4 * ["y ~ x", "y ~ k + g", "y ~ g * k", "y ~ 0 + g + x", "y ~ x * g"]:
        data = pd.DataFrame({"x": rng.normal(size=24), "k": rng.integers(0, 3, 24)})
        data["g"], eta = np.repeat(list("abc"), 8), 2 * data.x + 2 * data.k - 3
        data["y"] = (
            rng.poisson(np.exp(eta - 1)) if link == "log" else rng.random(24) < special.expit(eta)
        )
        sides = np.where(data.y == 0, -1, (data.y == 1) * (link != "log"))
        expected = separated_rows(np.asarray(patsy.dmatrix(formula[3:], data)), sides)
        with quietly():
            model = fr.glm(
                formula, data, family="poisson" if link == "log" else "binomial", link=link
            )
        assert np.flatnonzero(np.isinf(model.predict(scale="link"))).tolist() == expected.tolist()
        assert np.isfinite(model.params.drop(model.aliased)).all() == (len(expected) == 0)
        found += len(expected) > 0
    assert 0 < found < 20


@pytest.mark.parametrize(
    ("response", "options"),
    [
        ("event", {"family": "binomial"}),
        ("rare", {"family": "poisson", "exposure": "time", "cov_type": "HC0"}),
        ("rare", {"family": "negative_binomial"}),
        ("rare", {"family": "quasipoisson"}),
    ],
)
def test_the_other_estimates_are_those_of_the_limiting_fit(rows, response, options):
    formula = f"{response} ~ x + g"
    with pytest.warns(fr.FormularegWarning, match=r'Separation.* for g\[T.c\]\..*method="firth"'):
        model = fr.glm(formula, rows, **options)
    others = fr.glm(formula, rows[rows.g != "c"], **options)
    assert model.params["g[T.c]"] == -np.inf
    assert model.tidy().loc["g[T.c]", ["se", "pvalue", "lower", "upper"]].isna().all()
    assert_allclose(model.tidy().drop("g[T.c]"), others.tidy(), 1e-8)
    assert_allclose(model.deviance, others.deviance)
    assert (model.nobs, model.df_model, model.aliased) == (400, 5, [])
    assert (model.fittedvalues[rows.g == "c"] == 0).all()
    assert_allclose(model.predict(rows), model.fittedvalues)
    assert str(pickle.loads(pickle.dumps(model))) == str(model)


def test_a_separated_baseline_leaves_the_other_comparisons(rows):
    with pytest.warns(fr.FormularegWarning, match="Intercept"):
        model = fr.logit("event ~ x + C(g, ref='c')", rows)
    assert model.params.drop("x").tolist() == [-np.inf, *[np.inf] * 4]
    assert model.cov_params().drop("x").isna().all(axis=None)
    expected = fr.logit("event ~ x + g", rows[rows.g != "c"]).tidy().loc["g[T.b]"]
    assert_allclose(model.t_test("C(g)[T.b] - C(g)[T.a]").iloc[0], expected, 1e-8)


def test_a_sign_is_shown_only_if_every_separating_direction_has_it():
    data = {"x": [1, 2, 3, 4, 5, 6], "z": [1, -1, 0, 0, -1, 1], "y": [0, 0, 0, 1, 1, 1]}
    with pytest.warns(fr.FormularegWarning, match="6 rows"):
        model = fr.logit("y ~ x + z", data)
    np.testing.assert_equal(model.params.to_numpy(), [-np.inf, np.inf, np.nan])
    assert model.deviance == 0
    assert model.anova().loc["x", "statistic"] == pytest.approx(12 * np.log(2))


def test_the_least_overlap_is_not_separation():
    x = np.array([-3, -2, -1, 1e-7, -1e-7, 1, 2, 3])
    model = fr.logit("y ~ x", {"x": x, "y": np.arange(8) > 3})
    slope = optimize.brentq(lambda b: x @ ((np.arange(8) > 3) - special.expit(b * x)), 1, 40)
    assert model.params["x"] == pytest.approx(slope, rel=1e-7)


def test_one_separated_row_among_very_many():
    data = {"g": list("aabbc"), "y": [0, 1, 0, 1, 0], "n": [10**13] * 4 + [1]}
    with pytest.warns(fr.FormularegWarning, match="1 row,"):
        assert fr.logit("y ~ g", data, counts="n").params["g[T.c]"] == -np.inf


@pytest.mark.parametrize("absorb", [["firm"], ["firm", "n"]])
def test_separation_beside_absorbed_factors(rows, absorb):
    with pytest.warns(fr.FormularegWarning, match=r"for g\[T.c\]\."):
        model = fr.poisson("rare ~ x + g", rows, absorb=absorb, exposure="time")
    others = fr.poisson("rare ~ x + g", rows[rows.g != "c"], absorb=absorb, exposure="time")
    assert model.params["g[T.c]"] == -np.inf
    assert_allclose(model.tidy().drop("g[T.c]"), others.tidy(), 1e-7)


def test_a_separating_dummy_leaves_the_other_predictions_beside_absorbed_factors(rows):
    data = rows.assign(dummy=1.0 * (rows.g == "c"))
    with pytest.warns(fr.FormularegWarning, match="dummy"):
        model = fr.poisson("rare ~ x + dummy", data, absorb=["firm", "n"], exposure="time")
    assert_allclose(model.predict(data), model.fittedvalues, 1e-8)


def test_complete_separation_within_absorbed_levels():
    x = np.array([0.1, 0.2, 0.3, 9, 50, 0.15, 0.25, 0.4, 20])
    data = {"g": list("aaaaabbbb"), "x": x, "y": x > 0.22}
    with pytest.warns(fr.FormularegWarning, match="9 rows"):
        assert not np.isfinite(fr.logit("y ~ x", data, absorb="g").params["x"])


def test_separation_between_absorbed_factors():
    # Only counts of 0 link the firms a and b to the years r and s.
    data = {
        "firm": list("aabbccddab"),
        "year": list("pqpqrsrsrs"),
        "y": [3, 5, 4, 8, 2, 6, 5, 7, 0, 0],
    }
    data = pd.DataFrame(data).assign(x=np.sin(np.arange(10)))
    with pytest.warns(fr.FormularegWarning, match="2 rows.*some absorbed effects"):
        model = fr.poisson("y ~ x", data, absorb=["firm", "year"])
    others = fr.poisson("y ~ x", data.head(8), absorb=["firm", "year"])
    assert_allclose(model.tidy(), others.tidy(), 1e-7)
    assert_allclose(model.predict(data), [*others.fittedvalues, 0, 0], 1e-7)
    with pytest.raises(fr.FormularegError, match="infinite"):
        model.fixed_effects()
    assert model.without(model.resid == 0).nobs == 8


def test_likelihood_ratios_need_no_finite_estimate(rows):
    with quietly():
        model = fr.logit("event ~ x + g", rows)
        expected = [fr.logit(f"event ~ {t}", rows).deviance - model.deviance for t in "gx"]
    assert_allclose(model.anova()["statistic"], expected, 1e-9)
    assert model.anova()["df"].tolist() == [1, 4]


def test_an_infinite_estimate_has_one_finite_profile_limit():
    with quietly():
        model = fr.logit("y ~ drug", {"drug": [0, 1], "y": [6, 0]}, trials=20)
    lower, upper = model.conf_int(method="profile").loc["drug"]

    def deviance(intercept):
        return (
            -2 * stats.binom.logpmf([6, 0], 20, special.expit([intercept, intercept + upper])).sum()
        )

    rise = optimize.minimize_scalar(deviance, (-2, 0)).fun + 2 * stats.binom.logpmf(6, 20, 0.3)
    assert lower == -np.inf
    assert rise == pytest.approx(stats.chi2.isf(0.05, 1))


def test_firth_adds_a_half_to_each_cell_of_a_saturated_table():
    table = {"g": ["a", "b"], "y": [0, 7], "n": [9, 10]}
    logit = fr.logit("y ~ g", table, trials="n", method="firth")
    assert_allclose(np.exp(logit.params), [0.5 / 9.5, 7.5 / 3.5 / (0.5 / 9.5)], 1e-9)
    assert_allclose(fr.poisson("y ~ g", table, method="firth").fittedvalues, [0.5, 7.5], 1e-9)


@pytest.mark.parametrize(
    ("link", "law"),
    [("logit", stats.logistic), ("probit", stats.norm), ("cloglog", stats.gumbel_l)],
)
def test_firth_maximises_the_penalised_likelihood(link, law):
    x, y = np.array([-2, -1.5, -0.7, -0.2, 0.1, 0.6, 1.4, 2]), np.arange(8) > 3
    matrix = np.c_[np.ones(8), x]

    def penalised_deviance(b):
        eta = matrix @ b
        weights = np.exp(2 * law.logpdf(eta) - law.logcdf(eta) - law.logsf(eta))
        penalty = np.linalg.slogdet(matrix.T * weights @ matrix)[1]
        return -2 * np.where(y, law.logcdf(eta), law.logsf(eta)).sum() - penalty

    data, options = {"x": x, "y": y}, {"family": "binomial", "link": link, "method": "firth"}
    model = fr.glm("y ~ x", data, **options)
    best = optimize.minimize(penalised_deviance, [0, 1], jac="3-point", tol=1e-9)
    assert_allclose(model.params, best.x, atol=1e-6)
    rise = optimize.minimize_scalar(lambda a: penalised_deviance([a, 0]), (-1, 1)).fun - best.fun
    assert model.anova().loc["x", "statistic"] == pytest.approx(rise)
    assert fr.anova(fr.glm("y ~ 1", data, **options), model)["statistic"].iloc[1] == pytest.approx(
        rise
    )
