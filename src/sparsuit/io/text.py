"""Text files, as lines and as records of cells."""

import csv
import importlib
import io
import math
from collections.abc import Iterable, Iterator
from pathlib import Path
from typing import NamedTuple, TextIO

import charset_normalizer

from sparsuit._runtime.memory import check_fits
from sparsuit.io.formats import COMPRESSIONS

# In order of preference: whatever is valid UTF-8 is also valid Windows-1252.
_ENCODINGS = ["utf_8", "utf_16", "cp1252"]
# The bytes, their decoding, and the table.
_MEMORY_PER_BYTE = 4


class Record(NamedTuple):
    line: int  # the first, counted from 1
    cells: list[str]


class Text(NamedTuple):
    path: Path
    data: bytes  # in UTF-8
    is_on_disk: bool = False  # whether `data` is the file as it stands

    def open(self) -> TextIO:
        return io.TextIOWrapper(io.BytesIO(self.data), "utf-8-sig")

    def lines(self) -> Iterator[tuple[int, str]]:
        """Each line that is not blank, with its number."""
        return ((number, line.rstrip("\n")) for number, line in enumerate(self.open(), 1) if line.strip())


def read_text(path: Path) -> Text:
    compression = COMPRESSIONS.get(path.suffix.lower())
    check_fits(path, [path.stat().st_size], _MEMORY_PER_BYTE, unit="bytes")
    data = _decompressed(path, compression) if compression else path.read_bytes()
    matches = charset_normalizer.from_bytes(data, cp_isolation=_ENCODINGS, threshold=math.inf)
    match = min(matches, key=lambda each: _ENCODINGS.index(each.encoding), default=None)
    text = None if match is None else data if match.encoding == "utf_8" else str(match).encode()
    if text is None or b"\0" in text:
        raise ValueError(f"{path} is not a text file in UTF-8, UTF-16 or Windows-1252")
    return Text(path, text, is_on_disk=text is data and compression is None and path.is_file())


def _decompressed(path: Path, compression: str) -> bytes:
    """A piece at a time, since a small file can unpack to more than memory holds."""
    unpacked = io.BytesIO()
    with importlib.import_module(compression).open(path) as file:
        while unpacked.write(file.read(1 << 24)):
            check_fits(path, [unpacked.tell()], _MEMORY_PER_BYTE, unit="bytes or more")
    return unpacked.getvalue()


def text_of(path: Path, rows: Iterable[Iterable[object]]) -> Text:
    """Rows of cells as CSV."""
    text = io.StringIO()
    csv.writer(text).writerows(rows)
    return Text(path, text.getvalue().encode())


def records(lines: Iterable[str], delimiter: str) -> Iterator[Record]:
    """Each record that is not an empty line. A space stands for any run of spaces and tabs."""
    if delimiter == " ":
        lines = (line.replace("\t", " ").strip(" \n") + "\n" for line in lines)
    reader, line = csv.reader(lines, delimiter=delimiter, skipinitialspace=True), 1
    for cells in reader:
        is_broken = reader.line_num > line  # its line breaks show a stray quotation mark
        if len(cells) > 1 or "".join(cells).strip():
            yield Record(line, [cell if is_broken and delimiter in cell else cell.strip() for cell in cells])
        line = reader.line_num + 1


def ragged_row(path: Path, record: Record, width: int) -> ValueError:
    count = len(record.cells)
    return ValueError(
        f"{path}, line {record.line}, column {min(count, width) + 1}: the row has {count} fields, "
        f"but the others have {width}"
    )
