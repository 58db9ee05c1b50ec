import numpy as np
import pandas as pd
import pytest
import statsmodels.api as sm
import statsmodels.formula.api as smf
from matplotlib import dates, pyplot
from matplotlib.collections import PathCollection
from matplotlib.colors import to_hex
from numpy.testing import assert_allclose

import formulareg as fr


def clouds(ax):
    found = [one for one in ax.collections if isinstance(one, PathCollection)]
    return [np.asarray(one.get_offsets()).T for one in found]


def keys(ax):
    return [text.get_text() for text in ax.get_legend().get_texts()]


def remark(ax):
    (text,) = ax.texts
    return " ".join(text.get_text().split())


def test_the_line_is_the_regression_of_the_adjusted_points():
    penguins = fr.datasets.load("penguins").dropna()
    model = fr.ols("body_mass_g ~ flipper_length_mm + species + sex", penguins)
    ax = model.plot_fit()
    ((x, y),), (across, up) = clouds(ax), ax.lines[0].get_data()
    assert_allclose(np.polyval(np.polyfit(x, y, 1), across), up)
    assert remark(ax) == "Fit averaged over species, sex. Points are adjusted to match."
    assert ax.get_ylabel() == "body_mass_g, adjusted"
    as_observed = model.plot_fit(points="observed")
    assert_allclose(clouds(as_observed)[0][1], penguins.body_mass_g)
    assert remark(as_observed).endswith("Points are as observed.")
    assert clouds(model.plot_fit(points=False)) == []


def test_a_log_response_and_a_rate_are_adjusted_by_a_ratio(small):
    slope = smf.wls("np.log(y) ~ x + z", small, weights=small.w).fit().params["z"]
    ax = fr.ols("log(y) ~ x + z", small, weights="w").plot_fit(at={"z": 2})
    assert_allclose(clouds(ax)[0][1], small.y * np.exp(slope * (2 - small.z)))
    small["k"] = small.y.round() - 3
    peer = smf.glm("k ~ x + z", small, family=sm.families.Poisson(), exposure=small.g).fit()
    ax = fr.poisson("k ~ x + z", small, exposure="g").plot_fit(at={"z": 2})
    rates = small.k / small.g * np.exp(peer.params["z"] * (2 - small.z))
    assert_allclose(clouds(ax)[0][1], rates, rtol=1e-6)


def test_shares_keep_their_odds_ratio_to_the_fit(small):
    small = small.assign(k=[0, 1, 2, 2, 4, 3, 6, 5, 8, 7, 10, 9], n=10)
    peer = smf.glm("k + I(n - k) ~ x + z", small, family=sm.families.Binomial()).fit()
    weight = small.k * np.exp(peer.params["z"] * (5 - small.z))
    ax = fr.logit("k ~ x + z", small, trials="n").plot_fit()
    assert_allclose(clouds(ax)[0][1], weight / (weight + 10 - small.k), rtol=1e-6)


def test_pooled_shares_follow_the_curve_despite_a_confounder():
    random = np.random.default_rng(0)
    x, noise = random.normal(size=(2, 20_000))
    z = x + noise
    y = random.random(len(x)) < 1 / (1 + np.exp(x - 2 * z))
    model = fr.logit("y ~ x + z", {"x": x, "y": y, "z": z})
    ((across, shares),) = clouds(model.plot_fit(at={"z": 0}))
    assert_allclose(shares, 1 / (1 + np.exp(across)), atol=0.05)
    assert np.corrcoef(*clouds(model.plot_fit(points="observed"))[0])[0, 1] > 0.9


def test_a_curve_and_numbers_as_by_move_each_row_to_its_own_curve(small):
    model = fr.nls("y ~ p * x**q + r * z", small)
    assert_allclose(clouds(model.plot_fit())[0][1], small.y - model.params["r"] * (small.z - 5))
    ax = fr.ols("y ~ x + z", small).plot_fit("x", at={"z": [2, 7]})
    slope = smf.ols("y ~ x + z", small).fit().params["z"]
    nearest = np.where(small.z <= 4.5, 2, 7)
    assert_allclose(clouds(ax)[0][1], small.y + slope * (nearest - small.z))


def test_counted_rows_are_drawn_as_the_expanded_data(small):
    repeated = small.loc[small.index.repeat(small.g)]
    ours = fr.ols("y ~ x + z", small, counts="g", weights="w").plot_fit()
    theirs = fr.ols("y ~ x + z", repeated, weights="w").plot_fit()
    assert_allclose(clouds(ours), clouds(theirs))
    assert_allclose(ours.lines[1].get_xydata(), theirs.lines[1].get_xydata())


