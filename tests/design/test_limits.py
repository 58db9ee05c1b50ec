import tracemalloc

import numpy as np
import pandas as pd
import pytest

import formulareg as fr


@pytest.fixture(scope="module")
def frame():
    i = np.arange(100_000)
    columns = {"y": np.sin(i), "id": [f"id{k // 2}" for k in i], "a": i % 300, "b": i % 301}
    return pd.DataFrame(columns | {f"x{k}": (i >> k) % 2 for k in range(16)})


@pytest.mark.parametrize(
    ("formula", "message"),
    [
        ("y ~ id", "5,000 levels.*absorb='id'"),
        ("y ~ C(a) * C(b)", "limit is 5,000.*absorb="),
        (f"y ~ ({' + '.join(f'x{k}' for k in range(16))})**16", "5,000 terms"),
        (f"y ~ {':'.join(f'C(x{k})' for k in range(9))}", "at most 8"),
        ("y ~ poly(a, 10**6)", "from 1 to 100"),
        ("y ~ bs(a, df=10**6)", "at most"),
        ("y ~ cr(a, 10**6)", "at most"),
        ("y ~ I(a * 1e150)", "Change its units"),
        ("y ~ I(a * 1e-200)", "Change its units"),
    ],
    ids=range(9),
)
def test_a_limit_refuses_before_allocating(frame, formula, message):
    tracemalloc.start()
    try:
        with pytest.raises(fr.FormularegError, match=message):
            fr.ols(formula, frame)
        assert tracemalloc.get_traced_memory()[1] < 30e6
    finally:
        tracemalloc.stop()


def test_a_fit_never_holds_the_design_matrix(frame):
    tracemalloc.start()
    try:
        model = fr.ols("y ~ C(a) * x9", frame)
        assert tracemalloc.get_traced_memory()[1] < 0.1 * 8 * model.nobs * len(model.params)
    finally:
        tracemalloc.stop()


@pytest.mark.filterwarnings("ignore::formulareg.FormularegWarning")
@pytest.mark.parametrize("formula", ["y ~ .", "y ~ 0 + .", "y ~ . + x0:g"])
@pytest.mark.parametrize("copies", [0, 25])
def test_far_more_columns_than_rows(formula, copies):
    rng = np.random.default_rng(0)
    frame = pd.DataFrame(rng.normal(100, 3, size=(12, 120))).add_prefix("x")
    frame.iloc[:, 1 : 1 + copies] = np.outer(frame.x0, 2.0 ** np.arange(copies))
    frame = frame.assign(y=rng.normal(size=12), g=list("abc") * 4)
    model = fr.ols(formula, frame)
    kept = model.params.dropna()
    assert (len(kept), model.df_resid) == (12, 0)
    matrix = model.design_matrix()
    np.testing.assert_allclose(kept, np.linalg.solve(matrix[kept.index], frame.y), rtol=1e-7)
    # Only rows that are combinations of the fitted ones can be predicted.
    np.testing.assert_allclose(model.predict(frame), frame.y, atol=1e-8)
    assert model.predict(frame.assign(x119=0)).isna().all()
