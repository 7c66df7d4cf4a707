"""What one cell says: nothing, a number as people write them, or a word."""

import re
import unicodedata
from collections import Counter
from collections.abc import Collection, Iterable
from typing import NamedTuple

from sparsuit.structures.names import fold

#: Missing in any column.
MISSING = frozenset(["", "NA", "N/A", "n/a", "na", "NaN", "nan", "NAN", "NULL", "null", "<NA>", "#N/A", "?"])
# Missing among numbers, in any case. Among words, some are labels.
_NO_NUMBER = frozenset(
    [
        *(each.lower() for each in MISSING),
        *("none", "missing", "n.a.", "nd", "n.d.", "-nan", ".", "..", "-", "--", "\N{EN DASH}", "\N{EM DASH}", "\\n"),
    ]
)
# A spreadsheet's errors in any language, and the marks of Stata, SAS and Minitab.
_NO_VALUE = re.compile(r"#[^\W\d][\w/]*[!?]|#N/?[A-Z]|\.[A-Za-z]|\*")
_WORDS = {"true": 1.0, "false": 0.0, "inf": float("inf"), "infinity": float("inf")}
_CURRENCY = "$\N{EURO SIGN}\N{POUND SIGN}\N{YEN SIGN}\N{INDIAN RUPEE SIGN}"
_SIGNED = re.compile(rf"(?:[{_CURRENCY}] ?)?([+-]?)(?:[{_CURRENCY}] ?)?(.+?)(?: ?([{_CURRENCY}%]))?(-?)", re.DOTALL)
_REAL = r"(?:[0-9]+(?:\.[0-9]*)?|\.[0-9]+)(?:e[+-]?[0-9]+)?"
_COMPLEX = re.compile(rf"\(?((?:[+-]?{_REAL} ?[+-] ?|[+-]?){_REAL})(j|i)\)?")
_PLAIN = re.compile(r"-?(?:[0-9]+|0\.[0-9]+|[0-9]+\.(?:[0-9]{1,2}|[0-9]{4,}))")
# Beyond this, a cell is no number, whatever it holds.
_LONGEST_NUMBER = 400


def _number_pattern(decimal: str, thousands: str) -> re.Pattern[str]:
    grouped = rf"[1-9][0-9]{{0,2}}(?:[{thousands} '\u2019][0-9]{{3}})+|[1-9][0-9]?(?:,[0-9]{{2}})+,[0-9]{{3}}"
    exponent = "(?:e|d(?=[+-]))([+-]?[0-9]+)"  # Fortran writes D
    return re.compile(rf"(?=[{decimal}]?[0-9])({grouped}|[0-9]*)(?:[{decimal}]([0-9]*))?(?:{exponent})?")


_WITH_POINT, _WITH_COMMA = _number_pattern(".", ","), _number_pattern(",", ".")


class Number(NamedTuple):
    """A cell's value if the decimal mark is a point, and if it is a comma. None where it cannot be that."""

    with_point: complex | None
    with_comma: complex | None

    @property
    def is_ambiguous(self) -> bool:
        """As 1,234 is."""
        return self.with_point is not None and self.with_comma is not None and self.with_point != self.with_comma

    def value(self, decimal: str = ".") -> complex:
        """With this mark, unless the cell allows only the other."""
        first, second = self if decimal == "." else self[::-1]
        return first if first is not None else second or 0.0


def lacks_number(cell: str) -> bool:
    return cell.lower() in _NO_NUMBER or _NO_VALUE.fullmatch(cell) is not None


def read_number(cell: str) -> Number | None:
    """Takes thousands marks, currency, percentages, accountants' negatives, TRUE and FALSE, and complex numbers."""
    if len(cell) > _LONGEST_NUMBER:
        return None
    if _PLAIN.fullmatch(cell):
        return Number(float(cell), None if "." in cell else float(cell))
    cell = unicodedata.normalize("NFKC", cell).lower().replace("\N{MINUS SIGN}", "-").replace("\N{EN DASH}", "-")
    if (parts := _COMPLEX.fullmatch(cell)) and (parts[2] == "j" or re.search(r"[0-9] ?[+-]", cell)):
        return Number(complex(parts[1].replace(" ", "") + "j"), None)
    if cell.startswith("(") and cell.endswith(")"):
        cell = "-" + cell[1:-1]
    if not (parts := _SIGNED.fullmatch(cell)) or (parts[1] and parts[4]):
        return None
    sign, digits, unit, late_sign = parts.groups()
    divisor = (-1 if "-" in (sign, late_sign) else 1) * (100 if unit == "%" else 1)
    values = [_WORDS.get(digits, _unsigned(pattern, digits)) for pattern in (_WITH_POINT, _WITH_COMMA)]
    return None if values == [None, None] else Number(*(None if each is None else each / divisor for each in values))


def _unsigned(pattern: re.Pattern[str], digits: str) -> float | None:
    if not (parts := pattern.fullmatch(digits)):
        return None
    return float(f"0{re.sub('[^0-9]', '', parts[1])}.{parts[2] or 0}e{parts[3] or 0}")


def is_number(cell: str) -> bool:
    return read_number(cell) is not None


def is_word(cell: str) -> bool:
    return not (lacks_number(cell) or is_number(cell))


def decimal_marks(numbers: Iterable[Number]) -> set[str]:
    """The marks that some number proves to be the decimal one."""
    return {"," if each.with_point is None else "." for each in numbers if None in each}


def same_spelling(labels: list[str], *, keeps_codes: bool) -> dict[str, str]:
    """For each label, the commonest of the spellings that differ from it only in case, Unicode form or spacing.

    Case can be all that tells codes apart, and `keeps_codes` respects that.
    """
    counts, usual = Counter(labels), dict[str, str]()
    key = _without_form if keeps_codes and _are_codes(counts) else fold
    spelling = {}
    for label, _ in counts.most_common():
        spelling[label] = usual.setdefault(key(label), label)
    return spelling


def _without_form(label: str) -> str:
    return " ".join(unicodedata.normalize("NFKC", label).split())


def _are_codes(labels: Collection[str]) -> bool:
    """Single letters other than answers and sexes, or genotypes such as Aa and AaBb."""
    if set(map(fold, labels)) <= {"", "y", "n", "m", "f", "t"}:
        return False
    are_pairs = all(label[0::2].lower() == label[1::2].lower() for label in labels)
    return all(len(label) <= 1 for label in labels) or are_pairs