def test_a_robust_fit_crosses_out_its_outlier_and_shows_its_whole_residual(small):
    small.loc[4, "y"] += 100
    model = fr.rlm("y ~ x", small)
    ax = model.plot_fit()
    assert clouds(ax)[1].T.tolist() == [[5, small.y[4]]]
    assert "Set aside" in keys(ax)
    residuals = model.plot_residuals()
    assert_allclose(clouds(residuals)[0][1], model.resid)
    assert np.abs(residuals.lines[1].get_ydata()).max() < 3


@pytest.mark.parametrize(
    ("bands", "entries", "lines"),
    [(False, [], 1), ("confidence", ["95% confidence"], 1), ("prediction", ["95% prediction"], 3)],
)
def test_bands_can_be_turned_off(small, bands, entries, lines):
    ax = fr.ols("y ~ x", small).plot_fit(bands=bands)
    assert (keys(ax), len(ax.lines), len(ax.collections)) == (
        ["Fit", *entries],
        lines,
        1 + bool(bands),
    )


def test_fits_share_their_points_and_one_legend(small):
    ax = fr.ols("y ~ x", small).plot_fit(bands="confidence")
    fr.ols("y ~ poly(x, 2)", small).plot_fit(bands=False, color="red", label="_$a^{$", ax=ax)
    fr.ols("log(y) ~ x", small).plot_fit(bands="confidence", ax=ax)
    ax.figure.canvas.draw()
    assert keys(ax) == ["y ~ x", "_$a^{$", "log(y) ~ x", "95% confidence"]
    assert len(clouds(ax)) == 1
    assert remark(ax) == "log(y) ~ x: The fit is the median."
    colors = [to_hex(line.get_color()) for line in ax.lines]
    assert (colors[1], len(set(colors))) == ("#ff0000", 3)
    ax.clear()
    assert keys(fr.ols("y ~ x", small).plot_fit(bands=False, ax=ax)) == ["Fit"]
    assert len(clouds(ax)) == 1


def test_other_rows_are_drawn_in_the_colour_of_their_curve(small):
    _, ax = pyplot.subplots()
    for name, rows in small.groupby("b"):
        fr.ols("y ~ x", rows).plot_fit(bands=False, label=name, ax=ax)
    assert keys(ax) == ["u", "v"]
    colors = [to_hex(cloud.get_facecolor()[0]) for cloud in ax.collections]
    assert colors == [to_hex(line.get_color()) for line in ax.lines]
    with pytest.raises(fr.FormularegError, match="other levels along x"):
        fr.ols("y ~ a", small).plot_fit(ax=ax)


@pytest.mark.parametrize(("bands", "columns"), [(False, "obs_ci"), ("confidence", "mean_ci")])
def test_a_mark_is_the_prediction_with_its_interval(small, bands, columns):
    ax = fr.ols("y ~ x", small).plot_fit(mark=[20], bands=bands)
    peer = (
        smf.ols("y ~ x", small)
        .fit()
        .get_prediction(pd.DataFrame({"x": [20]}))
        .summary_frame()
        .iloc[0]
    )
    low, high = peer[f"{columns}_lower"], peer[f"{columns}_upper"]
    assert_allclose(ax.lines[-1].get_xydata(), [[20, peer["mean"]]])
    assert_allclose(ax.collections[-1].get_segments(), [[[20, low], [20, high]]])
    assert ax.lines[0].get_xdata()[-1] == 20
    assert keys(ax)[1] == f"At 20: {peer['mean']:.2f} ({low:.2f} to {high:.2f})"
    assert ("confidence" if bands else "prediction") in remark(ax)


def test_a_mark_has_the_degrees_of_freedom_of_its_own_combination(small):
    model = fr.ols("y ~ x", small, cov_type="CR2", groups="g")
    ends = model.plot_fit(mark=15, bands="confidence").collections[-1].get_segments()[0][:, 1]
    found = model.t_test("Intercept + 15 * x = 0").iloc[0]
    assert found["df"] < 3
    assert_allclose(ends, found[["lower", "upper"]])


def test_a_date_is_marked_in_the_zone_of_its_column(small):
    small["day"] = pd.date_range("2021-03-01", periods=12, tz="Asia/Tokyo")
    ax = fr.ols("y ~ day", small).plot_fit(mark="2021-03-12")
    assert_allclose(ax.lines[-1].get_xdata(), dates.date2num(small.day.iloc[-1]), rtol=1e-12)
    assert keys(ax)[1].startswith("At 2021-03-12: ")


