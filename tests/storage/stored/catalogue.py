"""Many models as a release stored them, with the numbers that they gave in that release.

Run this file as a script, with the release to record on the path. It writes
``catalogue-<format>-pandas-<version>.pickle.xz`` and ``.json``. Never rewrite those files: they
stand for users' own. As in a notebook, the functions below then live in ``__main__``, so a model
that is opened elsewhere has lost them, and finds them again in this module.
"""

import datetime
import json
import lzma
import pickle
import warnings
from decimal import Decimal
from pathlib import Path

import numpy as np
import pandas as pd
import patsy
from scipy.special import expit  # noqa: F401 (a formula reads it)

import formulareg as fr

HERE = Path(__file__).parent
ROW = np.arange(48)
STATISTICS = """
    nobs n_dropped df_model df_resid ssr ess centered_tss scale rsquared rsquared_adj fvalue
    f_pvalue llf aic bic condition_number
    """.split()

# The caller's variables, which the formulas read.
degree, cuts, order = 3, [3.0, 4.7, 5.4, 7.0], ["r", "p", "s", "q"]
knots, dose = np.array([4.6, 5.3]), {"p": 1.0, "q": 2.5, "r": 4.0, "s": 4.5}
coding = np.array([[1.0, 0.0], [0.5, 1.0], [-1.0, 2.0], [0.0, -3.0]])
vector, matrix = np.cos(ROW * 2.1), np.column_stack([np.sin(ROW * 0.4), np.sin(ROW * 2.9)])
start = pd.Timestamp("2024-03-10")


def bent(x):
    return np.maximum(x - 5, 0)


@patsy.stateful_transform
class rescaled:
    def memorize_chunk(self, x):
        self.ends = np.array([x.min(), x.max()])

    def memorize_finish(self):
        self.width = float(self.ends[1] - self.ends[0])

    def transform(self, x):
        return (x - self.ends[0]) / self.width


