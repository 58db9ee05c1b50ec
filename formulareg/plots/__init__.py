"""Figures of models. They need matplotlib, so import them only where one is drawn."""

from formulareg.render.axes import require_matplotlib

require_matplotlib()
