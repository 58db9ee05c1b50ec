"""Every model's plots."""

from collections.abc import Mapping
from typing import TYPE_CHECKING, Any

from formulareg.fitting.fit import Fit
from formulareg.inference.effects.means import AdjustedMeans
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
        from formulareg.plots.diagnostics import plot_diagnostics

        return plot_diagnostics(self._fit, labels)

    def plot_fit(
        self,
        x: str | None = None,
        by: OneOrMore | None = None,
        *,
        at: Mapping[str, Any] | None = None,
        mark: Any = None,
        points: str | bool = "adjusted",
        bands: str | bool = True,
        color: Any = None,
        label: str | None = None,
        equation: bool = False,
        scale: str = "original",
        alpha: float = 0.05,
        ax: "Axes | None" = None,
    ) -> "Axes":
        """Draw the data along one column, with the fit and its confidence and prediction bands.

        Other columns are held as for `emmeans`, the points are adjusted to match, and the plot
        says so. Fits drawn on one `ax` share a legend, and their rows are drawn once.

        Parameters
        ----------
        x : str, optional
            A number, a date or a factor. By default the formula's first number; and then, if the
            only other column is a factor of up to 8 levels, that is the default for `by`.
        by : str or list of str, optional
            A curve for each level; for a number, at its 10th, 50th and 90th percentiles.
        at : dict, optional
            Values at which to hold columns. Several make a curve each; those of `x` extend it.
        mark : value or list, optional
            Values of `x` at which to mark the prediction, with the interval of the widest band.
        points : {"adjusted", "observed", False}
            An adjusted point lies as far from the curve as its row does from its fitted value.
        bands : {True, False, "confidence", "prediction"}
            Which bands to draw. By default both, unless there are more than 8 curves.
        color : colour or list of colours, optional
            The curve's colour, or one for each curve.
        label : str, optional
            The fit's name in the legend. Among several fits, the default is its formula.
        equation : bool
            Whether to write the fitted `equation` above the curve.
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
        >>> stamps = fr.datasets.load("stamps")
        >>> ax = fr.ols("cents ~ year", stamps).plot_fit(bands=False, label="Line")
        >>> ax = fr.ols("cents ~ poly(year, 2)", stamps).plot_fit(bands=False, ax=ax)
        >>> [text.get_text() for text in ax.get_legend().get_texts()]
        ['Line', 'cents ~ poly(year, 2)']
        """
        from formulareg.plots.fit import Options, plot_fit

        options = Options(scale, alpha, points, bands, color, label, equation)
        return plot_fit(self._fit, x, by, at, mark, options, ax)

    def plot_residuals(self, x: Any = None, *, labels: int = 3, ax: "Axes | None" = None) -> "Axes":
        """Draw the residuals against the fitted values or a column, with their trend.

        Weighted residuals are put on one scale. Those of `glm` are quantile residuals, or
        Pearson's for a quasi family.

        Parameters
        ----------
        x : str, Series or array, optional
            Any column of the data or level of its index, whether or not the formula has it.
        labels : int
            How many of the largest residuals to name.
        ax : Axes, optional
            Where to draw. By default, in a new figure.

        Examples
        --------
        >>> import formulareg as fr
        >>> model = fr.ols("wage ~ education", fr.datasets.load("wages"))
        >>> model.plot_residuals("age").get_xlabel()
        'age'
        """
        from formulareg.plots.residuals import plot_residuals

        return plot_residuals(self._fit, x, labels, ax)

    def plot_emmeans(
        self,
        factor: OneOrMore,
        by: OneOrMore | None = None,
        *,
        at: Mapping[str, Any] | None = None,
        weights: str = "equal",
        back_transform: str | None = None,
        scale: str = "response",
        offset: float | None = None,
        alpha: float = 0.05,
        ax: "Axes | None" = None,
    ) -> "Axes":
        """Draw the adjusted means of `emmeans`, whose options these are, with their intervals.

        The first factor lies along x. Each level of `by`, or of further factors, has a line.

        Examples
        --------
        >>> import formulareg as fr
        >>> model = fr.ols("body_mass_g ~ species * sex", fr.datasets.load("penguins"))
        >>> ax = model.plot_emmeans("species", by="sex")
        >>> [label.get_text() for label in ax.get_xticklabels()]
        ['Adelie', 'Chinstrap', 'Gentoo']
        """
        from formulareg.plots.means import plot_emmeans

        means = AdjustedMeans.of(self._fit, factor, by, at, weights, scale, back_transform)
        return plot_emmeans(means, offset, alpha, ax)

    def plot_coefficients(
        self,
        *,
        terms: OneOrMore | None = None,
        along: str | None = None,
        alpha: float = 0.05,
        ax: "Axes | None" = None,
    ) -> "Axes":
        """Draw coefficients with their intervals; for a log or logit link, as ratios.

        Parameters
        ----------
        terms : str or list of str, optional
            Terms or coefficients. By default, all but the intercept.
        along : str, optional
            For an event study, the column of periods, as in ``C(period, ref=-1):treated``. They
            lie in order along x, with the baseline at no effect. `terms` is then by default the
            highest interaction that holds them.
        alpha : float
            The intervals' level is 1 − `alpha`.
        ax : Axes, optional
            Where to draw. By default, in a new figure.

        Examples
        --------
        >>> import formulareg as fr
        >>> ax = fr.ols("wage ~ sex + age", fr.datasets.load("wages")).plot_coefficients()
        >>> [label.get_text() for label in ax.get_yticklabels()]
        ['sex[T.male]', 'age']
        """
        from formulareg.plots.coefficients import plot_coefficients
        from formulareg.plots.event_study import plot_event_study

        if along is not None:
            return plot_event_study(self._fit, along, terms, alpha, ax)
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
        from formulareg.plots.diagnostics import plot_influence

        return plot_influence(self._fit, labels, ax)
