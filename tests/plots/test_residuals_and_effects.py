import pickle

import numpy as np
import pandas as pd
import pytest
import statsmodels.formula.api as smf
from matplotlib import dates
from matplotlib.collections import PathCollection
from numpy.testing import assert_allclose

import formulareg as fr

pytestmark = pytest.mark.filterwarnings("ignore:.*aliased and have no")


def points(ax):
    cloud = next(found for found in ax.collections if isinstance(found, PathCollection))
    return np.asarray(cloud.get_offsets()).T


def words(artists):
    return [" ".join(artist.get_text().split()) for artist in artists]


def intervals(ax, series=0):
    return np.array([bar[:, 1] for bar in ax.collections[series].get_segments() if len(bar)])


@pytest.fixture
def panel():
    data = pd.DataFrame({"unit": np.repeat(range(12), 5), "t": np.tile([10, -2, -1, 0, 2], 12)})
    data["treated"] = data.unit % 2
    noise = np.random.default_rng(0).normal(size=60)
    return data.assign(y=noise + data.treated * (data.t >= 0))


def test_residuals_lie_against_the_fit_or_any_column_in_the_rows_used(small):
    small.loc[2, "x"] = small.loc[5, "z"] = np.nan
    model = fr.ols("y ~ x", small.rename_axis("row"), weights="w")
    peer = smf.wls("y ~ x", small, weights=small.w).fit()
    assert_allclose(points(model.plot_residuals()), [peer.fittedvalues, peer.wresid])
    used = small.z.drop(2)
    for given in ("z", small.z, small.z[::-1], small.z.to_numpy(), used, used.tolist()):
        ax = model.plot_residuals(given, labels=0)
        assert_allclose(points(ax), [used.dropna(), peer.wresid.drop(5)])
        assert words(ax.texts) == ["Not shown, for want of a value: 1 row."]
    assert_allclose(points(model.plot_residuals("row"))[0], used.index)
    assert_allclose(points(model.without(7).plot_residuals("g"))[0], small.g.drop([2, 7]))
    with pytest.raises(fr.FormularegError, match="Did you mean 'z'"):
        model.plot_residuals("zz")
    with pytest.raises(fr.FormularegError, match=r"Pass the column itself, as data\['z'\]"):
        pickle.loads(pickle.dumps(model)).plot_residuals("z")


def test_residuals_by_level_show_their_means_with_counts_and_absorbed_effects(small):
    repeated = small.loc[small.index.repeat(small.g)]
    ax = fr.ols("y ~ x", small, counts="g", absorb="b").plot_residuals("a")
    residuals = smf.ols("y ~ x + b", repeated).fit().resid
    assert words(ax.get_xticklabels()) == ["p", "q", "r"]
    assert_allclose(points(ax)[1], residuals)
    assert_allclose(ax.lines[1].get_ydata(), residuals.groupby(repeated.a.to_numpy()).mean())


def test_residuals_past_a_limit_are_refused_at_once(small):
    with pytest.raises(fr.FormularegError, match="needs every row that the counts stand for"):
        fr.ols("y ~ x", small.assign(n=10**10), counts="n").plot_residuals("z")
    x, y = np.random.default_rng(0).normal(size=(2, 6000))
    with pytest.raises(fr.FormularegError, match="6,000 labels"):
        fr.ols("y ~ x", {"x": x, "y": y}).plot_residuals(x.astype(str))


def test_adjusted_means_of_a_full_model_are_the_cells_means(small):
    ax = fr.ols("y ~ a * b", small).plot_emmeans("a", by="b", alpha=0.1)
    peer = smf.ols("y ~ a * b", small).fit()
    for series, b in enumerate("uv"):
        cells = pd.DataFrame({"a": list("pqr"), "b": b})
        expected = peer.get_prediction(cells).summary_frame(0.1)
        assert_allclose(ax.lines[series].get_ydata(), expected["mean"])
        assert_allclose(intervals(ax, series), expected[["mean_ci_lower", "mean_ci_upper"]])
    assert words(ax.get_legend().get_texts()) == ["u", "v"]
    with pytest.raises(fr.FormularegError, match=r"plot_emmeans\(\) is not available"):
        fr.ols("y ~ a", small, absorb="b").plot_emmeans("a")


