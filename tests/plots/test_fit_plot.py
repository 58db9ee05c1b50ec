import numpy as np
import pandas as pd
import pytest
import statsmodels.formula.api as smf
from matplotlib import dates, pyplot
from numpy.testing import assert_allclose

import formulareg as fr


def curves(ax):
    """Return each fitted curve's points, as x and y."""
    solid = [line.get_xydata() for line in ax.lines if line.get_linestyle() == "-"]
    return [points[np.isfinite(points[:, 1])].T for points in solid]


def keys(ax):
    return [text.get_text() for text in ax.get_legend().get_texts()]


def remark(ax):
    return ax.texts[0].get_text()


def test_curve_and_bands_are_those_of_statsmodels(small):
    _, given = pyplot.subplots()
    ax = fr.ols("y ~ log(x) + z", small).plot_fit(alpha=0.1, ax=given)
    ((x, y),) = curves(ax)
    peer = smf.ols("y ~ np.log(x) + z", small).fit()
    expected = peer.get_prediction(pd.DataFrame({"x": x, "z": 5})).summary_frame(0.1)
    assert ax is given
    assert (x[0], x[-1]) == (1, 12)
    assert_allclose(y, expected["mean"])
    assert_allclose(ax.lines[1].get_ydata(), expected["obs_ci_lower"])
    assert_allclose(ax.lines[2].get_ydata(), expected["obs_ci_upper"])
    edges = ax.collections[1].get_paths()[0].vertices[:, 1]
    ends = expected[["mean_ci_lower", "mean_ci_upper"]].to_numpy()
    assert_allclose(np.unique(edges), np.unique(ends))
    adjusted = small.y - peer.params["z"] * (small.z - 5)
    assert_allclose(ax.collections[0].get_offsets(), np.c_[small.x, adjusted])
    assert remark(ax) == "Fit at z = 5. Points are adjusted to match."
    assert keys(ax) == ["Fit", "90% confidence", "90% prediction"]


def test_a_weighted_fit_predicts_a_row_of_median_weight(small):
    ax = fr.ols("y ~ x", small, weights="w").plot_fit()
    x = ax.lines[2].get_xdata()
    peer = smf.wls("y ~ x", small, weights=small.w).fit()
    peer = peer.get_prediction(pd.DataFrame({"x": x}), weights=2)
    assert_allclose(ax.lines[2].get_ydata(), peer.summary_frame()["obs_ci_upper"])


def test_a_logarithm_is_undone_unless_the_fitted_scale_is_wanted():
    model = fr.ols("np.log(y) ~ x", fr.datasets.load("three_points"))
    ax, on_logs = model.plot_fit(), model.plot_fit(scale="fitted")
    ((x, y),) = curves(ax)
    assert_allclose(y, np.exp(0.4054651081 + 0.1812159036 * x))
    assert_allclose(ax.collections[0].get_offsets()[:, 1], [3, 1, 4])
    assert ax.get_ylim()[1] < 10, "a band on 1 df must not flatten the data"
    assert (ax.get_ylabel(), on_logs.get_ylabel()) == ("y", "np.log(y)")
    assert_allclose(curves(on_logs)[0][1], np.log(y))


@pytest.mark.parametrize("response", ["log(abs(y - 10))", "log(y / z)", "I(1 / y)"])
def test_a_response_that_does_not_lead_back_to_its_column_stays(small, response):
    model = fr.ols(f"{response} ~ x", small)
    drawn = model.plot_fit().collections[0].get_offsets()[:, 1]
    assert_allclose(drawn, model.fittedvalues + model.resid)


def test_each_level_has_its_own_line_over_its_own_complete_rows():
    penguins = fr.datasets.load("penguins")
    ax = fr.ols("body_mass_g ~ species * bill_depth_mm", penguins).plot_fit()
    groups = penguins.dropna(subset="body_mass_g").groupby("species")
    assert keys(ax)[:3] == list(groups.groups)
    assert len(ax.collections[0].get_offsets()) == 342
    for (x, y), (_, rows) in zip(curves(ax), groups, strict=True):
        assert (x[0], x[-1]) == (rows.bill_depth_mm.min(), rows.bill_depth_mm.max())
        assert_allclose(y, np.polyval(np.polyfit(rows.bill_depth_mm, rows.body_mass_g, 1), x))


def test_a_number_makes_curves_at_chosen_or_typical_values(small):
    model, peer = fr.ols("y ~ x * z", small), smf.ols("y ~ x * z", small).fit()
    assert keys(model.plot_fit("x", by="z"))[:3] == ["2", "5", "8.5"]
    assert curves(fr.ols("y ~ x", small).plot_fit(at={"x": 20}))[0][0][-1] == 20
    ax = model.plot_fit("x", at={"z": [7, 2], "x": 15})
    for (x, y), z in zip(curves(ax), [7, 2], strict=True):
        assert (x[0], x[-1]) == (1, 15)
        assert_allclose(y, peer.predict(pd.DataFrame({"x": x, "z": z})))


