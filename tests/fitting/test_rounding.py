import dask.dataframe as dd
import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose

import formulareg as fr


def temperatures(n, dtype="float32"):
    rng = np.random.default_rng(0)
    c = rng.normal(20, 5, n).astype("float32")
    frame = pd.DataFrame({"c": c, "f": np.float32(1.8) * c + 32}).astype(dtype)
    return frame.assign(y=c + rng.normal(size=n), g=np.arange(n) % 3)


@pytest.mark.parametrize("n", [30, 30_000])
@pytest.mark.parametrize("dtype", ["float32", "Float32", "float32[pyarrow]"])
def test_float32_columns_are_aliased_within_their_rounding(n, dtype):
    frame = temperatures(n, dtype)
    with pytest.warns(fr.FormularegWarning, match="aliased"):
        model = fr.ols("y ~ c + f", frame)
    assert_allclose(model.tidy().dropna(), fr.ols("y ~ c", frame).tidy(), rtol=1e-8)
    assert_allclose(model.predict(frame), model.fittedvalues)
    with pytest.warns(fr.FormularegWarning, match="cannot be estimated"):
        assert model.predict({"c": 20, "f": 68.1}).isna().all()


@pytest.mark.filterwarnings("ignore:Some columns are combinations", "ignore:F is NaN for c, f")
def test_other_terms_are_still_estimable():
    frame = temperatures(300)
    ours, plain = (fr.ols(f"y ~ C(g) + c{more}", frame) for more in (" + f", ""))
    assert_allclose(ours.emmeans("g"), plain.emmeans("g"), rtol=1e-6)
    assert_allclose(ours.anova().loc["C(g)"], plain.anova().loc["C(g)"], rtol=1e-6)
    absorbed = fr.ols("y ~ c + f", frame, absorb="g")
    assert_allclose(absorbed.predict(frame), plain.fittedvalues)


@pytest.mark.parametrize(
    "fit",
    [
        lambda d: fr.ols("y ~ c + f", d, absorb="g"),
        lambda d: fr.ols("y ~ C(g) + c + f", d, weights=d.g + 1),
        lambda d: fr.ols("y ~ I(c / 10) + f", d),
        lambda d: fr.ols("y ~ c + f", dd.from_pandas(d, npartitions=3)),
        lambda d: fr.ols_by("y ~ c + f", d, by="g"),
    ],
)
def test_so_they_are_in_every_kind_of_fit(fit):
    with pytest.warns(fr.FormularegWarning, match="aliased"):
        assert np.isnan(fit(temperatures(300)).params["f"]).all()


def test_powers_of_one_float32_column_are_not_aliased():
    frame = temperatures(40).assign(c=lambda d: d.c + np.float32(2000))
    formula = "y ~ c + I(c**2) + I(c**3)"
    assert_allclose(fr.ols(formula, frame).params, fr.ols(formula, frame.astype(float)).params)


def test_nearly_collinear_columns_are_named():
    frame = temperatures(100, "float64")
    assert "last digits: f." in " ".join(fr.ols("y ~ c + f", frame).summary().notes)
    assert not fr.ols("y ~ c", frame.assign(c=frame.c + 1.7e9)).summary().notes
