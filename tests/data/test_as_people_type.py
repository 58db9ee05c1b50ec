"""Files as people save them, and calls as they type them."""

import io
import pickle
import re

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose
from pandas.testing import assert_frame_equal

import formulareg as fr

TOTALLED = pd.DataFrame({"x": [1, 2, 3, 4, 5, 6, 21], "y": [9, 7, 8, 5, 6, 4, 39]})


@pytest.mark.parametrize(
    "frame",
    [
        TOTALLED,
        TOTALLED[::-1],
        TOTALLED.iloc[[0, 1, 6, 2, 3, 4, 5]],
        (TOTALLED / 7).round(3),
        TOTALLED.assign(y=[9, 7, 8, np.nan, 6, -40, -10]),
        TOTALLED.set_axis([0] * 7),
    ],
)
def test_a_row_of_totals_is_refused_with_a_remedy(frame):
    with pytest.raises(fr.DataError, match="sum of all the others in y, x") as caught:
        fr.ols("y ~ x", frame)
    rest = eval(re.search(r"with (data\..*)\.$", str(caught.value))[1], {"data": frame})
    assert len(rest) == 6
    assert rest.x.max() < frame.x.max()


def test_totals_at_the_foot_of_a_long_table():
    frame = pd.DataFrame(np.random.default_rng(0).random((30_000, 2)), columns=["x", "y"])
    frame.loc[len(frame)] = frame.sum()
    with pytest.raises(fr.DataError, match="index 30000"):
        fr.ols("log(y) ~ x", frame)


def test_a_named_total_need_not_sum_every_column():
    frame = TOTALLED.assign(x=[*range(6), 2.5], region=[*"abcdef", "Total"])
    for named in (frame.set_index("region"), frame[["region", "x", "y"]]):
        with pytest.raises(fr.DataError, match="totals"):
            fr.ols("y ~ x", named)


def test_a_total_in_the_response_alone_draws_a_warning(small):
    frame = pd.concat([small, pd.DataFrame({"y": [small.y.sum()], "x": 13})], ignore_index=True)
    with pytest.warns(fr.FormularegWarning, match="index 12 is the sum"):
        fr.ols("y ~ x", frame)


@pytest.mark.parametrize(
    ("x", "y"),
    [([1, 2, 3, 6], [2, 1, 5, 8]), ([1, 2, 3, 4, 5], [1, 2, 3, 4, 10]), ([1, 0, 0, 0, 1],) * 2],
)
def test_few_values_may_add_up_by_chance(x, y):
    assert fr.ols("y ~ x", {"x": x, "y": y}).nobs == len(x)


def test_small_numbers_of_both_signs_may_add_up_by_chance():
    frame = pd.DataFrame({"x": [1, -1, 2, -2, 0, 1] * 3, "y": [2, -3, 1, -1, 3, -1] * 3})
    frame.loc[len(frame)] = frame.sum()
    assert fr.ols("y ~ x", frame).nobs == 19
    with pytest.raises(fr.DataError, match="totals"):
        fr.ols("y ~ x", frame * 1.37)


def test_a_total_that_is_not_fitted_does_no_harm():
    assert fr.ols("y ~ x", TOTALLED.assign(x=[*range(6), None])).nobs == 6


@pytest.mark.parametrize(
    ("levels", "message"),
    [
        *(([mark, "a", "b"], "If it means missing") for mark in ("-", "?", "n.a.", " ")),
        *(
            (["café", twin, "b"], "Unicode form or a final stop")
            for twin in ("cafe\u0301", "ｃafé", "café.", "café\u200b", "café\x01")
        ),
    ],
)
def test_odd_levels_draw_a_warning(small, levels, message):
    frame = small.assign(a=levels * 4)
    with pytest.warns(fr.FormularegWarning, match=message):
        fr.ols("y ~ a", frame)
    with pytest.warns(fr.FormularegWarning, match=message):
        fr.ols("y ~ x", frame, absorb="a")


@pytest.mark.parametrize(
    "levels",
    [
        ["0", "1", "2", "3+"],
        ["1", "2", "3", ">3"],
        ["1", "2", "3", "4 or more"],
        ["50-", "55-", "60-", "65+"],
        ["2008-09", "2009-10", "1999-00", "2010-11"],
        ["-", "+", "++", "+++"],
        ["NA", "EU", "none", "missing"],
    ],
)
def test_classes_are_factors(small, levels):
    assert fr.ols("y ~ a", small.assign(a=levels * 3)).df_model == 3


@pytest.mark.parametrize(
    "values",
    [
        ["7", "12", "31", "<5"],
        ["1.5", "2.5", "3", "3+"],
        ["2008-09", "2008-10"] * 2,
        ["5-", "9"] * 2,
    ],
)
def test_measurements_are_not(small, values):
    with pytest.raises(fr.DataError, match="as text"):
        fr.ols("y ~ a", small.assign(a=values * 3))


@pytest.mark.parametrize(
    ("cells", "values"),
    [
        (["900", "1,100", "2,500", "40"], [900, 1100, 2500, 40]),
        (["900.5", "1,100.5", "2,500", "40"], [900.5, 1100.5, 2500, 40]),
        (["0,5", "1,1", "2,25", "4"], [0.5, 1.1, 2.25, 4]),
        (["1.000,5", "1,1", "2,25", "4"], [1000.5, 1.1, 2.25, 4]),
        (["1 100", "900", "2 500", "?"], [1100, 900, 2500, np.nan]),
        (["kg", "1.5", "2", "4", "7"], [1.5, 2, 4, 7]),
        (["kg", "1,100", "2", "-", "7"], [1100, 2, np.nan, 7]),
    ],
)
def test_the_remedy_reads_the_file(cells, values):
    text = "y;x\n" + "".join(f"{i % 3};{cell}\n" for i, cell in enumerate(cells))
    with pytest.raises(fr.DataError, match="numbers as text") as caught:
        fr.ols("y ~ x", pd.read_csv(io.StringIO(text), sep=";"))
    advice = re.sub(r" \(.*?\)", "", str(caught.value))
    options = re.search(r"Read the file with (.*?)\. (If|Or)", advice)[1].replace(" and ", ", ")
    assert_allclose(pd.read_csv(io.StringIO(text), sep=";", **eval(f"dict({options})")).x, values)
    assert "coerce" not in advice


