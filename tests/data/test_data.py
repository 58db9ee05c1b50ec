import datetime
import enum
import io
import tracemalloc
from decimal import Decimal

import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest
import statsmodels.formula.api as smf
from numpy.testing import assert_allclose
from pandas.testing import assert_frame_equal

import formulareg as fr

LINE = [-0.4712121, 2.3468531]


@pytest.mark.parametrize(
    "convert",
    [
        lambda x: x.astype("Int64"),
        lambda x: x.astype("Float32"),
        lambda x: x.astype("int32[pyarrow]"),
        lambda x: x.astype(object),
        lambda x: x.astype(pd.SparseDtype(float)),
        lambda x: x.map(Decimal),
        lambda x: x.map(Decimal).astype(pd.ArrowDtype(pa.decimal128(9, 2))),
        lambda x: x.astype(object).where(x > 6, x.map(Decimal)),
    ],
)
def test_numbers_in_any_dtype(small, convert):
    assert_allclose(fr.ols("y ~ x", small.assign(x=convert(small.x))).params, LINE, atol=5e-8)
    gappy = small.assign(x=convert(small.x).where(small.x != 3))
    assert_allclose(fr.ols("y ~ x", gappy).params, fr.ols("y ~ x", small.drop(2)).params)


@pytest.mark.parametrize(
    "dtype",
    [
        object,
        "string",
        "string[pyarrow]",
        "category",
        pd.ArrowDtype(pa.string()),
        pd.ArrowDtype(pa.dictionary(pa.int8(), pa.string())),
    ],
    ids=str,
)
@pytest.mark.parametrize("term", ["a", "I(a == 'q')", "np.where(a == 'q', 1, 0)"])
def test_text_in_any_dtype(small, dtype, term):
    frame = small[::-1].assign(a=lambda d: d.a.where(d.x != 3, None).astype(dtype))
    assert_frame_equal(
        fr.ols(f"y ~ {term}", frame).tidy(), fr.ols(f"y ~ {term}", small.drop(2)).tidy()
    )


@pytest.mark.parametrize(
    "convert",
    [
        pl.from_pandas,
        lambda d: pl.from_pandas(d).with_columns(pl.col("a").cast(pl.Categorical)),
        pa.Table.from_pandas,
        lambda d: d.to_dict("list"),
        lambda d: d.to_dict("series"),
        lambda d: {name: column.to_numpy() for name, column in d.items()},
    ],
)
def test_other_kinds_of_table(small, convert):
    frame = small[::-1].reset_index(drop=True).assign(z=lambda d: d.z.mask(d.x == 3))
    ours, expected = (fr.ols("y ~ a + z", data, weights="w") for data in (convert(frame), frame))
    assert_frame_equal(ours.tidy(), expected.tidy())
    assert_allclose(ours.predict(convert(frame)), expected.predict(frame))


@pytest.mark.parametrize(
    "form", ["{}", "{},5", "1 {}00", "${}", "{}%", " {} ", "−{}", "{}.000,5 €"]
)
@pytest.mark.parametrize("formula", ["y ~ x", "y ~ log(x)", "x ~ y", "y ~ I(x * 2)"])
def test_numbers_held_as_text(small, form, formula):
    frame = small.assign(x=small.x.map(form.format).mask(small.x == 4, "?"))
    with pytest.raises(fr.DataError, match=r"numbers as text.*'\?.*na_values=\['\?'\].*C\("):
        fr.ols(formula, frame)


@pytest.mark.parametrize(
    "form", ["%Y-%m-%d", "%d/%m/%Y", "%d.%m.%y", "%b %d, %Y", "%d %B %Y", "%Y-%m-%dT%H:%M"]
)
def test_dates_held_as_text(small, form):
    with pytest.raises(fr.DataError, match=r"dates as text.*pd\.to_datetime"):
        fr.ols("y ~ x", small.assign(x=pd.date_range("2024-01-25", periods=12).strftime(form)))


