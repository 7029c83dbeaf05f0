"""The members of `Fit` that answer questions in terms of the variables."""

from typing import Any, Literal

from perpend._api.fit_rows import FitRows
from perpend._table.table import Table


class FitAnswers(FitRows):
    """A fit's adjusted means, comparisons, slopes and functions of the coefficients.

    All follow the fit's covariance. What is not estimable is NaN, and the table's notes say why.
    """

    def means(self, variable: Any, by: Any = None, at: Any = None, level: float = 0.95) -> Table:
        """Return the adjusted mean at each level of a variable, with ``se`` and an interval.

        Numeric variables are held at their means, and other categories are averaged evenly.
        Absorbed effects are averaged over the rows.

        Parameters
        ----------
        variable
            The name of a category, or a list of names for each combination of their levels.
        by
            One or more variables whose levels get means of their own, and a column each.
        at
            A value or a list of values by variable, in place of its mean or of all its levels.
        level
            The coverage of each interval.
        """
        from perpend._inference.margins.tables import means

        return means(self._estimate, self._covariance, variable, by, at, level)

    def pairwise(
        self,
        variable: Any,
        by: Any = None,
        at: Any = None,
        adjust: Literal["tukey", "dunnett", "holm", "bonferroni", "none"] = "tukey",
        control: Any = None,
        level: float = 0.95,
    ) -> Table:
        """Compare adjusted means, as the later level less the earlier, with adjusted ``p``.

        Parameters
        ----------
        variable, by, at
            As for `means`. Each level of `by` is a family of its own.
        adjust
            How p-values and intervals allow for the size of a family. Holm's method has no
            intervals, and gives Bonferroni's.
        control
            A level to take from each of the others. Dunnett's method then replaces Tukey's.
        level
            The probability that all the intervals of a family hold.
        """
        from perpend._inference.margins.tables import pairwise

        return pairwise(self._estimate, self._covariance, variable, by, at, adjust, control, level)

    def slopes(self, variable: str, by: Any = None, at: Any = None, level: float = 0.95) -> Table:
        """Return the derivative in a variable through all its terms, averaged over the rows.

        Parameters
        ----------
        variable
            The name of a numeric variable.
        by
            One or more categories. Each level is averaged over its own rows.
        at
            A value or a list of values by variable. Each is set in every row, and gives a slope.
        level
            The coverage of each interval.
        """
        from perpend._inference.margins.tables import slopes

        return slopes(self._estimate, self._covariance, variable, by, at, level)

    def delta(self, functions: str | list[str], level: float = 0.95) -> Table:
        """Estimate nonlinear functions of the coefficients, with the columns of `contrast`.

        Parameters
        ----------
        functions
            Text such as ``"-x / (2 * I(x**2))"`` or ``"exp(a) - 1, a / b"``. It may hold numbers,
            ``+ - * / **`` and functions such as ``exp``, ``log`` and ``sqrt``, and is never run.
        level
            The coverage of the intervals.
        """
        from perpend._inference.delta import delta

        return delta(self._estimate, self._covariance, functions, level)
