"""One view of every kind of table: named columns of equal length."""

import copy
import sys
from collections import Counter
from collections.abc import Collection, Iterable, Mapping, Sized
from typing import Any

import numpy as np

from perpend._base.arrays import Floats
from perpend._base.errors import InputError
from perpend._data.native import is_dask, library_of, table_column
from perpend._data.places import ColumnError
from perpend._data.sparse import is_sparse

# A table that can be edited in place is copied for later look-ups of labels, within these sizes.
_CELLS_COPIED_WHOLE = 2**17
_LABEL_CELLS_COPIED = 2**22
_FLOAT64 = np.dtype(np.float64)


class Frame:
    """Named columns, and the pandas index that every vector paired with them must share."""

    def __init__(self, native: Any, keys: Collection[Any], n_rows: int, index: Any = None) -> None:
        self.names = tuple(map(str, keys))
        self._keys = tuple(keys)
        self._positions = dict(zip(self.names, range(len(keys)), strict=True))
        if len(self._positions) < len(keys):
            check_distinct(self.names, "the table")
        self.native = native
        self.n_rows = n_rows
        self.index = index
        #: Vectors from the caller's variables, which a formula uses as columns.
        self.extra: dict[str, Any] = {}

    @property
    def index_levels(self) -> tuple[str, ...]:
        """The named levels of the pandas index. They serve as columns that a dot skips."""
        names = () if self.index is None else self.index.names
        return tuple(
            name for name in names if isinstance(name, str) and name not in self._positions
        )

    def __contains__(self, name: str) -> bool:
        return name in self._positions or name in self.extra or name in self.index_levels

    def __getitem__(self, name: str) -> Any:
        if name in self._positions:
            if library_of(self.native) == "pyarrow":
                return table_column(self.native, name)
            return self.native[self._keys[self._positions[name]]]
        if name in self.extra:
            return self.extra[name]
        if (count := self.index_levels.count(name)) > 1:
            raise InputError(f"the index has {count} levels named {name!r}: rename all but one")
        if count:
            return self.index.get_level_values(name).to_series(index=self.index)
        raise ColumnError(name, (*self.names, *self.index_levels))

    def floats(self, name: str) -> Floats | None:
        """A column of type float64 in place, or else None. Such a column needs no checks."""
        position, native = self._positions.get(name), self.native
        if position is None:
            return None
        is_polars = library_of(native) == "polars"
        return _plain_floats(native.to_series(position) if is_polars else self[name])

    def pair(self, values: Any, name: str) -> Any:
        """Return a vector after checking its length and index, or return the column of a name."""
        if isinstance(values, str):
            if not self.names and values not in self:
                raise InputError(
                    f"{name} is the name {values!r}, but there is no table to look it up in: "
                    "pass the values themselves"
                )
            return self[values]
        if is_dask(values):
            values = values.compute()
        elif is_sparse(values) and values.shape[1:] in ((), (1,)):
            values = values.toarray()
        elif type(values).__module__.startswith("narwhals."):
            # The wrapper hides a pandas index, and the order of levels.
            values = values.to_native()
        if (other := as_frame(values, name)) is not None and len(other.names) == 1:
            values = other[other.names[0]]
        try:
            length = len(values)
        except TypeError:
            kind = type(values).__name__
            raise TypeError(f"{name} must be a vector or a column name, not {kind}") from None
        if length != self.n_rows:
            raise InputError(
                f"{name} has {length} rows, but the other data have {self.n_rows}: "
                "give one value for each row"
            )
        index = getattr(values, "index", None) if library_of(values) == "pandas" else None
        if self.index is None:
            self.index = index
        elif index is not None and not index.equals(self.index):
            raise InputError(
                f"{name} has a pandas index that differs from that of the other data, so its "
                "rows cannot be paired with theirs: align it with .reindex() or .loc, or pass "
                ".to_numpy() to pair the rows by position"
            )
        return values

    def snapshot(self) -> "Frame":
        """The columns as they are now, whatever the caller does to the table later."""
        native, library = self.native, library_of(self.native)
        if library == "polars":
            native = native.clone()
        elif library == "pandas" and int(sys.modules["pandas"].__version__.split(".")[0]) >= 3:
            native = native.copy(deep=False)
        elif library != "pyarrow":
            native = self._copy_labels()
            return Frame(native, native, self.n_rows, self.index)
        return Frame(native, self._keys, self.n_rows, self.index)

    def _copy_labels(self) -> dict[str, Any]:
        """Copy all columns of a small table, and of a large one those that could be labels."""
        names = list(self.names)
        if self.n_rows * len(names) > _CELLS_COPIED_WHOLE:
            names = [name for name in names if "float" not in str(getattr(self[name], "dtype", ""))]
            del names[_LABEL_CELLS_COPIED // self.n_rows :]
        return {name: copy.copy(self[name]) for name in names}


def as_frame(data: Any, name: str) -> Frame | None:
    """View a table as a `Frame`, or give None for anything else."""
    if isinstance(data, np.ndarray):
        return Frame(data, data.dtype.names, len(data)) if data.dtype.names and data.ndim else None
    if isinstance(data, Mapping):
        # A sparse array in the DOK format is a dict.
        return None if is_sparse(data) else _from_mapping(data, name)
    library = library_of(data)
    if library == "pyarrow":
        return Frame(data, data.column_names, len(data)) if hasattr(data, "column_names") else None
    if library == "pandas":
        is_table = isinstance(data, sys.modules["pandas"].DataFrame)
        return Frame(data, data.columns.tolist(), len(data), data.index) if is_table else None
    if library == "polars" and isinstance(data, sys.modules["polars"].DataFrame):
        return Frame(data, data.columns, len(data))
    if not hasattr(type(data), "columns") and not hasattr(data, "__narwhals_dataframe__"):
        return None
    import narwhals

    table = narwhals.from_native(data, pass_through=True)
    if not isinstance(table, narwhals.DataFrame):
        raise TypeError(f"{name} is a {type(data).__name__}: collect it into a table in memory")
    native = table.to_native()
    return as_frame(native if library_of(native) else table.to_arrow(), name)


def as_new_frame(new: Any) -> Frame | None:
    """View rows to predict as a `Frame`: a table, a single record, or a list of records."""
    is_series = library_of(new) == "pandas" and isinstance(new, sys.modules["pandas"].Series)
    if is_series and new.index.inferred_type == "string":
        check_distinct(new.index, "new")
        new = new.to_dict()
    if isinstance(new, list) and new and all(isinstance(row, Mapping) for row in new):
        keys = dict.fromkeys(key for row in new for key in row)
        new = {key: [row.get(key) for row in new] for key in keys}
    if isinstance(new, Mapping) and not is_sparse(new):
        single = {k for k, v in new.items() if not np.iterable(v) or isinstance(v, str | bytes)}
        lengths = (len(v) for k, v in new.items() if k not in single and isinstance(v, Sized))
        n_rows = next(lengths, 1)
        new = {key: [value] * n_rows if key in single else value for key, value in new.items()}
    return as_frame(new, "new")


def check_distinct(names: Iterable[str], owner: str) -> None:
    """Refuse repeated column names."""
    if len(set(names := list(names))) == len(names):
        return
    for name, count in Counter(names).items():
        if count > 1:
            raise InputError(f"{owner} has {count} columns named {name!r}: rename all but one")


def _plain_floats(values: Any) -> Floats | None:
    library = library_of(values)
    if library == "polars":
        is_plain = type(getattr(values, "dtype", None)) is sys.modules["polars"].Float64
    else:
        is_known = library == "pandas" or type(values) is np.ndarray
        is_plain = is_known and values.ndim == 1 and values.dtype is _FLOAT64
    return None if not is_plain else values.to_numpy() if library else values


def _from_mapping(data: Mapping[Any, Any], name: str) -> Frame:
    for key, values in data.items():
        is_sized = hasattr(values, "__len__") and np.iterable(values)
        if not is_sized or isinstance(values, str | bytes | Mapping):
            kind = type(values).__name__
            raise TypeError(f"column {key!r} of {name} must be a vector, not {kind}")
    frame = Frame(data, data, len(next(iter(data.values()), ())))
    frame.native = {key: frame.pair(values, f"column {key!r}") for key, values in data.items()}
    return frame