@pytest.mark.parametrize(
    "levels",
    [
        ["10-19", "20-29", "30+"],
        ["5mg", "10mg", "20mg"],
        ["May", "June", "July"],
        ["1st", "2nd", "3rd"],
    ],
)
def test_labels_that_only_hold_digits_are_levels(small, levels):
    assert fr.ols("y ~ a", small.assign(a=levels * 4)).df_model == 2


def test_numbers_as_text_can_be_declared_levels(small):
    frame = small.assign(g=small.g.astype(str))
    assert fr.ols("y ~ C(g)", frame).df_model == 3
    assert fr.ols("y ~ g", frame.astype({"g": "category"})).df_model == 3


def test_lookalike_levels_warn_at_the_users_line(small):
    with pytest.warns(fr.FormularegWarning, match="'P', 'p', 'p '") as caught:
        fr.ols("y ~ a", small.assign(a=["P", "p ", *small.a[2:]]))
    assert caught[0].filename == __file__


@pytest.mark.parametrize(
    "convert",
    [
        lambda days: days,
        lambda days: days.dt.tz_localize("UTC").dt.tz_convert("Asia/Tokyo"),
        lambda days: days.astype("datetime64[s]"),
        lambda days: days.dt.date,
        lambda days: days.dt.to_period("D"),
        lambda days: days.astype("timestamp[ms][pyarrow]"),
        lambda days: days.dt.date.astype("date32[pyarrow]"),
        lambda days: days - days[0],
        lambda days: (days - days[0]).astype(object),
    ],
)
def test_dates_have_one_slope_a_day(small, convert):
    days = pd.Series(pd.date_range("2024-02-25", periods=12))
    frame = small.assign(t=convert(days))
    model = fr.ols("y ~ t", frame)
    assert_allclose(model.params, [sum(LINE), LINE[1]], atol=1e-7)
    assert_allclose(model.predict(frame[5:]), model.fittedvalues[5:])
    assert_allclose(fr.ols("y ~ poly(t, 2)", frame).params, fr.ols("y ~ poly(x, 2)", frame).params)
    assert "day" in str(model.summary())


def test_the_origin_of_dates_is_shown_and_kept(small):
    model = fr.ols("y ~ t", small.assign(t=pd.date_range("2024-02-25", periods=12)))
    assert "2024-02-25" in str(model.summary())
    assert model.predict({"t": datetime.date(2024, 2, 24)})[0] == pytest.approx(LINE[0])
    with pytest.raises(fr.DataError, match="time zone"):
        model.predict({"t": pd.Timestamp("2024-02-24", tz="UTC")})
    with pytest.raises(fr.DataError, match="to_datetime"):
        model.predict({"t": ["2024-02-24"]})


def test_responses(small):
    expected = fr.ols("I(1 * (y > 10)) ~ x", small).params
    for dtype in (bool, "boolean", object):
        assert_allclose(
            fr.ols("y ~ x", small.assign(y=(small.y > 10).astype(dtype))).params, expected
        )
    with pytest.raises(fr.DataError, match=r"I\(a == 'p'\)"):
        fr.ols("a ~ x", small)


@pytest.mark.parametrize(
    ("term", "rows"),
    [
        ("log(x - 1)", "0"),
        ("np.log(z - 2.2)", "1, 5"),
        ("I(1 / (x - 3))", "2"),
        ("big", "4"),
        ("center(sqrt(z - 2))", "1"),
        ("np.log(z.fillna(0) - 2)", "1, 5"),
    ],
)
def test_values_that_are_not_finite(small, term, rows):
    frame = small.assign(big=small.z.mask(small.x == 5, np.inf))
    with pytest.raises(fr.DataError, match=rf"not a finite number in .*\(index {rows}\)"):
        fr.ols(f"y ~ {term}", frame)
    incomplete = frame.assign(y=frame.y.mask(frame.index.isin(map(int, rows.split(",")))))
    assert fr.ols(f"y ~ {term}", incomplete).n_dropped == len(rows.split(","))


