"""What every model has, on a robust fit."""

import pickle

import numpy as np
import pytest
from numpy.testing import assert_allclose
from scipy import stats

import formulareg as fr

STARS = "light ~ temperature"
both_methods = pytest.mark.parametrize("method", ["mm", "huber"])


@both_methods
def test_counts_equal_the_expanded_rows(frames, method):
    frame = frames["bad"].assign(n=np.arange(100) % 4)
    frame.loc[50, "a"] = np.nan
    options = {"method": method, "weights": "w"}
    counted = fr.rlm("y ~ a + b", frame, counts="n", **options)
    expanded = fr.rlm("y ~ a + b", frame.loc[frame.index.repeat(frame["n"])], **options)
    assert_allclose(counted.tidy(), expanded.tidy(), rtol=1e-9)
    by_row = expanded.robustness_weights.groupby(level=0).first()
    assert_allclose(counted.robustness_weights, by_row, atol=1e-9)
    assert counted.robustness_weights.index.equals(by_row.index)


@both_methods
def test_anova_is_the_wald_test_of_rs_covariance(reference, frames, method):
    expected, frame = reference["fits"]["breaks"][method], frames["breaks"]
    estimates, covariance = np.array(expected["params"])[2:], np.array(expected["cov"])[2:, 2:]
    f = estimates @ np.linalg.solve(covariance, estimates) / 2
    large = fr.rlm("breaks ~ wool + tension", frame, method=method)
    assert_allclose(large.anova().loc["tension"], [2, f, stats.f.sf(f, 2, 50)], rtol=1e-7)
    for formula, rows in (("breaks ~ wool", frame), ("breaks ~ 0 + wool", frame[::-1])):
        table = fr.anova(large, fr.rlm(formula, rows, method=method))
        assert_allclose(table.iloc[1], [50, 2, f, stats.f.sf(f, 2, 50)], rtol=1e-7)


def test_predictions_and_effects_use_rs_covariance(reference, frames):
    expected, model = reference["fits"]["stars"]["mm"], fr.rlm(STARS, frames["stars"])
    row = np.array([1, 4.5])
    mean, variance = row @ expected["params"], row @ expected["cov"] @ row
    found = model.predict_interval({"temperature": [4.5]}).iloc[0]
    assert_allclose(found[["fit", "se"]], [mean, (variance + expected["sigma"] ** 2) ** 0.5])
    assert_allclose(model.slopes("temperature")["se"], expected["cov"][1][1] ** 0.5)


def test_rows_set_aside_show_as_outliers_with_no_influence(frames):
    rows = fr.rlm(STARS, frames["stars"]).influence()
    outliers = rows[rows["outlier_pvalue"] < 0.01]
    assert outliers.index.tolist() == [10, 19, 29, 33]
    assert (outliers["cooks_d"] == 0).all()


@both_methods
def test_refits_use_the_same_method(frames, method):
    stars = frames["stars"][:20]
    model = fr.rlm(STARS, stars, method=method)
    fits = [fr.rlm(STARS, stars.drop(row), method=method) for row in stars.index]
    errors = [(stars["light"] - fit.predict(stars))[row] for row, fit in enumerate(fits)]
    assert_allclose(model.without(6).tidy(), fits[6].tidy())
    assert_allclose(model.cross_validate(20).loc["mae", "estimate"], np.abs(errors).mean())


@both_methods
def test_pickles(frames, method):
    model = fr.rlm("y ~ g + x", frames["levels"], method=method, seed=3)
    stored = pickle.loads(pickle.dumps(model))
    assert str(stored) == str(model)
    assert stored.robustness_weights.equals(model.robustness_weights)
    assert stored.without(20).tidy().equals(model.without(20).tidy())


def test_an_aliased_column_changes_nothing(frames):
    with pytest.warns(fr.FormularegWarning, match="aliased"):
        model = fr.rlm(f"{STARS} + I(2 * temperature)", frames["stars"])
    assert_allclose(model.tidy().iloc[:2], fr.rlm(STARS, frames["stars"]).tidy())


def test_compare_shows_no_aic(frames):
    robust, plain = fr.rlm(STARS, frames["stars"]), fr.ols(STARS, frames["stars"])
    assert "AIC" not in fr.compare(robust, robust).to_frame().index
    assert "NaN" not in (text := str(fr.compare(robust, plain)))
    assert f"{plain.aic:.1f}" in text


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda d: fr.rlm(STARS, d, method="lts"), "method must be one of 'mm', 'huber'"),
        (lambda d: fr.rlm(STARS, d, seed=None), "seed must be a whole number"),
        (lambda d: fr.rlm(STARS, d, absorb="light"), "absorb= is not available for rlm"),
        (lambda d: fr.rlm(STARS, d, cov_type="HC3"), "'HC3' is not available for rlm"),
        (lambda d: fr.rlm(STARS, d).fit(groups=d.index // 5), "'cluster' is not available for rlm"),
        (lambda d: fr.rlm(STARS, d).bootstrap_test("temperature"), "not available for rlm"),
        (lambda d: fr.rlm("log(light) ~ 1", d).predict(d, "mean"), "not available for rlm"),
        (lambda d: fr.rlm(STARS, d[:2]), "more rows than coefficients"),
        (lambda d: fr.rlm("y ~ C(g)", {"y": range(1200), "g": [*range(600)] * 2}), "at most 500"),
        (lambda d: fr.anova(fr.ols("light ~ 1", d), fr.rlm(STARS, d)), "cannot mix rlm"),
        (lambda d: fr.anova(fr.glm("light ~ 1", d, family="gamma"), fr.rlm(STARS, d)), "mix rlm"),
        (lambda d: fr.anova(fr.rlm("light ~ log(temperature)", d), fr.rlm(STARS, d)), "not nested"),
    ],
)
def test_refusals(frames, call, message):
    with pytest.raises(fr.FormularegError, match=message):
        call(frames["stars"])


def test_dask_is_refused(frames):
    lazy = pytest.importorskip("dask.dataframe").from_pandas(frames["stars"], npartitions=2)
    with pytest.raises(fr.FormularegError, match=r"rlm\(\) needs all rows in one place"):
        fr.rlm(STARS, lazy)


def test_plots_show_the_rows_set_aside(frames):
    model, giants = fr.rlm(STARS, frames["stars"]), frames["stars"].loc[[10, 19, 29, 33]]
    ax = model.plot_fit()
    assert "Set aside" in [text.get_text() for text in ax.get_legend().get_texts()]
    assert giants.to_numpy().tolist() in [c.get_offsets().tolist() for c in ax.collections]
    assert_allclose(model.plot().axes[0].collections[0].get_offsets()[:, 1], model.resid)