@pytest.mark.parametrize(
    ("formula", "options", "message"),
    [
        ("y ~ x", {"color": "a"}, "name it in by="),
        ("y ~ x", {"bands": "both"}, "bands must be one of"),
        ("y ~ x", {"points": "raw"}, "points must be one of"),
        ("y ~ x", {"mark": "soon"}, "one or more numbers"),
        ("y ~ x", {"mark": {"x": 3}}, "one or more numbers"),
        ("y ~ a", {"mark": "p"}, "for a number or a date"),
    ],
)
def test_refusals_open_no_figure(small, formula, options, message):
    with pytest.raises(fr.FormularegError, match=message):
        fr.ols(formula, small).plot_fit(**options)
    assert pyplot.get_fignums() == []


def test_equations_points_and_the_legend_keep_clear_of_each_other():
    x, y = np.random.default_rng(0).uniform(size=(2, 500))
    ax = fr.ols("y ~ x", {"x": x, "y": y}).plot_fit(equation=True)
    fr.ols("y ~ poly(x, 3)", {"x": x, "y": y}).plot_fit(equation=True, ax=ax)
    ax.figure.draw_without_rendering()
    boxes = [one.get_window_extent() for one in (*ax.texts, ax.get_legend())]
    assert [box.count_overlaps(boxes) for box in boxes] == [1, 1, 1]
    assert not any(box.count_contains(ax.transData.transform(np.c_[x, y])) for box in boxes)


def test_counts_too_large_to_repeat_still_shade_the_points_and_place_the_curves(small):
    small["n"] = np.where(small.index == 3, 10**7, 1)
    ax = fr.ols("y ~ x + z", small, counts="n").plot_fit("x", by="z", points="observed")
    assert keys(ax)[0] == f"{small.z[3]:g}"
    assert len(ax.collections[0].get_offsets()) == len(small)
    darkest = ax.collections[0].get_facecolors()[:, :3].sum(axis=1).argmin()
    assert clouds(ax)[0].T[darkest].tolist() == [small.x[3], small.y[3]]


def test_a_plot_names_columns_without_backticks(small):
    named = small.rename(columns={"y": "body mass", "x": "wing span"})
    model = fr.ols("`body mass` ~ `wing span`", named)
    assert model.plot_fit().get_ylabel() == "body mass"
    assert model.plot_partial("wing span").get_xlabel() == "wing span, given the others"
    assert model.plot_coefficients().get_yticklabels()[0].get_text() == "wing span"


def test_a_remark_clears_the_edge_and_the_next_panel_of_a_users_figure(small):
    figure, (upper, lower) = pyplot.subplots(2, figsize=(5, 6))
    for ax in (upper, lower):
        fr.ols("y ~ x + z", small).plot_fit("x", ax=ax)
    figure.canvas.draw()
    assert upper.texts[-1].get_window_extent().y0 > lower.bbox.y1
    assert lower.texts[-1].get_window_extent().y0 > 0
    assert upper.get_in_layout()


def test_a_curve_over_several_decades_stays_smooth_on_a_logarithmic_axis():
    doses = {"dose": [0, 0.01, 0.1, 1, 10, 100], "y": [0, 1, 4, 22, 78, 96]}
    places = fr.nls("y ~ top * dose / (k + dose)", doses).plot_fit().lines[-1].get_xdata()
    assert np.diff(np.log10(places[places >= 0.01])).max() < 0.05


def test_an_equation_too_long_is_refused_before_anything_is_drawn():
    model = fr.ols("invest ~ value * firm", fr.datasets.load("grunfeld"))
    ax = pyplot.subplots()[1]
    with pytest.raises(fr.FormularegError, match="lines"):
        model.plot_fit("value", equation=True, ax=ax)
    assert not ax.has_data()


def test_a_plot_of_odds_ratios_names_the_event():
    ax = fr.logit("sex ~ wage", fr.datasets.load("wages"), event="female").plot_coefficients()
    assert ax.texts[-1].get_text() == "Response: sex = female."


def test_ratios_on_both_sides_of_1_have_ticks_on_both_sides():
    ax = fr.logit("married ~ sex + union", fr.datasets.load("wages")).plot_coefficients()
    low, high = ax.get_xlim()
    ticks = [tick for tick in ax.get_xticks() if low <= tick <= high]
    assert min(ticks) < 1 < max(ticks)
