"""Delimiters and quotes.

pyarrow takes a stray quote for the start of a long field, and Python's `csv` has a global limit on
a field's length. Neither splits at runs of blanks. So these patterns judge whatever is not plain.
"""

import re
from collections import Counter
from collections.abc import Iterator, Sequence
from itertools import islice

from perpend._data.number_text import looks_numeric
from perpend._sources.files.fields import tidied
from perpend._sources.files.layout import Record

#: The delimiter that stands for any run of spaces and tabs.
BLANKS = " "
#: In order of preference. Commas come late because they also occur in numbers and in prose.
_DELIMITERS = "\t;,|"
_INSIDE_QUOTES = '[^"]*+(?:""[^"]*+)*+'


class QuoteError(Exception):
    """A record has a misplaced or unclosed quote. The argument is its line, from 0."""


class Syntax:
    """Splits text whose lines all end in a line feed."""

    def __init__(self, delimiter: str) -> None:
        self.delimiter = delimiter
        if delimiter == BLANKS:
            stop, padding = r" \t", r"[ \t]*+"
            between = r"[ \t]++(?!\n)"
        else:
            between = stop = re.escape(delimiter)
            padding = " *+" if delimiter == "\t" else r"[ \t]*+"
        field = rf'{padding}(?:"({_INSIDE_QUOTES})"|(?!")([^{stop}\n]*+))'
        after = between if delimiter == BLANKS else padding + between
        # Most files need few of these patterns, so `re` compiles each when it is first used.
        self._field = rf"{field}(?:{after}|{padding}(\n))"
        # Groups inside a possessive repeat can make `re` fail, so these capture nothing.
        bare = rf'{padding}(?:"{_INSIDE_QUOTES}"|(?!")[^{stop}\n]*+)'
        self._records = rf"(?:(?:{bare}{after})*+{bare}{padding}\n)*+"
        self._open_record = rf'(?:{bare}{after})*+{padding}"{_INSIDE_QUOTES}\Z'
        self._plain = rf'[^"]*+(?:(?<![^{stop}\n])"{_INSIDE_QUOTES}"(?=[{stop}\n])[^"]*+)*+'
        self._empty_row = rf'\n(?:[^\S\n]|[{stop}"])++\n'

    def records(self, text: str, line: int = 0, *, strict: bool = True) -> Iterator[Record]:
        """Yield the rows that are not empty. Unless `strict`, a misplaced quote is plain text."""
        start = 0
        while start < len(text):
            stop = text.index("\n", start) + 1
            row, is_quoted, n_lines = text[start:stop], False, 1
            fields = row.split(None if self.delimiter == BLANKS else self.delimiter)
            if '"' in row:
                if found := self._quoted_record(text, start):
                    fields, stop = found
                    is_quoted, n_lines = row.lstrip().startswith('"'), text.count("\n", start, stop)
                elif strict:
                    raise QuoteError(line)
                elif re.compile(self._open_record).match(text, start):
                    return
            fields = list(map(str.strip if text.isascii() else tidied, fields))
            if any(fields):
                yield Record(line, line + n_lines, fields, is_quoted)
            start, line = stop, line + n_lines

    def cut(self, text: str) -> tuple[int, bool]:
        """Where the last whole record ends, and whether all quotes before that are plain ones."""
        end = text.rfind("\n") + 1
        if '"' not in text or re.compile(self._plain).fullmatch(text, 0, end):
            return end, True
        records = re.match(self._records, text)
        stop = records.end() if records else 0
        if not re.compile(self._open_record).match(text, stop, end):
            return end, False
        return stop, re.compile(self._plain).fullmatch(text, 0, stop) is not None

    def single_spaced(self, text: str) -> str | None:
        """The text with one delimiter between fields, or None if quotes are in the way."""
        if self.delimiter != BLANKS:
            return text
        if '"' not in text:
            return "\n".join([" ".join(line.split()) for line in text.split("\n")])
        is_single = not any(run in "\n" + text for run in ("  ", "\t", "\n ", " \n"))
        return text if is_single else None

    def has_empty_row(self, text: str) -> bool:
        """Whether a line holds only blanks, delimiters or quotes, and at least one of them."""
        return re.search(self._empty_row, "\n" + text) is not None

    def _quoted_record(self, text: str, start: int) -> tuple[list[str], int] | None:
        fields, pattern = [], re.compile(self._field)
        while found := pattern.match(text, start):
            quoted, bare, ending = found.groups()
            fields.append(bare if quoted is None else quoted.replace('""', '"'))
            start = found.end()
            if ending:
                return fields, start
        return None


def split_head(
    text: str, line: int, delimiter: str | None, n_records: int
) -> tuple[Syntax, list[Record]]:
    """Split the first lines of a file, at the delimiter that they agree on if none is given."""

    def split(delimiter: str) -> list[Record]:
        return list(islice(Syntax(delimiter).records(text, line, strict=False), n_records))

    if delimiter:
        return Syntax(delimiter), split(delimiter)
    unquoted = re.sub(r'(?<![^\s,;|])"[^"\n]*"', "", text) if '"' in text else text
    splits = {each: split(each) for each in _DELIMITERS if each in unquoted}
    best = max(splits, key=lambda each: len(_agreeing(splits[each])), default=",")
    delimited = _agreeing(splits.get(best, ()))
    if " " in unquoted and _is_aligned(aligned := split(BLANKS), delimited):
        return Syntax(BLANKS), aligned
    return (Syntax(best), splits[best]) if delimited else (Syntax(","), split(","))


def _agreeing(records: Sequence[Record]) -> list[Record]:
    """The rows that have the commonest number of fields above one."""
    widths = Counter(len(record.fields) for record in records if len(record.fields) > 1)
    width = max(widths, key=widths.__getitem__, default=0)
    return [record for record in records if len(record.fields) == width]


def _is_aligned(records: Sequence[Record], delimited: Sequence[Record]) -> bool:
    """Whether blanks split the lines into a table, and do so better than a delimiter does."""
    rows = _agreeing(records)
    if 2 * len(rows) <= len(records):
        return False
    width = len(rows[0].fields)
    # A header has a field less above row names, and a field more if it starts with #.
    spare = {len(row.fields) - width for row in records if row.extent > 1 and not row.has_values}
    if 2 * len(delimited) < len(rows):
        return bool(spare & {-1, 0, 1}) and any(record.has_values for record in rows)
    if len(rows) + 1 < len(delimited) or not spare & {0, 1}:
        return False
    # Labels hold spaces too, so only numbers that the delimiter leaves joined are evidence.
    joined = [field for field in delimited[len(delimited) // 2].fields if " " in field]
    return any(all(map(looks_numeric, f.split())) and not looks_numeric(f) for f in joined)
