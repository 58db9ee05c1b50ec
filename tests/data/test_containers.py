"""The same values give the same result from every container, in regression and in counts."""

import subprocess
import sys

import dask.dataframe as dd
import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from numpy.testing import assert_allclose
from pandas.testing import assert_frame_equal

import formulareg as fr

pytestmark = pytest.mark.filterwarnings("ignore::formulareg.FormularegWarning")

ORDER = ["low", "mid", "high"]
DAYS = list(pd.date_range("2024-02-27", periods=3))
CODED = pa.dictionary(pa.int8(), pa.string())


def in_chunks(values, dtype):
    halves = values[:7], values[7:]
    return pa.chunked_array([pa.array(half, pa.string()).cast(dtype) for half in halves], dtype)


def with_nulls_encoded(values):
    halves = values[:7], values[7:]
    return pa.chunked_array([pa.array(h, pa.string()).dictionary_encode("encode") for h in halves])


def as_pandas(dtype):
    return lambda values: pd.Series(values, dtype=dtype)


def wrapped(make):
    return lambda values: pd.Series(pd.arrays.ArrowExtensionArray(make(values)))


def ordered_arrow(values):
    return pa.array(pd.Categorical(values, ORDER, ordered=True))


ANY = [list, as_pandas(object), pl.Series, pa.array, wrapped(pa.array)]
# For each kind of column: its values, and ways to hold them. The first is the reference.
KINDS = {
    "integers": (
        [7, 2, 30],
        [
            *map(as_pandas, ["Int64", "UInt8", "int16[pyarrow]"]),
            *ANY,
            lambda v: pl.Series(v, dtype=pl.UInt16),
            lambda v: np.ma.masked_equal([-1 if x is None else x for x in v], -1),
        ],
    ),
    "long IDs": ([2**60 + 2, 2**60, 2**60 + 1], [as_pandas("Int64"), *ANY]),
    "floats": (
        [0.5, -1.25, 3.5],
        [
            *map(as_pandas, [float, "Float64", "float32"]),
            *ANY,
            lambda v: np.array(v, dtype=float).astype(">f8"),
            lambda v: np.array(v, dtype=np.float16),
        ],
    ),
    "booleans": ([True, False], [as_pandas("boolean"), *ANY]),
    "text": (
        ORDER,
        [
            *map(as_pandas, [object, "string", "category"]),
            *ANY,
            lambda v: pl.Series(v, dtype=pl.Categorical),
            lambda v: in_chunks(v, CODED),
            wrapped(lambda v: in_chunks(v, CODED)),
            with_nulls_encoded,
            wrapped(with_nulls_encoded),
        ],
    ),
    "ordered": (
        ORDER,
        [
            as_pandas(pd.CategoricalDtype(ORDER, ordered=True)),
            lambda v: pl.Series(v, dtype=pl.Enum(ORDER)),
            ordered_arrow,
            wrapped(ordered_arrow),
        ],
    ),
    "dates": (
        DAYS,
        [
            as_pandas("datetime64[ns]"),
            lambda v: np.array(v, dtype="datetime64[us]").astype("datetime64[D]"),
            lambda v: pl.Series([day and day.date() for day in v]),
            lambda v: pa.array([day and day.date() for day in v]),
            pa.array,
        ],
    ),
}
if hasattr(pa, "string_view"):
    KINDS["text"][1].append(lambda v: pa.array(v, pa.string_view()))
    KINDS["text"][1].append(wrapped(lambda v: pa.array(v, pa.string_view())))
WAYS = [(kind, way) for kind, (_, ways) in KINDS.items() for way in range(1, len(ways))]


def framed(column, **others):
    if isinstance(column, pl.Series):
        return pl.DataFrame({"k": column, **others})
    if isinstance(column, pa.Array | pa.ChunkedArray):
        return pa.table({"k": column, **others})
    return (pd.DataFrame if isinstance(column, pd.Series) else dict)({"k": column, **others})


