"""With counts=, every result equals that of the expanded data."""

import pickle

import numpy as np
import pandas as pd
import pytest

import formulareg as fr


@pytest.fixture(scope="module")
def table():
    rng = np.random.default_rng(5)
    frame = pd.DataFrame(
        {
            "x": rng.normal(size=60),
            "g": rng.choice(list("abc"), 60),
            "firm": rng.integers(0, 25, 60),
            "w": rng.uniform(0.5, 2, 60),
            "n": rng.integers(0, 5, 60),
        }
    )
    frame["y"] = np.exp(frame.x / 3 + rng.normal(size=60) / 2)
    frame.loc[3, ["x", "n"]] = np.nan, 4
    frame.loc[frame.n == 0, "g"] = "never seen"
    return frame


def both(formula, table, **options):
    expanded = table.loc[table.index.repeat(table.n)]
    return fr.ols(formula, table, counts="n", **options), fr.ols(formula, expanded, **options)


def assert_same(ours, theirs):
    np.testing.assert_allclose(np.asarray(ours, float), np.asarray(theirs, float), 1e-9, 1e-12)


@pytest.mark.parametrize("options", [{}, {"weights": "w"}, {"absorb": "firm"}])
def test_the_fit(table, options):
    counted, expanded = both("y ~ x * g", table, **options)
    assert list(counted.params.index) == list(expanded.params.index)
    assert_same(counted.tidy(), expanded.tidy())
    for name in "nobs n_dropped df_resid ssr rsquared rsquared_adj fvalue llf aic bic".split():
        assert_same(getattr(counted, name), getattr(expanded, name))
    assert_same(pickle.loads(pickle.dumps(counted)).tidy(), expanded.tidy())


@pytest.mark.parametrize("options", [{}, {"weights": "w"}])
def test_what_follows_from_the_fit(table, options):
    counted, expanded = both("log(y) ~ x + g", table, **options)
    new = table.query("n > 0").dropna().head()
    for ask in (
        lambda m: m.anova(),
        lambda m: m.vif(),
        lambda m: m.press,
        lambda m: m.diagnostics(),
        lambda m: m.influence().groupby(level=0).first(),
        lambda m: m.dfbetas().groupby(level=0).first(),
        lambda m: m.predict_interval().groupby(level=0).first(),
        lambda m: m.predict_interval(new, back_transform="mean"),
        lambda m: m.without(new.index[0]).tidy(),
    ):
        assert_same(ask(counted), ask(expanded))


def test_several_models(table):
    fits = [both(formula, table) for formula in ("y ~ x", "y ~ x + g", "log(y) ~ x")]
    counted, expanded = zip(*fits, strict=True)
    assert_same(fr.anova(*counted[:2]), fr.anova(*expanded[:2]))
    assert fr.compare(*counted).to_text() == fr.compare(*expanded).to_text()


def test_large_counts_are_not_expanded(table):
    small = fr.ols("y ~ x", table, counts="n")
    large = fr.ols("y ~ x", table, counts=table.n * 10**10)
    assert large.nobs == small.nobs * 10**10
    assert_same(large.params, small.params)
    assert_same(large.bse**2 * large.df_resid, small.bse**2 * small.df_resid)
    with pytest.raises(fr.DataError, match="at most 50,000,000"):
        large.diagnostics()


def test_on_dask(table):
    dd = pytest.importorskip("dask.dataframe")
    lazy = fr.ols("y ~ x + g", dd.from_pandas(table, npartitions=3), counts="n")
    assert_same(lazy.tidy(), both("y ~ x + g", table)[1].tidy())


@pytest.mark.parametrize("bad", [1.5, -1, np.inf])
def test_counts_must_be_whole(table, bad):
    with pytest.raises(fr.DataError, match=r"whole numbers.*index 7"):
        fr.ols("y ~ x", table, counts=table.n.astype(float).mask(table.index == 7, bad))
