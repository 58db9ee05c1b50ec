"""The figure class of every plot. Importing this module imports matplotlib."""

from matplotlib import figure, get_backend, pyplot


class Figure(figure.Figure):
    """A figure that appears once in a notebook, whether or not it is the value of its cell.

    The inline backend shows a cell's value, and then every figure still open. Closing the figure
    in advance would hide it from ``fig = model.plot()`` and from ``plt.show()``, so it closes
    itself only as it is being shown.
    """

    def _repr_mimebundle_(self, include: object = None, exclude: object = None) -> None:
        # Returning nothing leaves the picture itself to the notebook's usual formatters.
        if get_backend().endswith("inline"):
            pyplot.close(self)
