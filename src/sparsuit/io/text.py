"""Text files and worksheets, as records of cells."""

import csv
import io
import itertools
from collections.abc import Iterator
from pathlib import Path
from typing import NamedTuple, TextIO

import charset_normalizer

from sparsuit.io.table import check_fits

Record = tuple[int, list[str]]
_HEAD_LINES = 60


class Text(NamedTuple):
    """A file, which is opened afresh for each pass so that it need never be in memory; or the text itself."""

    source: Path | str
    encoding: str = "utf-8"

    def open(self) -> TextIO:
        if isinstance(self.source, str):
            return io.StringIO(self.source, newline=None)
        return self.source.open(encoding=self.encoding.replace("utf-8", "utf-8-sig"))


def file_text(path: Path) -> Text:
    check_fits(path, [path.stat().st_size], 4)
    with path.open("rb") as file:  # plain ASCII says nothing about the encoding, so the sample is what follows it
        chunks = iter(lambda: file.read(1 << 20) + file.readline(), b"")
        sample = next((chunk for chunk in chunks if not chunk.isascii() or b"\0" in chunk), b"")
    sample = sample[: len(sample) // 2 * 2] if sample.endswith(b"\n") else sample  # whole UTF-16 characters
    match = charset_normalizer.from_bytes(sample, cp_isolation=["utf_8", "utf_16", "cp1252"], threshold=1.0).best()
    if match is None or "\0" in str(match):
        raise ValueError(f"{path} is not a text file in UTF-8, UTF-16 or Windows-1252")
    return Text(path, match.encoding.replace("_", "-"))


def sheet_text(path: Path, name: str | None) -> Text:
    """A worksheet as CSV, so that it is read by the same rules."""
    import openpyxl

    with path.open("rb") as file:
        book = openpyxl.load_workbook(file, read_only=True, data_only=True)
        if (name or book.sheetnames[0]) not in book.sheetnames:
            raise ValueError(f"{path} has no sheet {name!r}; it has {', '.join(book.sheetnames)}")
        sheet, text = book[name or book.sheetnames[0]], io.StringIO()
        sheet.reset_dimensions()  # the declared size may be false, or huge
        rows = list(sheet.values)
    width = max(map(len, rows), default=0)
    check_fits(path, [len(rows), width], 50)
    csv.writer(text).writerows([*row, *[None] * (width - len(row))] for row in rows)
    return Text(text.getvalue())


def records(text: Text, delimiter: str) -> Iterator[Record]:
    """Each record that is not an empty line, with the number of its first line."""
    with text.open() as file:
        lines = (line.replace("\t", " ").strip() for line in file) if delimiter == " " else file
        reader, line = csv.reader(lines, delimiter=delimiter, skipinitialspace=True), 1
        for cells in reader:
            if len(cells) > 1 or "".join(cells).strip():
                yield line, [cell.strip() for cell in cells]
            line = reader.line_num + 1


def head(text: Text, delimiter: str) -> list[Record]:
    """The first records, but for blank ones."""
    filled = (record for record in records(text, delimiter) if any(record[1]))
    try:
        return list(itertools.islice(filled, _HEAD_LINES))
    except csv.Error:  # one huge field: this is not the delimiter
        return []


def check_width(path: Path, line: int, cells: list[str], width: int) -> None:
    if len(cells) != width:
        raise ValueError(
            f"{path}, line {line}, column {min(len(cells), width) + 1}: the row has {len(cells)} fields, "
            f"but the others have {width}"
        )
