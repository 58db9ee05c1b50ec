import pickle

import dask.dataframe as dd
import numpy as np
import pandas as pd
import pytest
import statsmodels.formula.api as smf
from matplotlib.collections import PathCollection
from numpy.testing import assert_allclose
from scipy import stats

import formulareg as fr
from formulareg.plots.scatter import add_trend
from formulareg.render.axes import axes

PLOTS = {
    "plot": (),
    "plot_fit": (),
    "plot_influence": (),
    "plot_partial": ("x",),
    "plot_coefficients": (),
}


def points(ax):
    cloud = next(found for found in ax.collections if isinstance(found, PathCollection))
    return np.asarray(cloud.get_offsets()).T


def texts(artists):
    return [artist.get_text() for artist in artists]


def test_diagnostics_show_what_statsmodels_finds(small):
    small.index = list("ABCDEFGHIJKL")
    small.loc["C", "z"] = np.nan
    plain, normal, spread, pull = fr.ols("y ~ x + z", small).plot().axes
    peer = smf.ols("y ~ x + z", small).fit()
    found = peer.get_influence()
    standardized = pd.Series(found.resid_studentized_internal, peer.resid.index)
    assert_allclose(points(plain), [peer.fittedvalues, peer.resid])
    scores = stats.norm.ppf((standardized.rank() - 3 / 8) / 11.25)
    assert_allclose(points(normal), [scores, standardized], atol=1e-12)
    assert_allclose(points(spread)[1], standardized.abs() ** 0.5)
    assert_allclose(points(pull), [found.hat_matrix_diag, standardized])
    assert texts(normal.texts) == standardized.abs().nlargest(3).index.tolist()
    cooks = pd.Series(found.cooks_distance[0], peer.resid.index)
    assert texts(pull.texts) == cooks.nlargest(3).index.tolist()
    leverage, height = pull.lines[-1].get_data()
    assert_allclose(height**2 * leverage / (1 - leverage) / 3, 1)


def test_the_band_of_the_quantile_plot_holds_95_percent_of_normal_extremes(small):
    band = fr.ols("y ~ x", small).plot().axes[1].collections[0].get_paths()[0].vertices
    low, high = np.unique(band[band[:, 0] == band[:, 0].max(), 1])
    assert_allclose(stats.norm.cdf([low, high]) ** 12, [0.025, 0.975])


def test_weighted_residuals_are_put_on_one_scale(small):
    peer = smf.wls("y ~ x", small, weights=small.w).fit()
    assert_allclose(points(fr.ols("y ~ x", small, weights="w").plot().axes[0])[1], peer.wresid)


@pytest.mark.parametrize("count", [30, 30_000])
def test_the_trend_of_a_line_is_that_line(count):
    x, ax = np.random.default_rng(0).lognormal(size=count), axes(None)
    add_trend(ax, x, 2 - 3 * x)
    across, up = ax.lines[0].get_data()
    assert_allclose(up, 2 - 3 * across, atol=1e-5)


def test_influence_is_area_and_a_row_of_leverage_one_is_named(small):
    ax = fr.ols("y ~ x", small, weights="w").plot_influence()
    assert_allclose(points(ax)[0, -1], 0.5136822, rtol=1e-6)
    cooks = np.sort(smf.ols("y ~ x", small).fit().get_influence().cooks_distance[0])[::-1]
    areas = fr.ols("y ~ x", small).plot_influence().collections[1].get_sizes()
    assert_allclose(areas / areas[0], cooks / cooks[0])
    model = fr.ols("y ~ x", fr.datasets.load("anscombe").query("dataset == 'IV'"))
    assert "at leverage 1: 40" in model.plot_influence().texts[0].get_text()
    assert "at leverage 1: 40" in " ".join(model.plot().axes[3].texts[-1].get_text().split())


def test_the_one_row_off_an_exact_line_is_drawn(small):
    ax = fr.ols("y ~ x", small.assign(y=small.x + 5 * (small.x == 4))).plot_influence()
    assert points(ax)[1].argmax() == 3
    assert points(ax).shape == (2, 12)


@pytest.mark.parametrize("weights", [None, "w"])
def test_added_variable_is_residuals_against_residuals(small, weights):
    def residuals(response):
        return smf.wls(f"{response} ~ z + a", small, weights=small.get(weights, 1)).fit().resid

    model = fr.ols("y ~ z + log(x) + a", small, weights=weights)
    for name in ("log( x )", "x"):
        assert_allclose(points(model.plot_partial(name)), [residuals("np.log(x)"), residuals("y")])
    absorbed = fr.ols("y ~ z + x", small, weights=weights, absorb="a")
    assert_allclose(points(absorbed.plot_partial("x")), [residuals("x"), residuals("y")])


def test_a_term_of_several_columns_is_drawn_as_what_it_adds(small):
    across, up = points(fr.ols("y ~ x + a", small).plot_partial("a"))
    without, full = smf.ols("y ~ x", small).fit(), smf.ols("y ~ x + a", small).fit()
    assert_allclose([across, up], [full.fittedvalues - without.fittedvalues, without.resid])


