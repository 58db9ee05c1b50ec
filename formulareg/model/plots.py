"""Every model's plots."""

from collections.abc import Mapping
from typing import TYPE_CHECKING, Any

from formulareg.fitting.fit import Fit
from formulareg.inference.effects.variables import OneOrMore

if TYPE_CHECKING:
    from matplotlib.axes import Axes
    from matplotlib.figure import Figure


class PlotMethods:
    """Part of `Model`."""

    _fit: Fit

    def plot(self, *, labels: int = 3) -> "Figure":
        """Draw four diagnostics of the residuals, naming the `labels` worst rows in each.

        Examples
        --------
        >>> import formulareg as fr
        >>> figure = fr.ols("cents ~ year", fr.datasets.load("stamps")).plot()
        >>> [panel.get_title() for panel in figure.axes]
        ['Residuals against fitted', 'Normal Q-Q', 'Scale-location', 'Residuals against leverage']
        """
        from formulareg.plots.residuals import plot_diagnostics

        return plot_diagnostics(self._fit, labels)

    def plot_fit(
        self,
        x: str | None = None,
        by: OneOrMore | None = None,
        *,
        at: Mapping[str, Any] | None = None,
        scale: str = "original",
        alpha: float = 0.05,
        ax: "Axes | None" = None,
    ) -> "Axes":
        """Draw the data along one column, with the fit and its confidence and prediction bands.

        Other columns are held as for `emmeans`, and the plot says where.

        Parameters
        ----------
        x : str, optional
            A number, a date or a factor. By default the formula's first number; and then, if the
            only other column is a factor of up to 8 levels, that is the default for `by`.
        by : str or list of str, optional
            A curve for each level; for a number, at its 10th, 50th and 90th percentiles.
        at : dict, optional
            Values at which to hold columns. Several make a curve each; those of `x` extend it.
        scale : {"original", "fitted"}
            Whether a logarithm or a square root of the response is undone.
        alpha : float
            The bands' level is 1 − `alpha`.
        ax : Axes, optional
            Where to draw. By default, in a new figure.

        Examples
        --------
        >>> import formulareg as fr
        >>> ax = fr.ols("log(cents) ~ log(year)", fr.datasets.load("stamps")).plot_fit()
        >>> ax.get_xlabel(), ax.get_ylabel()
        ('year', 'cents')
        """
        from formulareg.plots.fit import plot_fit

        return plot_fit(self._fit, x, by, at, alpha, scale, ax)

    def plot_coefficients(
        self, *, terms: OneOrMore | None = None, alpha: float = 0.05, ax: "Axes | None" = None
    ) -> "Axes":
        """Draw the coefficients of `terms`, by default all but the intercept, with intervals.

        Examples
        --------
        >>> import formulareg as fr
        >>> ax = fr.ols("wage ~ sex + age", fr.datasets.load("wages")).plot_coefficients()
        >>> [label.get_text() for label in ax.get_yticklabels()]
        ['sex[T.male]', 'age']
        """
        from formulareg.plots.coefficients import plot_coefficients

        return plot_coefficients(self._fit, terms, alpha, ax)

    def plot_partial(
        self, term: str, *, alpha: float = 0.05, labels: int = 3, ax: "Axes | None" = None
    ) -> "Axes":
        """Draw the added-variable plot of a term or a coefficient, whose slope is the coefficient.

        A term of several columns is drawn as their fitted sum. The `labels` rows that pull hardest
        on the slope are named.

        Examples
        --------
        >>> import formulareg as fr
        >>> model = fr.ols("wage ~ education + age", fr.datasets.load("wages"))
        >>> model.plot_partial("age").get_xlabel()
        'age, given the others'
        """
        from formulareg.plots.coefficients import plot_partial

        self._fit.refuse_if_curve("plot_partial()")
        return plot_partial(self._fit, term, alpha, labels, ax)

    def plot_influence(self, *, labels: int = 3, ax: "Axes | None" = None) -> "Axes":
        """Draw studentized residuals against leverage, with Cook's distance as area.

        The `labels` most influential rows are named, as is the farthest along each axis.

        Examples
        --------
        >>> import formulareg as fr
        >>> fr.ols("cents ~ year", fr.datasets.load("stamps")).plot_influence().get_xlabel()
        'Leverage'
        """
        from formulareg.plots.residuals import plot_influence

        return plot_influence(self._fit, labels, ax)
