"""What the fits on one Axes share: their points, their legend and the remark under them."""

from dataclasses import dataclass, field
from typing import Any, NamedTuple, Self

import numpy as np
import pandas as pd
from matplotlib.artist import Artist
from matplotlib.axes import Axes
from matplotlib.collections import PathCollection
from matplotlib.colors import to_rgba
from matplotlib.lines import Line2D
from matplotlib.patches import Patch
from numpy.typing import NDArray

from formulareg.errors import FormularegError
from formulareg.linalg.arrays import Floats
from formulareg.render.axes import GREY, add_remark
from formulareg.render.legend import add_legend

_KEPT_AS = "_formulareg_fits"
_MOSTLY = 0.9  # models of the same data may differ in a few incomplete rows


class Layer(NamedTuple):
    """One fit that has been drawn.

    Attributes
    ----------
    name, label, formula
        What its curve is; what the user called it, if anything; and its formula.
    curves, levels, by
        A line for each curve, the name of each if `by` makes several, and the columns of `by`.
    rows, cloud
        The x and the observed response of its rows, and their points if it drew any.
    marks, bands
        Further entries for the legend, by their text.
    """

    name: str
    label: str | None
    formula: str
    curves: list[Line2D]
    levels: list[str]
    by: tuple[str, ...]
    rows: pd.DataFrame
    cloud: PathCollection | None
    marks: dict[str, Artist]
    bands: dict[str, Line2D | Patch]
    remark: str


@dataclass
class Overlay:
    """The fits on an Axes, with the `categories` along x and the `heights` that must be in view."""

    ax: Axes
    layers: list[Layer] = field(default_factory=list)
    categories: list[object] | None = None
    heights: list[float] = field(default_factory=list)
    remark: Artist | None = None

    @classmethod
    def on(cls, ax: Axes, categories: list[object] | None) -> Self:
        """Return the record of an Axes, or a new one if it has no fits or has been cleared."""
        found: Self | None = vars(ax).get(_KEPT_AS)
        if found is None or not any(layer.curves[0] in ax.lines for layer in found.layers):
            found = vars(ax)[_KEPT_AS] = cls(ax, categories=categories)
        if found.categories != categories:
            raise FormularegError(
                "This Axes already shows a fit with other levels along x. Draw on another one."
            )
        return found

    def shows(self, rows: pd.DataFrame) -> bool:
        """Tell whether an earlier fit has drawn these rows."""
        drawn = [_hashes(layer.rows) for layer in self.layers if layer.cloud]
        return bool(drawn and pd.Index(_hashes(rows)).isin(np.hstack(drawn)).mean() >= _MOSTLY)

    def limit_height(self, points: Floats, centres: Floats) -> None:
        """Keep a band that runs away, or a curve near a pole, from flattening the data."""
        if len(centres := centres[np.isfinite(centres)]):
            self.heights += np.quantile(centres, [0.05, 0.95]).tolist()
        if len(points := points[np.isfinite(points)]):
            self.heights += [points.min(), points.max()]
        if not (len(points) or any(layer.cloud for layer in self.layers)):
            return
        seen, wanted = np.array(self.heights), self.ax.dataLim.intervaly
        allowed = wanted.clip(seen.min() - (span := np.ptp(seen)), seen.max() + span)
        if span > 1e-12 * np.abs(seen).max() and (allowed != wanted).any():
            self.ax.dataLim.intervaly = allowed  # so that the limits still follow what comes later
            self.ax.autoscale_view()

    def add(self, layer: Layer) -> None:
        """Record a fit, and write the remark and the legend afresh."""
        self.layers.append(layer)
        clouds = [(one.cloud, one) for one in self.layers if one.cloud]
        for cloud, one in clouds if len(clouds) > 1 else ():
            if not one.by:  # each set of rows takes the colour of its own curve
                cloud.set_facecolor(to_rgba(one.curves[0].get_color(), 0.45))
        if self.remark:
            self.remark.remove()
        self.remark = add_remark(self.ax, self._remarks())
        entries = self._entries()
        titles = {one.by for one in self.layers}
        title = (titles.pop() or None) if len(titles) == 1 else None
        add_legend(self.ax, [key for key, _ in entries], [text for _, text in entries], title=title)

    def _names(self) -> list[str | None]:
        """Return each fit's label. Among several, one that has none goes by its formula."""
        several = len(self.layers) > 1
        return [one.formula if several and one.label is None else one.label for one in self.layers]

    def _remarks(self) -> str:
        remarks = [layer.remark for layer in self.layers]
        longest = max(remarks, key=len)
        if all(remark and longest.startswith(remark) for remark in remarks):
            return longest
        named = zip(self._names(), remarks, strict=True)
        return " ".join(f"{name}: {remark}" for name, remark in named if remark)

    def _entries(self) -> list[tuple[Artist, str]]:
        entries: list[tuple[Artist, str]] = []
        bands: dict[str, Line2D | Patch] = {}
        for layer, name in zip(self.layers, self._names(), strict=True):
            texts = [level if name is None else f"{name}: {level}" for level in layer.levels]
            entries += zip(layer.curves, texts or [name or layer.name], strict=True)
            entries += [(key, text) for text, key in layer.marks.items()]
            for text, key in layer.bands.items():
                if bands.setdefault(text, key) is not key:
                    bands[text].set_color(GREY)
        return entries + [(key, text) for text, key in bands.items()]


def _hashes(rows: pd.DataFrame) -> NDArray[np.integer[Any]]:
    """Identify rows by their labels and first digits, which survive a logarithm and its inverse."""
    digits, exponents = np.frexp(rows.to_numpy())
    rounded = pd.DataFrame(np.ldexp(digits.astype(np.float32).astype(float), exponents), rows.index)
    return pd.util.hash_pandas_object(rounded).to_numpy()
