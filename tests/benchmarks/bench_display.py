"""Drawing many points, and writing out long tables."""

import io
from collections.abc import Iterator
from functools import partial

import matplotlib
import numpy as np
import pandas as pd
from matplotlib import pyplot

import formulareg as fr
from formulareg.render import Summary, Table
from tests.benchmarks.harness import Case


def to_png(plot):
    figure = plot().figure
    figure.savefig(io.BytesIO())
    pyplot.close(figure)


def cases() -> Iterator[Case]:
    matplotlib.use("agg")
    random = np.random.default_rng(0)
    data = pd.DataFrame(random.normal(size=(1_000_000, 3)), columns=["x", "z", "y"])
    data["group"] = random.choice(list("abc"), len(data))
    data["y"] += data.x + (data.group == "a")
    model = fr.ols("y ~ x + z + group", data)
    plots = {
        "plot()": model.plot,
        "plot_fit()": partial(model.plot_fit, "x", by="group"),
        "plot_fit() by level": partial(model.plot_fit, "group"),
        "plot_partial()": partial(model.plot_partial, "x"),
        "plot_influence()": model.plot_influence,
        "regression to the mean": fr.regression_to_mean(data, "x", "y", selected=data.x < -1).plot,
    }
    for name, plot in plots.items():
        yield Case(f"{name}, 1M rows to PNG", partial(to_png, plot), limit_seconds=3)
    wide = fr.ols("y ~ C(level)", data[:5000].assign(level=np.arange(5000) % 500))
    yield Case("500 coefficients, to PNG", partial(to_png, wide.plot_coefficients), limit_seconds=3)
    summary = Summary("Fit", tables=[Table(pd.DataFrame(random.normal(size=(2000, 6))))])
    yield Case("summary of 2,000 terms, on screen", summary._repr_html_, limit_seconds=0.05)
    yield Case("summary of 2,000 terms, to LaTeX", summary.to_latex, limit_seconds=1)
