import numpy as np
import pytest
from matplotlib import pyplot

from formulareg.render.axes import axes
from formulareg.render.legend import add_legend


def covered(ax, x, y):
    ax.figure.draw_without_rendering()
    pixels = ax.transData.transform(np.c_[x, y])
    assert ax.bbox.count_contains(pixels) == len(pixels), "every point stays in view"
    return ax.get_legend().get_window_extent().padded(2).count_contains(pixels)


@pytest.mark.parametrize("entries", [1, 6, 30])
@pytest.mark.parametrize("kind", ["own figure", "long ticks", "small panel", "log", "inverted"])
def test_a_legend_covers_none_of_the_points_that_fill_the_axes(entries, kind):
    x, y = np.random.default_rng(0).uniform(1, 100, (2, 2000))
    ax = pyplot.subplots(figsize=(3.5, 3))[1] if kind == "small panel" else axes(None)
    ax.set(yscale="log" if kind == "log" else "linear")
    if kind == "long ticks":
        ax.set_xticks([50], ["a label that takes up half the height"], rotation=90)
    ax.yaxis.set_inverted(kind == "inverted")
    cloud = ax.scatter(x, y, s=5)
    add_legend(ax, [cloud] * entries, ["a label of some length"] * entries)
    assert covered(ax, x, y) == 0


def test_a_legend_takes_a_free_corner_and_avoids_a_line_between_its_ends():
    ax, along = axes(None), np.linspace(0, 1, 200)
    lines = ax.plot([0, 1], [1, 1], [0, 0.5], [0, 0])
    limits = ax.get_ylim()
    add_legend(ax, lines, ["top", "bottom"])
    assert covered(ax, np.r_[along, along / 2], np.repeat([1, 0], 200)) == 0
    assert ax.get_ylim() == limits