def data():
    i = ROW
    x, z = 5 + np.sin(i * 1.3), np.cos(i * i * 0.37)
    columns = {
        "y": np.exp(np.cos(i * 0.7) + 0.3 * z) + 0.2 * x,
        "x": x,
        "z": z,
        "gaps": np.where(i % 11 == 4, np.nan, np.sin(i * 0.9)),
        "twice": 2 * x,
        "n": i * 5 % 7,
        "a": np.resize(list("pqrsqpr"), 48),
        "b": pd.Categorical(np.resize(["v", "u", "u", "v", "u"], 48), ["v", "unused", "u"]),
        "w": 1.0 + i % 4,
        "g": i // 6,
        "h": i % 5,
        "lone": np.where(i == 7, "alone", np.where(i % 2, "odd", "even")),
        "wide": [f"level {k:02}" for k in i % 18],
        "g effect": np.sqrt(i // 6),
    }
    return pd.DataFrame(columns)


def _dtypes():
    i, frame = ROW, data()
    days = pd.Series(pd.Timestamp("2024-03-01") + pd.to_timedelta(i**2 % 37, "D"))
    text, gap = frame.a.astype(object).where(i != 9, None), i == 9
    return {
        "float32": frame.z.astype("float32"),
        "int8": frame.n.astype("int8"),
        "uint64": frame.n.astype("uint64"),
        "Int64": frame.n.astype("Int64").mask(gap),
        "Float32": frame.gaps.astype("Float32"),
        "bool": frame.z > 0,
        "boolean": (frame.z > 0).astype("boolean").mask(gap),
        "object numbers": frame.gaps.astype(object),
        "Decimal": frame.n.map(lambda n: Decimal(n) / 4),
        "sparse": frame.n.astype(pd.SparseDtype(float, 0.0)),
        "Arrow double": frame.gaps.astype("double[pyarrow]"),
        "Arrow int": frame.n.astype("int32[pyarrow]"),
        "object text": text,
        "string": text.astype("string[python]"),
        "Arrow string": text.astype("string[pyarrow]"),
        "mixed labels": pd.Series(np.resize(np.array([1, "one", 2.5], dtype=object), 48)),
        "ordered": pd.Series(pd.Categorical(text, order, ordered=True)),
        "integer categories": frame.h.astype("category"),
        "intervals": pd.cut(frame.x, cuts),
        "date categories": days.dt.to_period("M").astype("category"),
        "dates": days.mask(gap),
        "dates in seconds": days.astype("datetime64[s]"),
        "zoned dates": days.dt.tz_localize("America/New_York"),
        "offset dates": days.dt.tz_localize(datetime.timezone(datetime.timedelta(hours=2))),
        "Python dates": days.dt.date,
        "periods": days.dt.to_period("W"),
        "durations": days - start,
    }


def _indexes():
    return {
        "range": pd.RangeIndex(100, 4, -2, name="k"),
        "repeated": pd.Index(ROW // 2),
        "float": pd.Index(ROW / 4),
        "text": pd.Index([f"row {k}" for k in ROW], name="id"),
        "mixed": pd.Index([k if k % 2 else f"row {k}" for k in range(48)]),
        "nullable": pd.Index(ROW, dtype="Int64"),
        "dates": pd.date_range("2020-03-01", periods=48, tz="Europe/Paris", name="t"),
        "durations": pd.to_timedelta(ROW, "h"),
        "periods": pd.period_range("2020", periods=48, freq="M"),
        "intervals": pd.interval_range(0, 48),
        "categories": pd.CategoricalIndex([f"c{k}" for k in ROW]),
        "levels": pd.MultiIndex.from_product([list("uvw"), range(24)], names=["k", None])[:48],
    }


FORMULAS = {
    "mean alone": "y ~ 1",
    "center": "y ~ center(x) * a + center(gaps)",
    "standardize": "standardize(y) ~ standardize(x, ddof=1) + scale(gaps) + a",
    "poly": "log(y) ~ poly(x, degree) + poly(z, 2, raw=True) + a",
    "bs": "y ~ bs(x, df=5) + bs(z, df=3, degree=2) + a",
    "bs with knots": "y ~ bs(x, knots=knots, lower_bound=3, upper_bound=7)",
    "cr": "y ~ cr(x, df=3, constraints='center') + a",
    "cc": "sqrt(y) ~ cc(x, df=4) - 1",
    "te": "y ~ te(cr(x, df=3), cc(z, df=3), constraints='center')",
    "reductions": "y ~ I((x - x.mean()) / np.std(x)) + I(gaps > gaps.quantile(0.4)) + a",
    "vector reduction": "y ~ np.clip(x, *np.percentile(x, [10, 90])) + I(z / z.abs().max())",
    "the same call twice": "y ~ I(center(x) * center(x)) + center(x) + I(z.max() * z**2 / z.max())",
    "one function twice": "y ~ I(center(x) * center(z)) + I((z - z.min()) / (z.max() - x.min()))",
    "nested calls": "y ~ center(center(x)**2) + poly(standardize(z) - z.median(), 2)",
    "comprehension": "y ~ np.column_stack([center(x**k) for k in (1, 2)])"
    " + I(sum([(z**k).mean() * z**k for k in (2, 4)]))",
    "two comprehensions": "y ~ I(sum([center(v) for v in (x, z)])"
    " * sum([center(v) for v in (z, n)]))",
    "own transform": "y ~ rescaled(x) + a",
    "own function": "y ~ x + bent(x) + expit(z)",
    "lag": "y ~ x + x.shift()",
    "treatment": "y ~ x + C(a, Treatment('r')) + C(h, Treatment(2))",
    "sum and helmert": "y ~ x + C(a, Sum) + C(b, Helmert) + C(h, Sum(omit=1))",
    "diff and poly": "y ~ x * C(b, Diff) + C(a, Poly)",
    "stated levels": "y ~ x + C(a, levels=order)",
    "contrast matrix": "y ~ x + C(a, coding)",
    "named contrasts": "y ~ x + C(b, ContrastMatrix([[1], [-2]], ['.own'])) + a",
    "constants": "y ~ I(x**degree) + pd.cut(x, cuts) + a.map(dose)",
    "vectors": "y ~ x + vector + matrix",
    "backticks": "y - z ~ center(`g effect`) + x + Q('n')",
    "interactions": "y ~ a * b + x:a + x:z",
    "nested": "y ~ b / x + a",
    "no intercept": "y ~ 0 + x + z",
    "cell means": "y ~ 0 + a + x",
    "aliased": "y ~ x + twice + a + z",
    "empty cells": "y ~ x + a * lone",
    "wide": "y ~ x + wide + a",
    "ill-conditioned": "y ~ x + I(x**2) + I(x**3) + I(x**4) + I(x**5)",
    "perfect": "twice ~ x",
}
CLUSTERED = {"cov_type": "cluster", "groups": "g"}
OPTIONS = {
    **{kind: ("y ~ x + a", {"cov_type": kind}) for kind in ("HC0", "HC1", "HC2", "HC3", "HAC")},
    "HAC with lags": ("y ~ x + gaps", {"cov_type": "HAC", "maxlags": 5}),
    "clusters": ("y ~ x + a + gaps", CLUSTERED),
    "two-way clusters": ("y ~ x + a", {"cov_type": "cluster", "groups": ["g", "h"]}),
    "clusters as an array": ("y ~ x", {"cov_type": "cluster", "groups": ROW % 9}),
    "leverage 1": ("y ~ x + lone", {"cov_type": "HC3"}),
    "wide and robust": ("y ~ x + wide", {"cov_type": "HC2", "weights": "w"}),
    "weights": ("log(y) ~ center(x) + a + gaps", {"weights": "w"}),
    "weights with zeros": ("y ~ x + a", {"weights": ROW % 6 / 2}),
    "absorb one": ("y ~ x + a + center(gaps)", {"absorb": "g"}),
    "absorb two": ("y ~ poly(x, 2) + b", {"absorb": ["g", "h"], "weights": "w", **CLUSTERED}),
    "absorb three": ("log(y) ~ x + z", {"absorb": ["g", "h", "a"], "cov_type": "HC1"}),
    "absorb singletons": ("y ~ x + z", {"absorb": ["lone", "b"]}),
    "absorb aliased": ("y ~ x + `g effect` + twice + z", {"absorb": "g"}),
    "absorb all": ("y ~ 1", {"absorb": "g"}),
}
GROUPED = {
    "by one": ("y ~ x + gaps", {"by": "b"}),
    "by two": ("y ~ x", {"by": ["b", "a"], "weights": "w", "cov_type": "HC1"}),
    "by, with transforms": ("y ~ center(x) + a", {"by": "b", **CLUSTERED}),
    "by, with a small group": ("y ~ x", {"by": "lone", "cov_type": "HAC", "maxlags": 1}),
}
ON_DASK = {
    "Dask": ("y ~ x + a + gaps", {}),
    "Dask, with transforms": ("log(y) ~ poly(x, 2) + center(z) + C(a, Sum)", {"cov_type": "HC3"}),
    "Dask, with clusters": ("y ~ x + twice + b", {"weights": "w", **CLUSTERED}),
}


def frames():
    """Return the data of each model that does not use `data` as it is."""
    frame = data()
    return {
        **{f"dtype {name}": frame.assign(v=column) for name, column in _dtypes().items()},
        **{f"index {name}": frame.set_axis(index) for name, index in _indexes().items()},
        "date arithmetic": frame.assign(day=_dtypes()["dates"]),
        "dot": frame[["y", "x", "a", "g effect"]],
    }


def models():
    import dask.dataframe as dd

    frame, special = data(), frames()
    partitions = dd.from_pandas(frame, npartitions=3)

    typed = {name: "y ~ x + v" if "dtype" in name else "y ~ x + gaps" for name in special}
    typed["date arithmetic"] = "y ~ x + center(day) + C(day.dt.month) + I(day > start)"
    typed["dtype Int64"] = "y ~ x + C(v // 3) + center(v)"
    typed["dot"] = "y ~ ."
    typed["dtype mixed labels"] = "y ~ x + C(v)"
    return {
        **{name: fr.ols(formula, frame) for name, formula in FORMULAS.items()},
        **{name: fr.ols(text, frame, **options) for name, (text, options) in OPTIONS.items()},
        **{name: fr.ols(formula, special[name]) for name, formula in typed.items()},
        "without": fr.ols("y ~ center(x) + a + gaps", frame).without([0, 13]),
        "new covariance": fr.ols("y ~ x + a", frame).fit(
            cov_type="cluster", cov_kwds={"groups": "h"}
        ),
        **{name: fr.ols_by(text, frame, **options) for name, (text, options) in GROUPED.items()},
        **{name: fr.ols(text, partitions, **options) for name, (text, options) in ON_DASK.items()},
    }


def models_since_format_2():
    """The kinds of model, and the options, that format 1 did not have."""
    import dask.dataframe as dd

    frame, curve = data(), "y ~ top * exp(k * z) + c * x"
    partitions, clustered = dd.from_pandas(frame, npartitions=3), {"groups": "g"}
    return {
        "counts": fr.ols("log(y) ~ center(x) + a", frame, counts="n", cov_type="HC3"),
        "sigma": fr.ols("y ~ x + a", frame, sigma="w"),
        "new transforms": fr.ols("y ~ ns(x, 3) + C(a, ref='r') + pd.cut(z, 3) + bent(x)", frame),
        "CR2": fr.ols("y ~ x + a", frame, cov_type="CR2", **clustered),
        "chosen clusters": fr.ols("y ~ x + lone", frame, weights="w", **CLUSTERED),
        "CR3, absorbed": fr.ols("y ~ x + z", frame, absorb=["g", "h"], cov_type="CR3", **clustered),
        "CR2 on Dask": fr.ols("y ~ x + a", partitions, cov_type="CR2", **clustered),
        "panel": fr.ols("y ~ x + a", frame, cov_type="HAC", time=ROW % 6, panel="g"),
        "DK": fr.ols("y ~ x", frame, cov_type="DK", time="g", maxlags=1),
        "logit": fr.logit("b ~ x + a", frame, event="u"),
        "probit, trials": fr.probit("n ~ poly(x, 2) + a", frame, trials=8, cov_type="HC1"),
        "separated": fr.logit("I(z > 0) ~ x + lone", frame),
        "Firth": fr.logit("I(z > 0) ~ x + lone", frame, method="firth"),
        "poisson": fr.poisson("n ~ x + a", frame, exposure="w", **CLUSTERED),
        "poisson, absorbed": fr.poisson("n ~ x + z", frame, absorb="g", offset="z"),
        "poisson on Dask": fr.poisson("n ~ x + a", partitions),
        "negative binomial": fr.glm("I(n**2) ~ x + a", frame, family="negative_binomial"),
        "gamma": fr.glm("y ~ x + a", frame, family="gamma", weights="w"),
        "curve": fr.nls(curve, frame, bounds={"k": (0, None)}, fixed={"c": 0.2}),
        "curve by group": fr.nls("y ~ top[a] * exp(k * z)", frame, sigma="w"),
        "MM": fr.rlm("y ~ x + a", frame),
        "Huber": fr.rlm("y ~ x + z", frame, method="huber", weights="w"),
        "by, in format 2": fr.ols_by("y ~ center(x)", frame, by="b", cov_type="HC1"),
    }


def _new_rows(frame):
    """Few rows, whose means and ranges are not those of the fit."""
    return frame.iloc[[30, 9, 4, 17]].assign(
        x=[4.5, 5.1, 5.2, 5.8], twice=[9.0, 10.2, 10.4, 11.0], vector=0.5
    )


QUESTIONS = {
    "tidy": lambda model, _: model.tidy(),
    "cov_params": lambda model, _: model.cov_params().iloc[-3:, :4],
    "statistics": lambda model, _: pd.Series([getattr(model, name) for name in STATISTICS]),
    "predict": lambda model, frame: model.predict(_new_rows(frame)),
    "predict_interval": lambda model, frame: model.predict_interval(_new_rows(frame), weights=2.0),
    "mean interval": lambda model, frame: model.predict_interval(
        _new_rows(frame).head(1), "confidence"
    ),
    "back_transform": lambda model, frame: model.predict(_new_rows(frame), "mean"),
    "resid": lambda model, _: model.resid.iloc[::9],
    "anova": lambda model, _: model.anova(),
    "anova 1": lambda model, _: model.anova(1).iloc[:1],
    "emmeans": lambda model, _: model.emmeans("a").iloc[::3],
    "emmeans by dtype": lambda model, _: model.emmeans("v").iloc[:2],
    "slopes": lambda model, _: model.slopes("x"),
    "influence": lambda model, _: model.influence().iloc[7::30],
    "fixed_effects": lambda model, _: pd.concat(model.fixed_effects()),
    "rsquared_within": lambda model, _: pd.Series([model.rsquared_within]),
    "new covariance": lambda model, _: model.fit(cov_type="HC1").bse,
    "without": lambda model, frame: model.without([frame.index[2]]).params,
    "groups": lambda models, _: pd.concat([models.nobs, models.rsquared], axis=1),
    "last group": lambda models, _: models[list(models)[-1]].tidy(),
}


def ask(question, model, frame):
    """Return a model's answer as row labels, and the numbers in each column."""
    with warnings.catch_warnings(action="ignore", category=fr.FormularegWarning):
        table = pd.DataFrame(QUESTIONS[question](model, frame))
    labels = [key if isinstance(key, tuple) else (key,) for key in table.index]
    numbers = table.select_dtypes(["number", "bool"]).astype(float)
    return {
        "rows": [", ".join(map(str, label)) for label in labels],
        "columns": {str(name): column.tolist() for name, column in numbers.items()},
    }


def _answers(model, frame):
    """Record what the fresh model says, to each question that it can answer once stored."""
    loaded, answers = pickle.loads(pickle.dumps(model)), {}
    for question in QUESTIONS:
        try:
            ask(question, loaded, frame)
        except (fr.FormularegError, AttributeError, TypeError):
            continue
        answers[question] = ask(question, model, frame)
    return answers


def _write(only):
    with warnings.catch_warnings(action="ignore", category=fr.FormularegWarning):
        every = models() | (models_since_format_2() if hasattr(fr, "glm") else {})
    chosen = {name: model for name, model in every.items() if name.startswith(only)}
    number = next(iter(chosen.values())).__getstate__()["format"]
    stem = HERE / f"catalogue-{number}-pandas-{pd.__version__.partition('.')[0]}"
    with lzma.open(f"{stem}.pickle.xz", "xb") as file:
        pickle.dump({name: pickle.dumps(model, 4) for name, model in chosen.items()}, file, 4)
    special, frame = frames(), data()
    answers = {name: _answers(model, special.get(name, frame)) for name, model in chosen.items()}
    lines = [f'"{name}":{json.dumps(answers[name], separators=(",", ":"))}' for name in answers]
    Path(f"{stem}.json").write_text("{\n" + ",\n".join(lines) + "\n}\n")


if __name__ == "__main__":
    # The oldest pandas records only the models in whose state its dtypes could show.
    _write(("dtype", "index", "date", "constants", "by two") if pd.__version__ < "3" else "")
