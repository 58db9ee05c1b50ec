"""The same fit, however the rows are given; and fits that are hard to find."""

import pickle
import tracemalloc

import dask.dataframe as dd
import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose
from scipy import optimize, special

import formulareg as fr
from formulareg.errors import quietly
from formulareg.fitting.glm import starting

MODELS = {
    "logit": ("answer", {"family": "binomial"}),
    "probit": ("successes", {"family": "binomial", "link": "probit", "trials": "n"}),
    "poisson": ("visits", {"family": "poisson", "exposure": "time"}),
    "negative binomial": ("bursts", {"family": "negative_binomial"}),
    "gamma": ("cost", {"family": "gamma", "weights": "time"}),
    "firth": ("event", {"family": "binomial", "method": "firth"}),
}
each_model = pytest.mark.parametrize("name", MODELS)


def fit(name, terms, data, **more):
    response, options = MODELS[name]
    return fr.glm(f"{response} ~ {terms}", data, **options, **more)


def assert_same(ours, theirs, tolerance=1e-8):
    assert_allclose(ours.tidy(), theirs.tidy(), tolerance * 100)
    assert_allclose([ours.params, ours.bse], [theirs.params, theirs.bse], tolerance)
    assert_allclose(ours.glance(), theirs.glance(), tolerance)


@each_model
@pytest.mark.parametrize(("origin", "unit"), [(2.0**30, 1), (0, 1e-40), (2000, 1e12)])
def test_units_and_origin_do_not_matter(rows, name, origin, unit):
    plain = fit(name, "x * g + z", rows)
    moved = fit(name, "x * g + z", rows.assign(x=(rows.x + origin) * unit))
    for column, factor in (("x", unit), ("x:g[T.b]", unit), ("z", 1)):
        assert moved.params[column] * factor == pytest.approx(plain.params[column], rel=1e-8)
        assert moved.bse[column] * factor == pytest.approx(plain.bse[column], rel=1e-8)
    assert moved.deviance == pytest.approx(plain.deviance, rel=1e-10)


def test_raw_powers_of_years_equal_orthogonal_polynomials(rows):
    data = rows.assign(year=2000 + 32 * rows.x)
    raw = fr.logit("y ~ year + I(year**2) + I(year**3) + z", data)
    orthogonal = fr.logit("y ~ poly(year, 3) + z", data)
    assert_allclose(raw.tidy().loc["z"], orthogonal.tidy().loc["z"], 1e-8)
    assert_allclose(raw.fittedvalues, orthogonal.fittedvalues, 1e-8)


@pytest.mark.parametrize("link", ["log", "inverse", "identity"])
@pytest.mark.parametrize("unit", [1e-20, 1e20])
def test_the_units_of_the_response_do_not_matter(rows, link, unit):
    plain, scaled = (
        fr.glm("cost ~ x + g", rows.assign(cost=(rows.cost + 2) * k), family="gamma", link=link)
        for k in (1, unit)
    )
    assert_allclose(scaled.fittedvalues, plain.fittedvalues * unit, 1e-8)
    assert scaled.tvalues["x"] == pytest.approx(plain.tvalues["x"], rel=1e-8)


@each_model
def test_counts_equal_the_expanded_rows(rows, name):
    rows = rows.assign(times=np.arange(400) % 4)
    expanded = fit(name, "x + g", rows.loc[rows.index.repeat(rows.times)])
    counted = fit(name, "x + g", rows, counts="times")
    assert_same(counted, expanded)
    assert_same(counted.fit(cov_type="HC3"), expanded.fit(cov_type="HC3"))
    assert_allclose(counted.anova(), expanded.anova(), 1e-6)
    once = expanded.influence().groupby(level=0).first()
    assert_allclose(counted.influence(), once, 1e-7)
    if name != "gamma":
        assert counted.goodness_of_fit().pvalue == pytest.approx(expanded.goodness_of_fit().pvalue)


@pytest.mark.parametrize("name", ["logit", "probit", "poisson", "negative binomial", "gamma"])
@pytest.mark.parametrize("absorb", [["firm"], ["firm", "g"]])
def test_absorbed_factors_equal_dummies(rows, name, absorb):
    rows = rows.assign(firm=rows.firm % 12)
    with_dummies = fit(name, " + ".join(["x * z", *(f"C({a})" for a in absorb)]), rows)
    absorbed = fit(name, "x * z", rows, absorb=absorb)
    columns = absorbed.params.index
    assert_allclose(absorbed.tidy(), with_dummies.tidy().loc[columns], 1e-7)
    assert_allclose(absorbed.anova(), with_dummies.anova().loc[columns], 1e-6)
    assert_allclose(absorbed.predict(rows), with_dummies.fittedvalues, 1e-8)
    for measure in ("deviance", "null_deviance", "aic", "df_resid"):
        assert getattr(absorbed, measure) == pytest.approx(getattr(with_dummies, measure))
    assert_same(pickle.loads(pickle.dumps(absorbed)), absorbed)


def test_absorbed_levels_whose_outcome_never_varies_are_counted(rows):
    model = fr.logit("event ~ x", rows, absorb="g")
    assert_same(model, fr.logit("event ~ x", rows[rows.g != "c"], absorb="g"))
    assert f"{sum(rows.g == 'c')} rows were left out, in absorbed levels" in str(model)


