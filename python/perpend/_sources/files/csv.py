"""CSV, TSV and other delimited text files."""

from collections.abc import Sequence

from perpend._sources.files.csv_file import CsvFile
from perpend._sources.files.options import File
from perpend._sources.files.source import StampedFile
from perpend._sources.files.text_source import TextSource


class CsvSource(TextSource):
    """Each file has its own delimiter and layout."""

    def __init__(self, files: Sequence[StampedFile], options: File) -> None:
        super().__init__(files, [CsvFile(file, options) for file in files], options)