@pytest.mark.parametrize(
    "x", ["x * 1e14", "x * 1e-7", "x + 1.7e12", "x * 864e5 + 1.7e12", "x + 1e15"]
)
def test_units_do_not_matter(small, x):
    assert fr.ols(f"y ~ I({x})", small).rsquared == pytest.approx(0.971995, abs=5e-7)


def test_levels_that_no_fitted_row_has_are_left_out(small):
    frame = small.astype({"a": "category"})
    for data in (frame[frame.a != "p"], frame.assign(y=frame.y.mask(frame.a == "p"))):
        assert_allclose(fr.ols("y ~ a", data).params, [16.25, 9.983333], atol=5e-7)
    with pytest.raises(fr.DataError, match="baseline"):
        fr.ols("y ~ C(g, Treatment(1))", small.assign(y=small.y.mask(small.g == 1)))
    with pytest.raises(fr.DataError, match="does not list: 'r'"):
        fr.ols("y ~ C(a, levels=['q', 'p'])", small)


def test_an_aliased_column_is_nan_and_named(small):
    with pytest.warns(fr.FormularegWarning, match="aliased.*twice"):
        model = fr.ols("y ~ x + twice", small.assign(twice=2 * small.x))
    assert_allclose(model.params, [*LINE, np.nan], atol=5e-8)
    assert model.cov_params()["twice"].isna().all()
    assert "twice" in " ".join(model.summary().notes)


@pytest.mark.parametrize("rows", [12, 60_000])
def test_a_constant_response(rows):
    model = fr.ols("y ~ x", {"x": np.sqrt(np.arange(rows)), "y": 0.1})
    assert model.params.tolist() == [0.1, 0]
    assert np.isnan([model.rsquared, model.fvalue]).all()


def test_data_that_cannot_be_fitted(small):
    for message, formula, data in [
        ("only one level, 'p'", "y ~ a", small[:5]),
        ("z: 12, x: 1", "y ~ x + z", small.assign(z=np.nan, x=small.x.mask(small.x == 1))),
        ("no rows", "y ~ x", small[:0]),
        ("2 columns named 'x'", "y ~ x", small.rename(columns={"z": "x"})),
        ("sep=", "y ~ x", pd.read_csv(io.StringIO(small.to_csv(sep=";")))),
        ("skiprows=", "y ~ x", pd.read_csv(io.StringIO("Title,,,,,,,\n" + small.to_csv()))),
        ("' x'.*str.strip", "y ~ x", small.rename(columns={"x": " x"})),
        ("complex", "y ~ x", small.assign(x=small.x * 1j)),
        ("lists", "y ~ x", small.assign(x=[[k] for k in range(12)])),
        ("length 2", "y ~ x", {"y": [1, 2, 3], "x": [1, 2]}),
        ("cannot be a ndarray", "y ~ x", small.to_numpy()),
        ("collect", "y ~ x", pl.from_pandas(small).lazy()),
    ]:
        with pytest.raises(fr.FormularegError, match=message):
            fr.ols(formula, data)


def test_missing_values_can_be_refused(small):
    with pytest.raises(fr.DataError, match=r"1 row \(z: 1\)"):
        fr.ols("y ~ z", small.assign(z=small.z.mask(small.x == 1)), missing="raise")


def test_a_file_with_decimal_commas_is_refused_then_right(small):
    text = small.to_csv(sep=";", decimal=",")
    with pytest.raises(fr.DataError, match='decimal=","'):
        fr.ols("y ~ x", pd.read_csv(io.StringIO(text), sep=";"))
    frame = pd.read_csv(io.StringIO(text), sep=";", decimal=",")
    assert_allclose(fr.ols("y ~ x", frame).params, LINE, atol=5e-8)


