"""The labelled table in which results are returned."""

from __future__ import annotations

import io
import os
import re
from collections.abc import Mapping, Sequence
from typing import TYPE_CHECKING, Any, TypeAlias

import numpy as np

from perpend._base.checks import flag
from perpend._base.errors import InputError
from perpend._base.wording import suggestion
from perpend._table import row_labels

if TYPE_CHECKING:
    import pandas
    import polars
    from numpy.typing import ArrayLike, NDArray

Index: TypeAlias = "Sequence[str | int] | NDArray[Any]"

_KINDS = ("number", "rough", "p", "level", "formatted")
#: The most rows that are printed. Named rows, such as coefficients, get more than rows of data.
_MOST_NAMED_ROWS, _MOST_ROWS = 200, 60
_LATEX_LABEL = re.compile(r"[\w:.+/ -]*", re.ASCII)


class Table:
    """Named columns of equal length, with a label for each row.

    Printing a long table leaves out its middle rows. The ``to_`` methods export every row.

    Parameters
    ----------
    columns
        Vectors of numbers, booleans or text, by name. Arrays are held as read-only views, not
        copied.
    index
        The row labels. A range, an array or a pandas index is not copied.
    index_name
        The heading over the row labels. A pandas index brings its own.
    title, notes
        A line above the table, and remarks below it.
    kinds
        How columns are printed, by name: ``"number"`` to six digits, ``"rough"`` to four, ``"p"``
        for p-values, ``"level"`` as they would be typed, or ``"formatted"`` for text such as
        ``"(0.23)"`` that lines up as numbers do.
        The default is ``"p"`` for a column named ``p``, and otherwise ``"number"``.
    footer
        How many of the last rows are set off by a rule.
    blanks
        Flags for the cells of some columns, by name, that do not apply. They print as nothing.
    label
        The key by which LaTeX refers to the table, which must have a title.
    """

    __slots__ = (
        "_blanks",
        "_columns",
        "_footer",
        "_index",
        "_index_name",
        "_kinds",
        "_label",
        "_labels",
        "_notes",
        "_title",
    )

    def __init__(
        self,
        columns: Mapping[str, ArrayLike],
        *,
        index: Index | pandas.Index[Any],
        index_name: str = "",
        title: str = "",
        notes: Sequence[str] = (),
        kinds: Mapping[str, str] | None = None,
        footer: int = 0,
        blanks: Mapping[str, ArrayLike] | None = None,
        label: str = "",
    ) -> None:
        self._index = _frozen_index(index)
        self._labels: Index | None = self._index
        if row_labels.is_pandas_index(index):
            self._labels = None
            index_name = index_name or ("" if self._index.name is None else str(self._index.name))
        self._columns = {name: _read_only(values) for name, values in columns.items()}
        self._index_name = index_name
        self._title = title
        self._notes = (notes,) if isinstance(notes, str) else tuple(notes)
        self._kinds = dict(kinds or {})
        self._footer = footer
        self._blanks = {name: _read_only(flags) for name, flags in (blanks or {}).items()}
        self._label = label
        if label and not (title and _LATEX_LABEL.fullmatch(label)):
            raise InputError(
                f"label is {label!r}, but needs a caption to refer to, and may hold only letters, "
                "digits and the signs : . + / _ -"
            )
        if not self._blanks.keys() <= self._columns.keys():
            raise InputError("blanks must map column names to a flag for each row")
        if not 0 <= footer <= len(index):
            raise InputError(f"footer is {footer}, but must count from 0 to {len(index)} rows")
        for name, values in (*self._columns.items(), *self._blanks.items()):
            if values.shape != (len(index),):
                raise InputError(
                    f"column {name!r} has shape {values.shape}, but index has {len(index)} labels: "
                    "give one value for each label"
                )
        for name, kind in self._kinds.items():
            if name not in self._columns or kind not in _KINDS:
                raise InputError(
                    f"kinds has {name!r}: {kind!r}, but must map column names to one of {_KINDS}"
                )

    @property
    def index(self) -> Index:
        """The row labels: a tuple, a range or a read-only array. A MultiIndex gives tuples."""
        if self._labels is None:
            self._labels = _read_only(row_labels.as_array(self._index))
        return self._labels

    @property
    def index_name(self) -> str:
        """The heading over the row labels."""
        return self._index_name

    @property
    def columns(self) -> tuple[str, ...]:
        """The names of the columns."""
        return tuple(self._columns)

    @property
    def title(self) -> str:
        """The line printed above the table."""
        return self._title

    @property
    def label(self) -> str:
        """The key by which LaTeX refers to the table."""
        return self._label

    @property
    def notes(self) -> tuple[str, ...]:
        """The remarks printed below the table."""
        return self._notes

    @property
    def kinds(self) -> dict[str, str]:
        """How each column is printed."""
        return {name: "p" if name == "p" else "number" for name in self._columns} | self._kinds

    @property
    def footer(self) -> int:
        """How many of the last rows are set off by a rule."""
        return self._footer

    def __len__(self) -> int:
        return len(self._index)

    def __contains__(self, name: object) -> bool:
        return name in self._columns

    # Without this, a loop would ask for the columns 0, 1, ... and fail with a puzzling KeyError.
    __iter__ = None

    def __getitem__(self, name: str) -> NDArray[Any]:
        if name in self._columns:
            return self._columns[name]
        hint = suggestion(str(name), self.columns, "the columns")
        raise KeyError(f"the table has no column {name!r}: {hint}")

    def __getstate__(self) -> dict[str, Any]:
        slots = (slot for slot in Table.__slots__ if slot != "_labels")
        return {slot.removeprefix("_"): getattr(self, slot) for slot in slots}

    def __setstate__(self, state: dict[str, Any]) -> None:
        # Unpickled arrays are writeable, so they pass through the constructor again.
        Table.__init__(self, **state)

    def __repr__(self) -> str:
        from perpend._table.text import table_text

        return table_text(self, max_rows=self._most_shown())

    def _repr_html_(self) -> str:
        from perpend._table.html import TABLE_STYLE, table_html

        return f"<style>{TABLE_STYLE}</style>\n{table_html(self, max_rows=self._most_shown())}"

    def to_pandas(self) -> pandas.DataFrame:
        """Return a copy as a pandas frame, with the row labels as its index."""
        import pandas

        if row_labels.is_pandas_index(self._index):
            index = self._index.copy()
        else:
            index = pandas.Index(self._index, name=self._index_name or None, copy=True)
        return pandas.DataFrame(self._columns, index=index, copy=True)

    def to_polars(self) -> polars.DataFrame:
        """Return a polars frame whose first columns hold the row labels, one for each level."""
        import polars

        return polars.DataFrame(
            [
                polars.Series(name, _polars_values(values), strict=False)
                for name, values in self._with_labels().items()
            ]
        )

    def to_markdown(self) -> str:
        """Return the table as GitHub-flavoured Markdown, with numbers rounded as in print."""
        from perpend._table.markdown import table_markdown

        return table_markdown(self)

    def to_latex(self, *, dcolumn: bool = False) -> str:
        """Return the table as LaTeX that needs the ``booktabs`` package.

        Decimal points line up where two columns meet. With ``dcolumn=True`` that package lines
        them up, and each number is one cell, which is easier to edit.
        """
        from perpend._table.latex import table_latex

        return table_latex(self, flag("dcolumn", dcolumn))

    def to_csv(self, path: str | os.PathLike[str] | None = None) -> str | None:
        """Write the table as CSV, with numbers at full precision and NaN as an empty field.

        Text that a spreadsheet would run as a formula, or misread as a negative number,
        gets a leading apostrophe.

        Parameters
        ----------
        path
            The file to write, in UTF-8, whole or not at all. Without it, the text is returned.
        """
        from perpend._base.atomic_write import atomic_write
        from perpend._table.csv import write_csv

        columns = self._with_labels()
        if path is None:
            text = io.StringIO()
            write_csv(columns, text.write)
            return text.getvalue()
        with atomic_write(path) as stream:
            write_csv(columns, lambda lines: stream.write(lines.encode()))
        return None

    def to_dict(self) -> dict[str, Any]:
        """Return ``title``, ``index_name``, ``index``, ``columns`` and ``notes`` as plain data.

        ``columns`` maps each name to a list. NaN and infinity, which JSON lacks, become None.
        """
        from perpend._table.json import json_ready

        first, *others = row_labels.label_levels(self._index)
        return {
            "title": self._title,
            "index_name": self._index_name,
            "index": json_ready(list(zip(first, *others, strict=True)) if others else first),
            "columns": json_ready(self._columns),
            "notes": list(self._notes),
        }

    def _most_shown(self) -> int:
        return _MOST_NAMED_ROWS if isinstance(self._index, tuple) else _MOST_ROWS

    def _with_labels(self) -> dict[str, Index]:
        """The columns after each level of the row labels, for formats that have no index."""
        names, labels = row_labels.level_names(self._index, self._index_name), dict[str, Index]()
        for level, values in enumerate(row_labels.label_levels(self._index)):
            heading = names[level] or ("index" if len(names) == 1 else f"level_{level}")
            while heading in self._columns or heading in labels:
                heading += "_"
            labels[heading] = values
        return {**labels, **self._columns}


def _read_only(values: ArrayLike) -> NDArray[Any]:
    array = np.asarray(values)
    if array.dtype.kind == "U" and isinstance(values, list | tuple):
        # NumPy turns the numbers in a mixed list into text.
        is_mixed = not all(isinstance(value, str) for value in values)
        array = np.array(values, dtype=object) if is_mixed else array
    view = array.view()
    view.setflags(write=False)
    return view


def _frozen_index(index: Any) -> Any:
    if row_labels.is_pandas_index(index):
        # The copy shares the labels, which cannot change, but not their names, which can.
        return index.copy()
    if isinstance(index, np.ndarray):
        return _read_only(index)
    return index if isinstance(index, range) else tuple(index)


def _polars_values(values: Index) -> Index:
    """polars keeps an array of objects opaque, but finds the type of a list."""
    is_opaque = isinstance(values, np.ndarray) and values.dtype == object
    return list(values) if is_opaque else values
