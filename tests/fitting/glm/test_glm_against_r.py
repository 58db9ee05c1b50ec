"""Real data sets, against R's glm, MASS::glm.nb, car, sandwich and fixest."""

import json
import re
from functools import cache

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose

import formulareg as fr
from formulareg.errors import quietly
from tests.fitting.glm.r.record import ABSORBED, HERE, MODELS, real_data

RECORDED = json.loads((HERE / "reference.json").read_text())
each_model = pytest.mark.parametrize("number", range(len(MODELS)), ids=[m[0] for m in MODELS])


@cache
def both(number):
    """Return our model, R's results, and our names of the coefficients in R's order."""
    name, family, link, formula, options = MODELS[number]
    with quietly():  # several are overdispersed
        model = fr.glm(formula, real_data(name), family=family, link=link, **options)
    in_r = {
        re.sub(r"\[T\.(.*?)\]", r"\1", ours)
        .replace("C(", "factor(")
        .replace(" ** ", "^")
        .replace(" / ", "/"): ours
        for ours in model.params.index
    } | {"(Intercept)": "Intercept"}
    r = RECORDED["plain"][number]
    return model, r, [in_r[name] for name in r["names"]]


@each_model
def test_estimates_and_measures(number):
    model, r, names = both(number)
    assert_allclose(model.params[names], r["params"], 1e-8)
    assert_allclose(model.bse[names], r["bse"], 1e-8)
    assert_allclose(model.pvalues[names], r["pvalues"], 1e-6, 1e-300)
    assert_allclose(model.fit(cov_type="HC0").bse[names], r["HC0"], 1e-8)
    assert_allclose(model.fit(cov_type="HC3").bse[names], r["HC3"], 1e-8)
    for measure in ("deviance", "null_deviance", "pearson_chi2", "df_resid", "aic", "theta"):
        expected = np.nan if r[measure] in (None, [None]) else r[measure][0]
        assert_allclose(getattr(model, measure), expected, 1e-8, err_msg=measure)


@each_model
def test_likelihood_ratio_tables(number):
    model, r, _ = both(number)
    for typ in (1, 2):
        if (expected := r[f"type_{typ}"]) is None:  # R finds no starting values for a submodel
            assert model.link in ("log", "identity")
            continue
        table = model.anova(typ)
        scale = model.scale if typ == 1 else 1  # R's own table does not divide by the dispersion
        assert_allclose(table["statistic"] * scale, expected["statistic"], 1e-7)
        assert_allclose(table["pvalue"], expected["pvalue"], 1e-6, 1e-300)
        assert table["df"].tolist() == expected["df"]
    if model.scale != 1:
        assert_allclose(model.anova(test="F")["pvalue"], r["type_2_f"], 1e-6, 1e-300)


@pytest.mark.parametrize("number", range(0, len(MODELS), 2))
def test_profile_intervals(number):
    model, r, names = both(number)
    limits, se = model.conf_int(method="profile").loc[names].to_numpy(), np.array(r["bse"])
    assert_allclose(limits[-1], r["last_profile"], 0, 1e-7 * se[-1])
    if r["confint"] is not None:  # it interpolates
        assert_allclose(limits / se[:, None], r["confint"] / se[:, None], 0, 0.01)


@each_model
def test_influence_and_variance_inflation(number):
    model, r, _ = both(number)
    rows = [0, 0, 0] if "counts" in MODELS[number][4] else [0, 1, 2]
    columns = ["leverage", "resid_standardized", "resid_studentized", "cooks_d"]
    expected = pd.DataFrame(r["influence"], columns=columns)
    if model.family == "negative_binomial":  # rstudent() wrongly estimates a dispersion for it
        columns.remove("resid_studentized")
    assert_allclose(model.influence()[columns].iloc[rows], expected[columns], 1e-7)
    assert_allclose(model.fittedvalues.iloc[rows], r["fitted"], 1e-8)
    if r["gvif"] is not None:
        assert_allclose(model.vif()["gvif"], r["gvif"], 1e-7)


@pytest.mark.parametrize("number", range(len(ABSORBED)), ids=[m[0] for m in ABSORBED])
def test_absorbed_factors_as_fixest(number):
    (name, family, link, formula, absorb), r = ABSORBED[number], RECORDED["absorbed"][number]
    options = {"absorb": absorb, "cov_type": "CR1", "groups": absorb[0]}
    model = fr.glm(formula, real_data(name), family=family, link=link, **options)
    assert [model.nobs] == r["nobs"]
    assert_allclose(model.params, r["params"], 1e-6)
    assert_allclose(model.bse, r["bse"], 1e-6)
    assert_allclose(model.deviance, r["deviance"][0], 1e-9)