@pytest.mark.filterwarnings("ignore:.*aliased and have no")
def test_coefficients_have_their_intervals_and_an_aliased_one_says_so(small):
    model = fr.ols("y ~ a + x + I(2 * x)", small)
    ax = model.plot_coefficients(alpha=0.1)
    ends = [segment[:, 0] for segment in ax.collections[0].get_segments()[:3]]
    assert_allclose(ends, smf.ols("y ~ a + x", small).fit().conf_int(0.1)[1:])
    assert texts(ax.get_yticklabels()) == ["a[T.q]", "a[T.r]", "x", "I(2 * x)"]
    assert "aliased" in texts(ax.texts)
    chosen = model.plot_coefficients(terms=["Intercept", "a"])
    assert texts(chosen.get_yticklabels()) == ["Intercept", "a[T.q]", "a[T.r]"]
    with pytest.raises(fr.FormularegError, match="is aliased"):
        model.plot_partial("I(2*x)")
    with pytest.raises(fr.FormularegError, match="Did you mean 'x'"):
        model.plot_partial("xx")


def test_hundreds_of_coefficients_are_all_drawn_and_the_clearest_is_named():
    level = np.arange(900) % 300
    y = np.random.default_rng(0).normal(size=900) + 20 * (level == 137)
    ax = fr.ols("y ~ C(level)", {"y": y, "level": level}).plot_coefficients()
    assert len(ax.lines[1].get_xdata()) == 299
    assert "C(level)[T.137]" in texts(ax.get_yticklabels())
    assert len(ax.get_yticklabels()) < 70


def test_degrees_show_both_errors():
    data = fr.datasets.load("stamps")
    left_out, fitted, chosen = fr.select_degree("cents ~ year", data, max_degree=3).plot().lines
    x, y = data.year - 1990, data.cents
    errors = [np.polyval(np.polyfit(x.drop(i), y.drop(i), 2), x[i]) - y[i] for i in data.index]
    assert_allclose(left_out.get_ydata()[1], np.sqrt(np.mean(np.square(errors))))
    assert_allclose(fitted.get_ydata()[0], np.std(y - np.polyval(np.polyfit(x, y, 1), x)))
    assert list(chosen.get_xdata()) == [1]
    for criterion, label in {"bic": "BIC", "rsquared_adj": "Adjusted R²"}.items():
        assert (
            fr.select_degree("cents ~ year", data, criterion=criterion).plot().get_ylabel() == label
        )


def test_reversion_marks_the_expected_and_the_observed_mean(small):
    ax = fr.regression_to_mean(small, "z", "y", selected=small.z < 4).plot()
    peer, chosen = smf.ols("y ~ z + I(z < 4)", small).fit(), small[small.z < 4]
    expected = peer.params["Intercept"] + peer.params["z"] * chosen.z.mean()
    marks = np.concatenate([line.get_xydata() for line in ax.lines[-2:]])
    assert_allclose(marks, [[chosen.z.mean(), expected], [chosen.z.mean(), chosen.y.mean()]])


@pytest.mark.parametrize("name", PLOTS)
def test_labels_stay_text_even_after_pickling(small, name):
    small.index = [f"${i}^{{$" for i in range(12)]
    data = small.assign(a=small.a + "_$a^{$").rename(columns={"y": "$y^{$", "a": "$a^{$"})
    model = pickle.loads(pickle.dumps(fr.ols("`$y^{$` ~ x + `$a^{$`", data)))
    figure = getattr(model, name)(*PLOTS[name]).figure
    figure.canvas.draw()
    assert any("^{$" in text for text in texts(figure.findobj(lambda a: hasattr(a, "get_text"))))


@pytest.mark.parametrize("name", PLOTS)
@pytest.mark.parametrize("y", [[1, 4], [2, 2, 2, 2], [0.1, 0.2, 0.3, 0.4]])
def test_exact_fits_are_drawn_without_a_warning(name, y):
    model = fr.ols("y ~ x", {"x": range(len(y)), "y": y})
    ax = getattr(model, name)(*PLOTS[name]).figure.axes[0]
    assert np.isfinite([ax.get_xlim(), ax.get_ylim()]).all()
    if name == "plot":
        assert not points(ax)[1].any()
        assert "exact" in ax.figure.axes[1].texts[0].get_text()


def test_one_outlier_among_many_rows_is_drawn_in_every_plot():
    x, y = np.random.default_rng(0).normal(size=(2, 60_000))
    x[777], y[777] = 2, 50
    model = fr.ols("y ~ x", {"x": x, "y": y})
    named = [*model.plot().axes, model.plot_partial("x"), model.plot_influence()]
    for ax in (*named, model.plot_fit()):
        heights = points(ax)[1]
        assert len(heights) < 20_000
        assert 6 < heights.max() < ax.get_ylim()[1]
    assert all("777" in texts(ax.texts) for ax in named)


def test_what_absorbed_and_dask_fits_cannot_give_is_refused_by_name(small):
    absorbed = fr.ols("y ~ x", small, absorb="a")
    on_dask = fr.ols("y ~ x", dd.from_pandas(small, npartitions=2))
    for model, refused in ((absorbed, list(PLOTS)[1:3]), (on_dask, list(PLOTS)[:4])):
        for name in refused:
            with pytest.raises(fr.FormularegError, match=rf"{name}\(\)"):
                getattr(model, name)(*PLOTS[name])
        assert texts(model.plot_coefficients().get_yticklabels()) == ["x"]
    with pytest.raises(fr.FormularegError, match="how many rows to name"):
        fr.ols("y ~ x", small).plot(labels=-1)


def test_an_absorbed_fit_plots_the_residuals_of_the_fit_with_dummies(small):
    absorbed, coded = fr.ols("y ~ x", small, absorb="a"), fr.ols("y ~ x + a", small)
    ours, theirs = (
        model.plot().axes[0].collections[0].get_offsets() for model in (absorbed, coded)
    )
    np.testing.assert_allclose(ours, theirs, atol=1e-10)