def test_adjusted_means_name_their_scale_and_leave_an_empty_cell_empty(small):
    logs = fr.ols("log(y) ~ a", small)
    ax = logs.plot_emmeans("a", back_transform="median")
    assert_allclose(ax.lines[0].get_ydata(), np.exp(np.log(small.y).groupby(small.a).mean()))
    assert (ax.get_ylabel(), logs.plot_emmeans("a").get_ylabel()) == ("y", "log(y)")
    rates = fr.poisson("g ~ a", small, exposure="w").plot_emmeans("a")
    sums = small.groupby("a")[["g", "w"]].sum()
    assert_allclose(rates.lines[0].get_ydata(), sums.g / sums.w)
    assert rates.get_ylabel() == "g per unit of w"
    with pytest.warns(fr.FormularegWarning, match="Not estimable"):
        ax = fr.ols("y ~ a * b", small.drop(index=8)).plot_emmeans(["a", "b"])
    assert np.isnan([line.get_ydata() for line in ax.lines]).tolist() == [[0, 0, 0], [0, 1, 0]]
    assert "1 of the means cannot be estimated" in words(ax.texts)[0]


@pytest.mark.parametrize(
    ("formula", "absorb"),
    [
        ("y ~ C(t, ref=-1) * treated", None),
        ("y ~ C(t, ref=-1):treated", ["unit", "t"]),
        ("y ~ flag:C(t, Treatment(-1))", ["unit", "t"]),
        ("y ~ C(text, ref='-1'):treated", ["unit", "t"]),
    ],
)
def test_an_event_study_shows_differences_in_differences_in_order(panel, formula, absorb):
    panel = panel.assign(flag=panel.treated > 0, text=panel.t.astype(str))
    model = fr.ols(formula, panel, absorb=absorb, cov_type="CR1", groups="unit")
    ax = model.plot_coefficients(along="text" if "text" in formula else "t")
    gaps = panel.pivot_table("y", "t", "treated").diff(axis=1)[1]
    assert_allclose(ax.lines[1].get_data(), [gaps.index, gaps - gaps[-1]], atol=1e-10)
    assert ax.lines[2].get_xydata().tolist() == [[-1, 0]]
    assert words(ax.get_legend().get_texts()) == ["Baseline"]
    expected = model.conf_int().dropna().tail(4).to_numpy()
    assert_allclose(np.sort(intervals(ax), axis=0), np.sort(expected, axis=0))


def test_an_event_study_of_counts_shows_ratios_by_date(panel):
    panel = panel.assign(k=(panel.y + 4).round(), day=pd.to_datetime(panel.t + 99, unit="D"))
    ax = fr.poisson("k ~ C(day)", panel).plot_coefficients(along="day")
    means = panel.groupby("day").k.mean()
    assert_allclose(ax.lines[1].get_data(), [dates.date2num(means.index), means / means.iloc[0]])
    assert ax.get_yscale() == "log"


@pytest.mark.parametrize(
    ("formula", "options", "message"),
    [
        ("y ~ t * treated", {}, r"as in C\(t, ref=-1\)"),
        ("y ~ C(t, Sum)", {}, "not the coefficient of one period"),
        ("y ~ C(t) * (treated + unit)", {}, "Choose one or more with terms="),
        ("y ~ C(t) * treated", {"terms": "treated"}, "not the coefficient of one period"),
        ("y ~ C(t)", {"terms": "C(t)[T.0]"}, "whole terms"),
        ("y ~ phase", {"along": "phase"}, "need an order"),
    ],
)
def test_an_event_study_refuses_what_is_not_periods(panel, formula, options, message):
    panel["phase"] = np.tile(["late", "before", "eve", "start", "after"], 12)
    with pytest.raises(fr.FormularegError, match=message):
        fr.ols(formula, panel).plot_coefficients(**{"along": "t"} | options)


def test_cooks_contours_are_at_a_half_and_one_however_far_away():
    x, y = np.random.default_rng(0).normal(size=(2, 2000))
    ax = fr.ols("y ~ x", {"x": x, "y": y}).plot().axes[3]
    for line, distance in zip(ax.lines[1:], [0.5, 0.5, 1, 1], strict=True):
        leverage, height = line.get_data()
        assert_allclose(height**2 * leverage / (1 - leverage) / 2, distance)
    assert "0.5 and 1 are out of view" in words(ax.texts)[-1]