def test_the_frame_and_the_fit_cannot_change_each_other(small):
    def spoil(values):
        values.iloc[0] = 99
        return values

    before, weights = small.copy(), small.w.to_numpy(float)
    expected = fr.ols("y ~ z + a", before, weights="w")
    fr.ols("y ~ spoil(z)", small)
    model = fr.ols("y ~ z + a", small, weights=weights)
    assert_frame_equal(small, before)
    small.loc[0, ["y", "z", "a"]] = -1, -1, "r"
    weights[:] = 1
    for result in (model.params, model.resid):
        result.iloc[0], result.index.name = 0, "changed"
    assert_frame_equal(model.fit(cov_type="HC3").tidy(), expected.fit(cov_type="HC3").tidy())
    pd.testing.assert_series_equal(model.resid, expected.resid)
    assert small.index.name is None


def test_single_precision_is_compared_and_labelled_as_it_was_typed(small):
    frame = small.assign(v=small.g / 10)
    for formula in ("y ~ I(v > 0.2)", "y ~ I(v == 0.1)", "y ~ C(v)"):
        model = fr.ols(formula, frame.astype({"v": "float32"}))
        assert_frame_equal(model.tidy(), fr.ols(formula, frame).tidy())
        assert_allclose(model.predict(frame), model.fittedvalues)


@pytest.mark.parametrize(
    "convert",
    [
        lambda g: g.map(lambda k: 10**20 + k),
        lambda g: g.map(lambda k: Decimal(10**20 + k)),
        lambda g: g.astype(">i4"),
        lambda g: g.astype("float16"),
        lambda g: g.map(enum.Enum("Side", "a b c d")),
    ],
)
def test_unusual_labels_stay_distinct(small, convert):
    frame, expected = small.assign(g=convert(small.g)), fr.ols("y ~ z + C(g)", small).params["z"]
    model = fr.ols("y ~ z", frame, absorb="g")
    assert model.params["z"] == pytest.approx(expected)
    assert len(model.fixed_effects()["g"]) == len(fr.ols_by("y ~ z", frame, by="g")) == 4
    assert fr.ols("y ~ z + C(g)", frame).params["z"] == pytest.approx(expected)


@pytest.mark.parametrize("years", [(1660, 9999), (1700, 2200)])
def test_dates_far_apart(years):
    days = [datetime.date(year, month, 1) for year in years for month in (1, 2)]
    elapsed = [(day - days[0]).days for day in days]
    column = days if years[0] < 1678 else np.array(days, dtype="datetime64[ns]")
    assert fr.ols("y ~ t", {"t": column, "y": elapsed}).params.tolist() == [0, 1]


def long_numbers(rows=20_000):
    values = np.random.default_rng(0).uniform(1, 9, (rows, 7))
    return values, ["y", "x", "unused", "z", "a", "b", "w"]


@pytest.mark.parametrize("order", ["C", "F"])
@pytest.mark.parametrize("share", [0.01, 0.2])
@pytest.mark.parametrize("terms", ["x + z", "C(a) * x + C(b) * z", "x + I(x + 1e-6 * z) + C(a)"])
def test_long_data_with_gaps_fit_as_their_complete_rows(order, share, terms):
    values, names = long_numbers()
    values[:, 4], values[:, 5] = values[:, 4].round(), values[:, 5] // 4
    values[np.random.default_rng(1).random(values.shape) < share] = np.nan
    values[np.isnan(values[:, 0]), 1] = values[::3, 2] = np.inf  # only where nothing is fitted
    frame = pd.DataFrame(np.array(values, order=order), columns=names, copy=False)
    model = fr.ols(f"y ~ {terms}", frame, weights="w")
    complete = frame.dropna(subset=[name for name in names if name in f"y w {terms}"])
    assert model.nobs == len(complete)
    assert_frame_equal(
        model.tidy(), fr.ols(f"y ~ {terms}", complete, weights="w").tidy(), rtol=1e-9
    )
    assert_allclose(
        model.ssr, smf.wls(f"y ~ {terms}", complete, weights=complete.w).fit().ssr, rtol=1e-9
    )
    np.testing.assert_array_equal(frame, values)


