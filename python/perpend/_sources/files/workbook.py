"""Opens a workbook with python-calamine, and chooses its sheet."""

from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any, NamedTuple

from perpend._base.errors import InputError
from perpend._data.number_text import looks_numeric
from perpend._sources.files.engine import library
from perpend._sources.files.options import advice
from perpend._sources.files.source import StampedFile


class Sheet(NamedTuple):
    """The cells of a sheet, from its first used row and column. An empty cell is ""."""

    name: str
    #: The sheet's row, from 0, of `rows[0]`.
    first_row: int
    rows: list[list[Any]]


def read_sheet(file: StampedFile, choice: str | int | None) -> Sheet:
    """The sheet with this name or position, or else the only visible sheet that holds data."""
    with _opened(file) as book:
        names = book.sheet_names
        if choice is None:
            return _only_sheet(book, file.name)
        if choice in names or choice in range(len(names)):
            return _loaded(book, choice if isinstance(choice, str) else names[choice])
    raise InputError(
        f"{file.name} has no sheet {choice!r}: its sheets are {', '.join(map(repr, names))}"
    )


def _only_sheet(book: Any, file_name: str) -> Sheet:
    calamine = library("python_calamine")
    worksheets = [s for s in book.sheets_metadata if s.typ == calamine.SheetTypeEnum.WorkSheet]
    visible = (s.name for s in worksheets if s.visible == calamine.SheetVisibleEnum.Visible)
    filled = [sheet for name in visible if (sheet := _loaded(book, name)).rows]
    # A sheet without numbers is a cover or a page of notes, unless all the sheets are such.
    candidates = [sheet for sheet in filled if _has_numbers(sheet)] or filled
    if not candidates:
        raise InputError(f"{file_name} is empty: none of its visible sheets has a cell")
    if len(candidates) > 1:
        raise InputError(
            f"{file_name} has data in the sheets {', '.join(repr(s.name) for s in candidates)}: "
            f"choose one, as with {advice('sheet', candidates[0].name)}"
        )
    return candidates[0]


def _has_numbers(sheet: Sheet) -> bool:
    cells = (cell for row in sheet.rows[1:] for cell in row if cell != "")
    return any(
        looks_numeric(cell) if isinstance(cell, str) else isinstance(cell, int | float)
        for cell in cells
    )


def _loaded(book: Any, name: str) -> Sheet:
    sheet = book.get_sheet_by_name(name, load_merged_cells=False)
    return Sheet(name, sheet.start[0] if sheet.start else 0, sheet.to_python(preserve_errors=True))


@contextmanager
def _opened(file: StampedFile) -> Iterator[Any]:
    calamine = library("python_calamine")
    try:
        # Given a path, calamine would trust its suffix.
        with open(file.path, "rb") as stream:
            yield calamine.CalamineWorkbook.from_filelike(stream)
    except calamine.PasswordError as error:
        raise InputError(f"{file.name} has a password: save it without one") from error
    except BaseException as error:
        if "Cell limit" in str(error):
            raise InputError(
                f"a sheet of {file.name} spans more than 100 million cells: delete any stray cell "
                "far from the table, or save the table as CSV"
            ) from error
        # A Rust panic is a BaseException whose class cannot be imported.
        if isinstance(error, calamine.CalamineError) or type(error).__name__ == "PanicException":
            raise InputError(
                f"{file.name} cannot be read as a workbook: it is cut short, has a password, or is "
                f"another kind of document ({error})"
            ) from error
        raise
