"""Random expressions and frames, and what pandas makes of them."""

import numpy as np
import pandas as pd
from hypothesis import strategies as st

# Each takes numbers and gives numbers.
BY_ROW = (
    *("({0} + {1})", "({0} - {1})", "({0} * {1})", "({0} % 3)", "({0} // 2)", "({0} / 4)"),
    *("(-{0})", "({0} ** 2)", "{0}.abs()", "{0}.clip(upper=4)", "{0}.fillna(2)", "twice({0})"),
    *("(({0} > {1}) * 1)", "(({0} == 2) * 1)", "({0}.gt(1) * 1)", "({0}.isna() * 1)"),
    *("((({0} > 1) & ({1} < 4)) * 1)", "((({0} > 1) | ({1} < 0)) * 1)", "{0}.fillna({1})"),
    *("{0}.where({0}.notna(), {1})", "np.maximum({0}, {1})"),
)
OTHER_ROWS = (
    *("{0}.shift()", "{0}.diff()", "{0}.cumsum()", "{0}.ffill()", "{0}.rank()"),
    *("(({0} > 2).shift() * 1)", "{0}.groupby(g).transform('max')"),
    "{0}.rolling(2, min_periods=1).sum()",
)
SUMMARIES = (
    *("({0} - {0}.mean())", "{0}.fillna({0}.dropna().median())", "{0}.fillna({0}.mode()[0])"),
    *("({0} - {1}[g == 'p'].max())", "({0} * len({0}))", "({0} - g.map({0}.groupby(g).min()))"),
    *("({0} - {0}.dropna().iloc[0])", "({0} - np.nanmax({0}.astype(float)))"),
)
DTYPES = ("int8", "int64", "uint8", "float32", "float64", "Int16", "Float64", "int64[pyarrow]")


def twice(values):
    return values * 2


def expressions(forms, depth=3):
    if not depth:
        return st.sampled_from(["u", "v"])
    inner = st.sampled_from(["u", "v"]) | expressions(forms, depth - 1)
    return st.builds(str.format, st.sampled_from(forms), inner, inner)


@st.composite
def frames(draw, rows=14):
    rng = np.random.default_rng(draw(st.integers(0, 1000)))
    columns = {"y": rng.normal(size=rows), "g": np.resize(["p", "q", "p"], rows)}
    for name in "uv":
        column = pd.Series(rng.integers(0, 7, rows)).astype(draw(st.sampled_from(DTYPES)))
        if not (isinstance(column.dtype, np.dtype) and column.dtype.kind in "iu"):
            column = column.mask(rng.random(rows) < draw(st.sampled_from([0, 0.2])))
        columns[name] = column
    index = draw(st.sampled_from([range(rows), range(rows, 0, -1), [f"r{i}" for i in range(rows)]]))
    return pd.DataFrame(columns).set_axis(index)


def in_pandas(code, frame):
    """Compute with nullable floats, which do not overflow, and compare to missing if missing."""
    columns = {name: frame[name].astype("Float64") for name in "uv"}
    code = code.replace(".rank()", ".astype(float).rank().astype('Float64')")
    code = code.replace("=1).sum()", "=1).sum().astype('Float64')")
    code = code.replace(" * 1)", ".astype('Float64'))")
    return eval(code, {"np": np, "twice": twice, "g": frame.g, **columns}).astype(float)