@pytest.mark.parametrize("order", ["C", "F"])
def test_an_infinity_late_in_long_data_is_found(order):
    values, names = long_numbers()
    values[-1, 3] = -np.inf
    frame = pd.DataFrame(np.array(values, order=order), columns=names, copy=False)
    with pytest.raises(fr.DataError, match=r"z is not a finite number in 1 row \(index 19999\)"):
        fr.ols("y ~ x + z", frame)


@pytest.mark.parametrize("dtype", ["int8", "int64", "float32"])
def test_narrow_columns_are_not_widened_whole(dtype, monkeypatch):
    monkeypatch.setattr("formulareg.linalg.threads.THREADS", 1)  # each has a block of its own
    values, names = long_numbers(400_000)
    frame = pd.DataFrame(values * 14, columns=names).astype(dtype)
    formula = "y ~ x * z + a + b + w"
    expected = fr.ols(formula, frame.astype(float)).params
    tracemalloc.start()
    found = fr.ols(formula, frame).params
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert_allclose(found, expected, rtol=1e-12)
    # Without copy-on-write, a fit copies the columns that it uses.
    copied = frame.memory_usage().sum() if pd.__version__.startswith("2.") else 0
    assert peak < copied + values.nbytes / 4


@pytest.mark.parametrize("form", ["%d%b%Y", "%d-%b", "%m/%Y", "%YM%m", "%Y-W%W"])
def test_more_forms_of_dates_held_as_text(small, form):
    dates = pd.date_range("2024-01-25", periods=12, freq="9D")
    with pytest.raises(fr.DataError, match="dates as text"):
        fr.ols("y ~ x", small.assign(x=dates.strftime(form)))


@pytest.mark.parametrize(
    "form",
    ["{} days 00:00:00", "11:{}", "{} minutes", "{}.9 miles/hour", "${}.9K", "Rs. {}.9", "{}.9*"],
)
def test_times_and_measures_held_as_text(form):
    data = {"y": np.sin(range(60)), "x": [form.format(10 + i % 30) for i in range(60)]}
    with pytest.raises(fr.DataError, match=r"(times|numbers) as text"):
        fr.ols("y ~ x", data)


def test_marks_for_missing_do_not_outvote_two_numbers(small):
    with pytest.raises(fr.DataError, match="numbers as text"):
        fr.ols("y ~ x", small.assign(x=["0", "1"] * 5 + ["?", "NA"]))


def test_text_that_hardly_repeats_warns():
    data = {"y": np.sin(range(40)), "x": [f"lot {i} of {i + 1}" for i in [0, 0, *range(38)]]}
    with pytest.warns(fr.FormularegWarning, match="38 different values in 40 rows"):
        fr.ols("y ~ x", data)
    assert fr.ols("y ~ C(x)", data).df_model == 37


def test_words_that_begin_like_months_and_casts_to_text_are_levels(small):
    assert (
        fr.ols("y ~ a", small.assign(a=["Market 10", "Junior 12", "Decision 20"] * 4)).df_model == 2
    )
    assert fr.ols("y ~ g.astype(str)", small).df_model == 3


def test_weights_and_clusters_may_cover_only_the_rows_fitted(small):
    frame = small.assign(x=small.x.mask(small.index.isin([0, 5])))
    complete = frame.dropna()
    expected = fr.ols("y ~ x", complete, weights="w", cov_type="cluster", groups="g").tidy()
    model = fr.ols("y ~ x", frame, weights=complete.w.iloc[::-1])
    for groups in (complete.g, complete.g.to_numpy()):
        assert_frame_equal(
            model.fit(cov_type="cluster", cov_kwds={"groups": groups}).tidy(), expected
        )
    with pytest.raises(fr.DataError, match=r"by index, but has no label for 1 row \(index 1\)"):
        fr.ols("y ~ x", frame, weights=complete.w.iloc[1:])