@pytest.mark.parametrize(("term", "column"), [("a", "a"), ("C(g)", "g"), ("C(x % 3)", "rest")])
def test_levels_on_the_axis_show_their_means_among_their_rows(small, term, column):
    small["rest"] = small.x % 3
    ax = fr.ols(f"y ~ {term}", small).plot_fit(term)
    means = small.groupby(column).y.mean()
    assert_allclose(ax.lines[0].get_ydata(), means)
    assert [label.get_text() for label in ax.get_xticklabels()] == list(map(str, means.index))
    places = np.rint(np.asarray(ax.collections[0].get_offsets())[:, 0]).astype(int)
    assert means.index[places].tolist() == small[column].tolist()


@pytest.mark.parametrize("zone", [None, "Asia/Tokyo"])
def test_dates_lie_on_a_date_axis(small, zone):
    small["day"] = pd.date_range("2021-03-01", periods=12, tz=zone)
    ax = fr.ols("y ~ day", small).plot_fit()
    ((x, y),) = curves(ax)
    assert_allclose(x[[0, -1]], dates.date2num(small.day.iloc[[0, -1]].tolist()))
    assert_allclose(y[[0, -1]], np.polyval(np.polyfit(small.x, small.y, 1), [1, 12]))
    assert "Mar" in " ".join(label.get_text() for label in ax.get_xticklabels())


def test_a_formula_that_is_undefined_between_values_is_drawn_at_them(small):
    small["k"] = small.g * 10
    ax = fr.ols("y ~ I(k.map({10: 0.0, 20: 1.0, 30: 4.0, 40: 9.0}))", small).plot_fit()
    assert curves(ax)[0][0].tolist() == [10, 20, 30, 40]


def test_an_exact_fit_has_no_bands():
    ax = fr.ols("y ~ x + I(x**2)", fr.datasets.load("three_points")).plot_fit()
    ((x, y),) = curves(ax)
    assert_allclose(y, np.polyval([7 / 6, -5.5, 22 / 3], x))
    assert keys(ax) == ["Fit"]


@pytest.mark.filterwarnings("ignore:.*aliased and have no")
def test_aliased_columns_leave_the_curve_that_can_be_had(small):
    model = fr.ols("y ~ x + twice", small.assign(twice=2 * small.x))
    ((x, y),) = curves(model.plot_fit())
    assert_allclose(y, -0.4712121 + 2.3468531 * x, rtol=1e-6)
    with pytest.raises(fr.FormularegError, match="twice is aliased"):
        model.plot_fit("twice")

    rows = small.drop(index=8)  # which empties a cell
    ax = fr.ols("y ~ x + a * b", rows).plot_fit()
    assert remark(ax).startswith(("Fit at a = p, b = v", "Fit at a = q, b = u"))
    assert len(curves(ax)[0][0]) > 100


def test_many_levels_have_distinct_colours():
    ax = fr.ols("invest ~ value + firm", fr.datasets.load("grunfeld")).plot_fit(by="firm")
    assert len({line.get_color() for line in ax.lines}) == len(keys(ax)) == 11


@pytest.mark.parametrize(
    ("formula", "options", "message"),
    [
        ("y ~ 1", {}, "needs one column"),
        ("y ~ x + a", {"x": "x", "by": "x"}, "others for by="),
        ("y ~ x + a", {"x": "xx"}, "Did you mean 'x'"),
        ("y ~ x + a", {"by": "b"}, "not on the right of the formula"),
        ("y ~ x", {"scale": "log"}, "scale must be one of"),
        ("y ~ x", {"alpha": 95}, "alpha must"),
        ("y ~ x + z", {"at": {"z": range(501)}}, "501 curves"),
    ],
)
def test_refusals_name_the_cause_and_open_no_figure(small, formula, options, message):
    with pytest.raises(fr.FormularegError, match=message):
        fr.ols(formula, small).plot_fit(**options)
    assert pyplot.get_fignums() == []


def test_a_variable_that_separates_the_outcomes_has_its_points_drawn():
    with pytest.warns(fr.FormularegWarning, match="Separation"):
        model = fr.logit("y ~ x", {"x": range(10), "y": [0] * 5 + [1] * 5})
    with pytest.warns(fr.FormularegWarning, match="No curve is drawn.*infinite"):
        assert model.plot_fit().get_xlabel() == "x"
