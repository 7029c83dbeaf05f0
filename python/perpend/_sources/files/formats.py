"""Tells the format of a file from its first bytes, or failing that from its name."""

import re
from typing import Literal, TypeAlias

from perpend._base.errors import InputError
from perpend._sources.files.source import StampedFile

Format: TypeAlias = Literal["text", "Parquet", "Excel", "Stata", "SPSS"]

_ZIP, _OLE = rb"PK\x03\x04", rb"\xd0\xcf\x11\xe0"
_SIGNATURES: dict[Format, bytes] = {
    # The fifth byte opens the first page's header, and cannot be part of a column's name.
    "Parquet": rb"PAR1\x15",
    # Before Stata 13, a file starts with its version, its byte order and a 1.
    "Stata": rb"<stata_dta>|[\x68-\x73][\x01\x02]\x01",
    "SPSS": rb"\$FL[23]@\(#\)",
    "Excel": _ZIP + rb"(?s:.{26})(\[Content_Types\]|_rels/|docProps/|xl/|mimetype)",
}
_SUFFIXES: dict[Format, tuple[str, ...]] = {
    "Parquet": (".parquet", ".pq"),
    "Stata": (".dta",),
    "SPSS": (".sav", ".zsav"),
    "Excel": (".xlsx", ".xlsm", ".xlsb", ".xls", ".ods"),
}
_COMPRESSION = r"(\.(gz|bz2|zst))?$"

#: The formats that are not read, each with a pattern for its names and one for its first bytes.
_UNREAD: dict[str, tuple[str, bytes | None]] = {
    "a document": ("pdf|docx?|odt|pptx?|numbers", rb"%PDF-"),
    "an archive": ("zip|7z|rar|tar|tgz", _ZIP + rb"|7z\xbc\xaf|Rar!\x1a"),
    "compressed with xz or LZ4": ("xz|lzma|lz4", rb"\xfd7zXZ|\x04\x22\x4d\x18"),
    "an Arrow or Feather file": ("feather|arrows?|ipc", rb"ARROW1\0"),
    "a JSON file": ("json|jsonl|ndjson", None),
    "an HTML or XML file": ("html?|xml", rb"(?i:(\xef\xbb\xbf)?\s*<(\?xml|!doctype|html|table))"),
    "a SAS file": ("sas7bdat|xpt", None),
    "a portable SPSS file": ("por", None),
    "an R file": ("rds|rda|rdata", None),
    "an HDF5, NetCDF or MATLAB file": ("h5|hdf5?|nc", rb"\x89HDF|MATLAB \d\.\d MAT"),
    "a NumPy file or a pickle": ("npy|npz|pkl|pickle", rb"\x93NUMPY"),
    "an ORC or Avro file": ("orc|avro", rb"Obj\x01"),
    "a database": ("sqlite3?|duckdb|mdb|accdb|dbf", rb"SQLite format 3\0"),
}


def format_of(file: StampedFile) -> Format:
    """The format of a file that can be read. Any other is an error that names it."""
    with open(file.path, "rb") as stream:
        start = stream.read(64)
    name = file.name.lower()
    for description, (suffixes, _) in _UNREAD.items():
        if re.search(rf"\.({suffixes}){_COMPRESSION}", name):
            raise _unread(file, description)
    for found, signature in _SIGNATURES.items():
        if re.match(signature, start):
            return found
    if re.match(_OLE, start) or (re.match(_ZIP, start) and name.endswith(_SUFFIXES["Excel"])):
        return "Excel"
    for description, (_, unread_signature) in _UNREAD.items():
        if unread_signature and re.match(unread_signature, start):
            raise _unread(file, description)
    for found, endings in _SUFFIXES.items():
        # Many programs export tab-separated text under the name .xls.
        if name.endswith(endings) and not name.endswith(".xls"):
            if not start:
                raise InputError(f"{file.name} is empty: save it again")
            return found
        if (unpacked := re.sub(_COMPRESSION, "", name)) != name and unpacked.endswith(endings):
            raise InputError(f"{file.name} is a compressed {found} file: decompress it first")
    return "text"


def _unread(file: StampedFile, description: str) -> InputError:
    return InputError(
        f"{file.name} is {description}, and that format is not read: save the table as CSV, TSV, "
        "Parquet, Excel, Stata or SPSS"
    )
