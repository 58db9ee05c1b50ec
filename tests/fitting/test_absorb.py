import json
import pickle
import warnings

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose

import formulareg as fr
from formulareg.linalg import demean
from tests.fitting.r.record import HERE

PANEL = pd.read_csv(HERE / "panel.csv")
RECORDED = json.loads((HERE / "reference.json").read_text())["absorbed"]


@pytest.mark.parametrize("case", RECORDED, ids=lambda c: f"{c['absorb']}-{c['weighted']}")
def test_equals_fixest(case):
    weights = "w" if case["weighted"] else None
    model = fr.ols("y ~ x + z + kind", PANEL, absorb=case["absorb"], weights=weights)

    def check(fit, expected):
        table = fit.tidy().loc[["x", "z", "kind[T.q]", "kind[T.r]"], ["estimate", "se", "pvalue"]]
        assert_allclose(table, expected, rtol=1e-7)

    # fixest counts the sectors, though the firms span them. Its fit to the firms alone is right.
    spanning = ["firm"] if case["absorb"] == ["firm", "sector"] else case["absorb"]
    (same,) = (
        other
        for other in RECORDED
        if np.ravel(other["absorb"]).tolist() == np.ravel(spanning).tolist()
        and other["weighted"] == case["weighted"]
    )
    assert (model.nobs, model.df_resid) == (same["nobs"], same["df_resid"])
    assert_allclose([model.rsquared, model.rsquared_adj, model.rsquared_within], same["r2"], 1e-9)
    check(model, same["classical"])
    check(model.fit(cov_type="HC1"), same["hetero"])
    for clustered in case["clustered"]:
        with warnings.catch_warnings(action="ignore", category=fr.FormularegWarning):
            fit = model.fit(cov_type="CR1", cov_kwds={"groups": clustered["groups"]})
        check(fit, clustered["table"])


@pytest.mark.parametrize("absorb", [["firm"], ["year", "firm"], ["town", "firm", "year"]])
def test_equals_the_fit_with_dummies(absorb):
    model = fr.ols("y ~ x * kind + z", PANEL, absorb=absorb, weights="w")
    coded = fr.ols(f"y ~ x * kind + z + C({') + C('.join(absorb)})", PANEL, weights="w")
    assert_allclose(model.tidy(), coded.tidy().loc[model.params.index], rtol=1e-8)
    assert_allclose(model.fittedvalues, coded.fittedvalues, rtol=1e-9)
    assert_allclose([model.aic, model.centered_tss], [coded.aic, coded.centered_tss], rtol=1e-10)
    new = PANEL.assign(x=PANEL.x + 1, year=PANEL.year.to_numpy()[::-1])
    assert_allclose(pickle.loads(pickle.dumps(model)).predict(new), coded.predict(new), rtol=1e-9)
    rows = PANEL.loc[model.resid.index]
    effects = sum(rows[name].map(values) for name, values in model.fixed_effects().items())
    assert_allclose(model.design_matrix() @ model.params + effects, coded.fittedvalues, rtol=1e-9)


def test_what_the_effects_span_is_aliased():
    frame = PANEL.assign(born=1950.1 + PANEL.worker % 17, size=np.sqrt(PANEL.firm))
    frame["age"] = 2000 + frame.year - frame.born
    with pytest.warns(fr.FormularegWarning, match="absorbed"):
        model = fr.ols("y ~ x + age + I(x + born) + z", frame, absorb=["worker", "year"])
    assert model.aliased == ["age", "I(x + born)"]
    plain = fr.ols("y ~ x + z", frame, absorb=["worker", "year"])
    assert_allclose(model.tidy().dropna(), plain.tidy(), rtol=1e-8)
    rows = frame.loc[model.resid.index]
    assert_allclose(model.predict(rows), plain.fittedvalues, rtol=1e-8)
    with pytest.warns(fr.FormularegWarning, match="cannot be estimated"):
        assert model.predict(rows.assign(age=rows.age + 1)).isna().all()


def chain(firms):
    """Firms in a row, each tied to the next by a single worker."""
    rng = np.random.default_rng(0)
    worker = np.repeat(np.arange(firms), 4)
    firm = worker + np.tile([0, 0, 1, 1], firms)
    x = rng.normal(size=len(worker)) + firm / 50
    y = 2 * x + np.sqrt(firm) + rng.normal(size=len(worker))
    return pd.DataFrame({"worker": worker, "firm": firm, "x": x, "y": y})


@pytest.mark.parametrize(("firms", "flops"), [(20_000, demean.MOST_FLOPS), (500, 0)])
def test_poorly_connected_factors(firms, flops, monkeypatch):
    monkeypatch.setattr(demean, "MOST_FLOPS", flops)
    frame = chain(firms)
    # The chain has no cycle, so its effects fit every worker-firm pair's mean exactly.
    within = frame[["x", "y"]] - frame.groupby(["worker", "firm"])[["x", "y"]].transform("mean")
    slope = (within.x @ within.y) / (within.x @ within.x)
    model = fr.ols("y ~ x", frame, absorb=["worker", "firm"])
    assert model.params["x"] == pytest.approx(slope, rel=1e-10)
    assert_allclose(model.resid, within.y - slope * within.x, atol=1e-7)


