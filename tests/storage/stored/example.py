"""The models behind ``format-*.pickle``. Never rewrite those files: they stand for users' own.

``python -m tests.storage.stored.example`` writes the file for a new format.
"""

import pickle
from pathlib import Path

import numpy as np
import pandas as pd

import formulareg as fr
from formulareg.storage import FORMAT

HERE = Path(__file__).parent


def data():
    i = np.arange(60)
    columns = {
        "x": 5 + np.sin(i * 1.3),
        "n": pd.array(np.where(i == 4, None, i % 7), dtype="Int64"),
        "a": np.resize(list("pqrst"), 60),
        "b": pd.Categorical(np.resize(["v", "u", "u"], 60), ["v", "u"]),
        "day": pd.Timestamp("2024-03-01", tz="Europe/Paris") + pd.to_timedelta(i**2 % 31, "D"),
        "w": 1 + i % 4,
        "g": i // 6,
        "y": np.exp(np.cos(i * 0.7)),
    }
    return pd.DataFrame(columns).set_axis(pd.Index([f"row {k}" for k in i], name="id"))


def models():
    frame, power = data(), 2  # noqa: F841 (the formula reads it)
    return [
        fr.ols("log(y) ~ poly(x, 2) + C(a, Sum) + b * center(n) + day", frame, weights="w"),
        fr.ols("y ~ bs(x, 4) + cr(n, 3, constraints='center') + a", frame, cov_type="HC3"),
        fr.ols(
            "y ~ I((x - x.mean())**power) + pd.cut(w, [0, 2, 4])", frame, cov_type="HAC", maxlags=3
        ),
        fr.ols("y ~ x", frame, absorb=["a", "g"], cov_type="CR1", groups="g"),
        fr.ols_by("y ~ x", frame, by="b"),
    ]


if __name__ == "__main__":
    with (HERE / f"format-{FORMAT}.pickle").open("xb") as file:
        pickle.dump(models(), file, protocol=4)