@pytest.mark.parametrize(("kind", "way"), WAYS)
@settings(max_examples=2)
@given(seed=st.integers(0, 999), gaps=st.sampled_from([2, 0]))
def test_a_column_reads_the_same(kind, way, seed, gaps):
    rng, (levels, ways) = np.random.default_rng(seed), KINDS[kind]
    values = [(levels * 9)[i] if i >= gaps else None for i in rng.permutation(18)]
    others = {"y": rng.normal(size=18), "x": rng.normal(size=18)}
    plain, column = ways[0](values), ways[way](values)
    expected = fr.ols("y ~ x + C(k)", framed(plain, **others))
    for data in (framed(column, **others), {"k": column, **others}):
        model = fr.ols("y ~ x + C(k)", data)
        assert_frame_equal(model.tidy(), expected.tidy())
    assert_allclose(expected.predict(data), model.predict(framed(plain, **others)))
    assert_allclose(fr.ols("y ~ x", others, absorb=column).bse, expected.bse[["x"]])
    side = others["x"] > np.median(others["x"])
    ours, theirs = (fr.chisq_independence(k, side).observed for k in (column, plain))
    assert_allclose(ours, theirs)
    assert list(map(str, ours.index)) == list(map(str, theirs.index))


@pytest.mark.parametrize("kind", KINDS)
def test_so_it_does_on_dask(kind):
    rng, (levels, ways) = np.random.default_rng(0), KINDS[kind]
    values = [None, *(level for level in levels for _ in range(5))]
    frame = framed(ways[0](values), y=rng.normal(size=len(values)))
    lazy = dd.from_pandas(frame, npartitions=3)
    assert_frame_equal(fr.ols("y ~ C(k)", lazy).tidy(), fr.ols("y ~ C(k)", frame).tidy())


@pytest.mark.parametrize("zone", [None, "Asia/Tokyo"])
def test_polars_times(small, zone):
    frame = small.assign(t=pd.date_range("2024-01-01", periods=12, freq="7h", tz=zone))
    frame["wait"] = pd.to_timedelta(frame.z, "h")
    formula = "y ~ t + t.dt.hour + wait"
    assert_frame_equal(fr.ols(formula, pl.from_pandas(frame)).tidy(), fr.ols(formula, frame).tidy())


WITHOUT_PYARROW = """
import sys
sys.modules["pyarrow"] = None  # importing it now fails, as where it is not installed
import polars as pl
import formulareg as fr

data = pl.DataFrame({"y": [1.0, 2, 4, 7, 8, 9], "g": list("bbbaaa"), "k": [1, 2, None, 1, 2, 2]})
model = fr.ols("y ~ g", data, weights=pl.Series([1] * 6))
print(model.predict(data.with_columns(pl.col("g").cast(pl.Categorical))).round(2).tolist()[2:4])
print(fr.ols("y ~ C(k)", data).params.index[1])
print(fr.fisher_exact(data["g"], data["k"]).observed.to_numpy().tolist())
print(round(fr.fisher_exact(pl.DataFrame({"a": [3, 0], "b": [0, 3]})).pvalue, 6))
"""


def test_polars_needs_no_pyarrow():
    run = subprocess.run([sys.executable, "-c", WITHOUT_PYARROW], capture_output=True, text=True)
    assert run.stdout.splitlines() == ["[2.33, 8.0]", "C(k)[T.2]", "[[1, 2], [1, 1]]", "0.1"], run


@pytest.mark.parametrize("twin", ["1", "1.0", " 01"])
@pytest.mark.parametrize(
    "use",
    [
        lambda d: fr.ols("y ~ C(g)", d),
        lambda d: fr.ols("y ~ x", d, absorb="g"),
        lambda d: fr.ols("y ~ x", d, cov_type="cluster", groups="g"),
        lambda d: fr.ols_by("y ~ x", d, by="g"),
        lambda d: fr.chisq_independence(d.g, d.a),
        lambda d: fr.chisq_independence(d.g.astype("category"), d.a),
    ],
)
def test_labels_that_are_both_text_and_numbers(small, use, twin):
    with pytest.raises(fr.DataError, match="both as text and not"):
        use(small.assign(g=[twin, *small.g[1:]]))


def test_other_mixed_labels_are_levels(small):
    assert fr.ols("y ~ C(g)", small.assign(g=["other", *small.g[1:]])).df_model == 4