@pytest.mark.parametrize(("pairs", "flops"), [(np.inf, np.inf), (np.inf, 0), (0, 0)])
def test_few_movers_with_years_and_uneven_weights(pairs, flops, monkeypatch):
    monkeypatch.setattr(demean, "MOST_PAIRS", pairs)
    monkeypatch.setattr(demean, "MOST_FLOPS", flops)
    rng, n = np.random.default_rng(0), 2400
    worker = np.arange(n) // 4
    firm = np.where(rng.random(n) < 0.05, rng.integers(0, 120, n), worker % 120)
    year = np.arange(n) % 4 + rng.integers(0, 10, n // 4)[worker]
    x, noise, log_w = rng.normal(size=(3, n))
    data = {"worker": worker, "firm": firm, "year": year, "x": x, "y": x + noise}
    model = fr.ols("y ~ x", data, absorb=["worker", "firm", "year"], weights=np.exp(2 * log_w))
    dummies = np.column_stack([x, *(np.eye(v.max() + 1)[v] for v in (worker, firm, year))])
    root = np.exp(log_w)
    solution = np.linalg.lstsq(dummies * root[:, None], data["y"] * root, rcond=1e-12)[0]
    assert model.params["x"] == pytest.approx(solution[0], rel=1e-10)
    assert_allclose(model.resid, data["y"] - dummies @ solution, atol=1e-7)
    assert_allclose(model.predict(data), dummies @ solution, atol=1e-7)


def test_an_impossible_age_period_and_cohort_has_no_prediction():
    rng = np.random.default_rng(0)
    frame = pd.DataFrame(rng.integers(0, 8, (1500, 2)), columns=["age", "period"])
    frame["cohort"], frame["x"] = frame.period - frame.age, rng.normal(size=1500)
    frame["y"] = frame.x + frame.period + rng.normal(size=1500)
    model = fr.ols("y ~ x", frame[(frame.age != 3) | (frame.period != 5)], absorb=frame.columns[:3])
    with pytest.warns(fr.FormularegWarning, match="cannot be estimated"):
        found = model.predict({"age": 3, "period": 5, "cohort": [2, -4], "x": 0.0})
    assert found.isna().tolist() == [False, True]


def test_failure_to_converge_is_an_error(monkeypatch):
    monkeypatch.setattr(demean, "MOST_PAIRS", 0)
    monkeypatch.setattr(demean, "MOST_STEPS", 5)
    with pytest.raises(fr.DataError, match="did not converge"):
        fr.ols("y ~ x", chain(500), absorb=["worker", "firm"])


def test_singletons_are_removed_until_none_is_left():
    core = pd.DataFrame({"a": [0, 0, 1, 1] * 2, "b": [0, 1] * 4})
    tail = pd.DataFrame({"a": [1, 2, 2, 3], "b": [2, 2, 3, 3]})
    frame = pd.concat([core, tail], ignore_index=True)
    frame["x"], frame["y"] = np.random.default_rng(0).normal(size=(2, 12))
    model = fr.ols("y ~ x", frame, absorb=["a", "b"])
    assert list(model.resid.index) == list(range(8))
    with pytest.warns(fr.FormularegWarning, match="4 rows"):
        assert model.predict(frame).isna().tolist() == [False] * 8 + [True] * 4
    with pytest.raises(fr.DataError, match="no level 9"):
        model.predict(frame.assign(a=9))
    with pytest.raises(fr.DataError, match="alone in a level"):
        fr.ols("y ~ x", frame, absorb=frame.index)


def test_effects_of_unconnected_sets_are_not_added():
    frame = pd.DataFrame({"a": [0, 0, 1, 1, 2, 2, 3, 3] * 2, "b": [0, 1, 0, 1, 2, 3, 2, 3] * 2})
    frame["x"], frame["y"] = np.random.default_rng(0).normal(size=(2, 16))
    model = fr.ols("y ~ x", frame, absorb=["a", "b"])
    assert model.fixed_effects()["b"][[0, 2]].tolist() == [0, 0]
    with pytest.warns(fr.FormularegWarning, match="1 row"):
        assert model.predict({"x": 0, "a": [0, 0], "b": [1, 2]}).isna().tolist() == [False, True]


def test_effects_alone():
    model = fr.ols("y ~ 1", PANEL, absorb="town")
    assert model.params.empty
    assert_allclose(model.fixed_effects()["town"], PANEL.groupby("town").y.mean())
    assert "town" in str(model.summary())


def test_what_needs_leverages_is_refused_by_name():
    with pytest.raises(fr.FormularegError, match="HC3.*absorb="):
        fr.ols("y ~ x", PANEL, absorb="firm", cov_type="HC3")
    with pytest.raises(fr.FormularegError, match="absorbs no factor"):
        fr.ols("y ~ x", PANEL).fixed_effects()


def test_a_computed_factor_is_not_taken_for_the_column_that_it_came_from():
    model = fr.ols("y ~ x", PANEL, absorb=[PANEL.year // 2, PANEL.year % 2])
    assert len(model.fixed_effects()) == 2
    with pytest.raises(fr.DataError, match="make it a column"):
        model.predict(PANEL)
    same = fr.ols("y ~ x", PANEL, absorb=PANEL.year)
    assert_allclose(same.predict(PANEL).dropna(), same.fittedvalues)


def test_a_firm_cannot_be_predicted_in_another_sector():
    model = fr.ols("y ~ x", PANEL, absorb=["year", "firm", "sector"])
    with pytest.warns(fr.FormularegWarning, match="1 row"):
        predicted = model.predict({"x": 0, "year": 1, "firm": 1, "sector": [0, 1]})
    assert predicted.isna().tolist() == [False, True]