def test_a_repeated_header(small):
    with pytest.raises(fr.DataError, match="header is repeated"):
        fr.ols("y ~ x", pd.read_csv(io.StringIO(small.to_csv() * 2)))


@pytest.mark.parametrize(
    "call",
    [
        lambda m, d: m.conf_int(0.95),
        lambda m, d: m.summary(0.95),
        lambda m, d: m.t_test("x", alpha=0.95),
        lambda m, d: m.predict_interval(alpha=0.95),
        lambda m, d: m.pairwise("a", alpha=0.95),
        lambda m, d: m.slopes("x", alpha=0.95),
        lambda m, d: m.plot_fit(alpha=0.95),
        lambda m, d: m.plot_partial("x", alpha=0.95),
        lambda m, d: m.plot_coefficients(alpha=0.95),
        lambda m, d: fr.ols_by("y ~ x", d, by="a").tidy(0.95),
        lambda m, d: fr.odds_ratio([[3, 1], [1, 3]], alpha=0.95),
        lambda m, d: fr.chisq_power(effect_size=0.3, n=100, df=1, alpha=0.95),
    ],
)
def test_a_confidence_level_given_as_alpha(small, call):
    with pytest.raises(fr.FormularegError, match=r"pass alpha=0\.05"):
        call(fr.ols("y ~ x + a", small), small)


def test_levels_of_the_index_are_names(small):
    indexed, options = small.set_index(["g", "x", "b"]), {"cov_type": "cluster", "groups": "g"}
    ours, expected = (fr.ols("y ~ x", d, absorb="b", **options) for d in (indexed, small))
    assert_frame_equal(ours.tidy(), expected.tidy())
    assert_allclose(ours.predict(indexed), expected.predict(small))
    assert_frame_equal(*(fr.ols_by("y ~ z", d, by="g").params for d in (indexed, small)))
    assert "x" not in fr.ols("y ~ .", indexed).params


def test_crossed_factors():
    firms = fr.datasets.load("grunfeld")[["invest", "value", "firm", "year"]]
    firms["region"] = (firms.pop("firm") < "H").where(firms.index != 3)
    model = fr.ols("invest ~ .", firms, absorb="region:year")
    coded = fr.ols("invest ~ value + C(region) * C(year)", firms)
    assert_frame_equal(model.tidy(), coded.tidy().loc[["value"]])
    assert_allclose(model.predict(firms[::7]), coded.predict(firms[::7]))
    assert model.fixed_effects()["region:year"].index[0] == (False, 1935)
    assert_frame_equal(pickle.loads(pickle.dumps(model)).tidy(), model.tidy())
    assert_allclose(pickle.loads(pickle.dumps(model)).predict(firms), coded.predict(firms))
    with pytest.raises(fr.DataError, match="Did you mean 'year'"):
        fr.ols("invest ~ value", firms, absorb="region:yaer")


@pytest.mark.parametrize("freq", ["MS", "QE", "5W"])
def test_groups_by_a_grouper(freq):
    rng = np.random.default_rng(0)
    frame = pd.DataFrame({"x": rng.random(300), "y": rng.random(300), "g": np.arange(300) % 2})
    frame["day"] = rng.permutation(pd.date_range("2024-01-01", "2024-06-16", periods=300))
    frame.loc[5, "day"] = pd.NaT
    for data, key in [(frame, "day"), (frame.set_index("day"), None)]:
        by = [pd.Grouper(key=key, freq=freq), "g"]
        fits = fr.ols_by("y ~ x", data, by=by)
        groups = frame.dropna().groupby([pd.Grouper(key="day", freq=freq), "g"])
        assert list(fits) == [label for label, _ in groups]
        assert_allclose(fits.params.x, [np.polyfit(rows.x, rows.y, 1)[0] for _, rows in groups])
    with pytest.raises(fr.DataError, match="column of dates"):
        fr.ols_by("y ~ x", frame, by=pd.Grouper(key="g", freq=freq))


def test_habits_from_other_tools(small):
    model = fr.ols("y ~ x", small)
    for theirs, ours in [("residuals", "resid"), ("coef", "params"), ("rss", "ssr")]:
        with pytest.raises(AttributeError, match=f"Write model.{ours}"):
            getattr(model, theirs)
    assert not hasattr(model, "anything")
    for theirs, ours in [("rsquared", "pseudo_rsquared"), ("diagnostics", "plot")]:
        with pytest.raises(AttributeError, match=f"Write model.{ours}"):
            getattr(fr.poisson("g ~ x", small), theirs)
    for new in (11, [11, 12], np.array([11, 12]), np.array([[1, 11]])):
        with pytest.raises(fr.FormularegError, match=re.escape("{'x': ...}")):
            model.predict(new)


def test_too_little_memory_is_left_as_it_is(small):
    def greedy(x):
        raise MemoryError

    with pytest.raises(MemoryError):
        fr.ols("y ~ greedy(x)", small)