@pytest.mark.parametrize("name", ["logit", "poisson", "separated"])
def test_dask_equals_memory(rows, name, monkeypatch):
    monkeypatch.setitem(MODELS, "separated", ("event", {"family": "binomial"}))
    rows = rows.sort_values("y")  # so that a partition has only one outcome
    with quietly():
        lazy, plain = (
            fit(name, "x + g", data) for data in (dd.from_pandas(rows, 2, sort=False), rows)
        )
    assert_same(lazy, plain)
    assert_allclose(lazy.resid.compute(), plain.resid, atol=1e-9)
    assert_allclose(lazy.predict(dd.from_pandas(rows, 2, sort=False)).compute(), plain.fittedvalues)
    clustered = {"cov_type": "CR1", "cov_kwds": {"groups": "firm"}}
    assert_same(lazy.fit(**clustered), plain.fit(**clustered))
    stored = pickle.loads(pickle.dumps(lazy))
    assert str(stored) == str(plain)
    assert_allclose(stored.predict(rows), plain.fittedvalues)


@each_model
def test_a_stored_model_is_whole(rows, name):
    model = fit(name, "x + g", rows)
    stored = pickle.loads(pickle.dumps(model))
    assert str(stored) == str(model)
    assert_allclose(stored.predict_interval(rows), model.predict_interval(rows))
    assert_same(stored.without([0, 1]), fit(name, "x + g", rows.drop([0, 1])))


def test_a_large_fit_starts_from_some_of_its_rows(rows, monkeypatch):
    many = pd.concat([rows] * 8, ignore_index=True)
    many.loc[1, ["x", "y"]] = 500, 0  # no pilot sees this row, which it would misfit grossly
    plain = fit("logit", "x + g", many)
    monkeypatch.setattr(starting, "PILOT_ROWS", 300)
    assert_same(fit("logit", "x + g", many), plain)


@pytest.mark.parametrize("formula", ["visits ~ x + z", "visits ~ x + I(firm == 1)"])
def test_a_large_absorbed_fit_starts_from_some_of_its_levels(rows, monkeypatch, formula):
    many = pd.concat([rows] * 3, ignore_index=True).assign(worker=np.arange(1200) // 6)
    plain = fr.poisson(formula, many, absorb=["g", "worker"], cov_type="HC1", exposure="time")
    monkeypatch.setattr(starting, "PILOT_ROWS", 100)
    assert_same(
        fr.poisson(formula, many, absorb=["g", "worker"], cov_type="HC1", exposure="time"), plain
    )


def test_the_design_matrix_is_never_formed():
    rng, n = np.random.default_rng(0), 300_000
    data = pd.DataFrame({"x": rng.normal(size=n), "g": pd.Categorical(rng.integers(0, 60, n))})
    data["y"] = rng.poisson(2, n)
    tracemalloc.start()
    fr.poisson("y ~ x * g", data).summary()
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < 8 * n * 6  # against 120 columns


def test_a_log_binomial_fit_needs_no_starting_values():
    rng = np.random.default_rng(2)
    x = rng.uniform(0, 1, 200)
    y = rng.random(200) < np.exp(-2 + 1.9 * x)
    model = fr.glm("y ~ x", {"x": x, "y": y}, family="binomial", link="log")
    risk = model.fittedvalues.to_numpy()
    assert risk.max() < 1
    assert_allclose(np.c_[np.ones(200), x].T @ ((y - risk) / (1 - risk)), 0, atol=1e-7)


def test_a_maximum_on_the_boundary_is_refused():
    data = {"x": [0, 0, 0, 1, 1, 1, 2, 2, 2], "y": [0, 0, 1, 0, 1, 1, 1, 1, 1]}
    with pytest.raises(fr.DataError, match=r'boundary.*poisson\(\.\.\., cov_type="HC1"\)'):
        fr.glm("y ~ x", data, family="binomial", link="log")


def test_a_fit_that_does_not_converge_raises():
    data = {"g": list("aabb"), "y": [-1.0, -2.0, 5.0, 6.0]}
    with pytest.raises(fr.DataError, match="did not converge"):
        fr.glm("y ~ g", data, family="gaussian", link="log")


def test_a_grossly_misfitted_row_keeps_its_pull():
    x, y, n = np.array([-1, -1, 1, 1, 90]), np.array([0, 1, 0, 1, 0]), [8e4, 2e4, 2e4, 8e4, 1]
    model = fr.probit("y ~ 0 + x", {"x": x, "y": y, "n": n}, counts="n")

    def score(b):
        signed = (2 * y - 1) * x
        return (n * signed) @ np.exp(-((b * signed) ** 2) / 2 - special.log_ndtr(b * signed))

    assert model.params["x"] * 90 > 40  # where the probability underflows
    assert model.params["x"] == pytest.approx(optimize.brentq(score, 0, 2), rel=1e-8)


def test_aliased_columns_are_named(rows):
    with pytest.warns(fr.FormularegWarning, match="aliased"):
        model = fr.logit("y ~ x + I(2 * x) + z", rows)
    assert_allclose(model.tidy().drop("I(2 * x)"), fr.logit("y ~ x + z", rows).tidy(), 1e-9)
    single = rows.assign(c=rows.z.astype("float32")).assign(f=lambda d: 1.8 * d.c + 32)
    with pytest.warns(fr.FormularegWarning, match="aliased"):
        assert fr.logit("y ~ c + f", single).aliased == ["f"]


def test_counts_that_are_not_overdispersed_give_the_poisson_fit():
    data = {"x": [0, 0, 0, 1, 1, 1], "y": [2, 3, 2, 5, 6, 5]}
    with pytest.warns(fr.FormularegWarning, match="θ is infinite"):
        model = fr.glm("y ~ x", data, family="negative_binomial")
    assert model.theta == np.inf
    assert_allclose(model.tidy(), fr.poisson("y ~ x", data).tidy())
